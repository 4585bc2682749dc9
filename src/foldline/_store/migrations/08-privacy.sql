-- With these, erasing a conversation reads only what it held.
CREATE INDEX points_by_message ON points (message);
CREATE INDEX conversations_by_parent ON conversations (parent);
CREATE INDEX conversations_by_updated ON conversations (updated);
CREATE INDEX hidden_by_conversation ON hidden (conversation);
CREATE INDEX jobs_by_conversation ON jobs (conversation);

-- An interrupted `gc` could leave messages that no point holds, and nothing looks for those now.
DELETE FROM messages WHERE NOT EXISTS (SELECT 1 FROM points WHERE message = messages.key);

-- The folder that an agent worked in. Conversations that open alike may meet under one id, so a row
-- names the longest history that was sent from this folder: its point, length and first user message.
CREATE TABLE projects (
    folder TEXT NOT NULL, conversation TEXT NOT NULL REFERENCES conversations ON DELETE CASCADE,
    point TEXT NOT NULL REFERENCES points ON DELETE CASCADE,
    length INTEGER NOT NULL, opening TEXT NOT NULL, updated REAL NOT NULL,
    PRIMARY KEY (folder, conversation)
);
CREATE INDEX projects_by_conversation ON projects (conversation);
CREATE INDEX projects_by_point ON projects (point);

-- `end_user` is the hash of the id that the application gave, and the root of the chain of points.
ALTER TABLE conversations ADD COLUMN end_user TEXT NOT NULL DEFAULT '';
CREATE INDEX conversations_by_end_user ON conversations (end_user);

-- Whose request a plan was made for, and the hash of the path of the memory folder in use.
ALTER TABLE plans ADD COLUMN person TEXT NOT NULL DEFAULT '';
ALTER TABLE plans ADD COLUMN memory TEXT NOT NULL DEFAULT '';
UPDATE plans SET person = frame;

-- Whose request queued a job. An earlier one suits anyone ('*'), unless it is a summary from
-- `summarizer = "upstream"`, which reads the system prompt.
ALTER TABLE jobs ADD COLUMN person TEXT NOT NULL DEFAULT '';
UPDATE jobs SET person = '*'
WHERE kind NOT IN ('summary', 'steps', 'card') OR summarizer != '9789043d10c9';

-- A hidden round's `reply` ends in its person. For an earlier one, the hash of the system prompt
-- and tools stands in, if its request was only ever sent with one.
UPDATE hidden SET reply = reply || (SELECT min(frame) FROM plans WHERE point = hidden.point)
WHERE (SELECT count(DISTINCT frame) FROM plans WHERE point = hidden.point) = 1;

-- A fork's first call quoted the system prompt of its parent, and so outlived it.
UPDATE calls SET broke = '{"cause":"system"}'
WHERE broke LIKE '{"cause":"system"%' AND id IN (SELECT min(id) FROM calls GROUP BY conversation);

-- The tree of Responses inputs, under the hash chain of their exact items. `items` is a JSON list
-- of what one adds to its parent: a key of `messages`, or a list of one item that differs from that.
CREATE TABLE inputs (id TEXT PRIMARY KEY, parent TEXT, items TEXT NOT NULL);
CREATE INDEX inputs_by_parent ON inputs (parent);

-- A reply that `previous_response_id` may name, by that id as JSON. `request` is the point before its
-- output, and `point` the one after, which exists once a history holds the reply. A fork may need
-- a reply after its conversation is gone, so erasing is done by code and not by a cascade.
CREATE TABLE replies (
    id TEXT NOT NULL, input TEXT NOT NULL REFERENCES inputs ON DELETE CASCADE,
    conversation TEXT NOT NULL, request TEXT NOT NULL, point TEXT NOT NULL, body TEXT NOT NULL,
    PRIMARY KEY (id, input)
);
CREATE INDEX replies_by_input ON replies (input);
CREATE INDEX replies_by_conversation ON replies (conversation);
CREATE INDEX replies_by_point ON replies (point);

-- Who last added to a conversation, or '*' if that is not known. People who open alike have a
-- conversation each, so a `head` may be a point of another conversation.
ALTER TABLE conversations ADD COLUMN person TEXT NOT NULL DEFAULT '*';
CREATE INDEX conversations_by_head ON conversations (head, person);

-- The working folder of the request that queued a job, where the memory is on and the folder known.
ALTER TABLE jobs ADD COLUMN project TEXT NOT NULL DEFAULT '';

-- The hash of a system prompt, with none, some or all of its current dates left out, and its person.
CREATE TABLE prompts (form TEXT PRIMARY KEY, person TEXT NOT NULL) WITHOUT ROWID;

-- Each memory folder that a conversation wrote to, as a JSON string, and the id of the last decision
-- before that. A row outlasts `gc`, as the memory does.
CREATE TABLE remembered (
    conversation TEXT NOT NULL, person TEXT NOT NULL, folder TEXT NOT NULL, since INTEGER NOT NULL,
    PRIMARY KEY (conversation, person, folder)
);
CREATE INDEX remembered_by_person ON remembered (person);
