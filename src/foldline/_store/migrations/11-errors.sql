-- A call that was refused or broke has the `kind` "failed", and is in no total. `error` is a JSON
-- object: the HTTP `status`, and a `message` that may quote the request.
ALTER TABLE calls ADD COLUMN error TEXT;
CREATE INDEX calls_that_failed ON calls (conversation) WHERE error IS NOT NULL;
