-- With keys: the hash of each id under which the upstream keeps a response or a conversation for
-- this tenant, and when it was last used. It outlasts `forget`, as the upstream's copy does.
CREATE TABLE issued (id TEXT PRIMARY KEY, time REAL NOT NULL) WITHOUT ROWID;
