-- `end_user` is the hash of the id that the application gave, and the root of the chain of points.
ALTER TABLE conversations ADD COLUMN end_user TEXT NOT NULL DEFAULT '';
CREATE INDEX conversations_by_end_user ON conversations (end_user);

-- Whose request a plan was made for, and the hash of the path of the memory folder in use.
ALTER TABLE plans ADD COLUMN person TEXT NOT NULL DEFAULT '';
ALTER TABLE plans ADD COLUMN memory TEXT NOT NULL DEFAULT '';
UPDATE plans SET person = frame;

-- Whose request queued a job. An earlier summary suits anyone ('*'), unless it came from
-- `summarizer = "upstream"`, which reads the system prompt.
ALTER TABLE jobs ADD COLUMN person TEXT NOT NULL DEFAULT '';
UPDATE jobs SET person = '*'
WHERE kind IN ('summary', 'steps', 'card') AND summarizer != '9789043d10c9';

-- A hidden round's `reply` ends in its person. For an earlier one, the hash of the system prompt
-- and tools stands in, if its request was only ever sent with one.
UPDATE hidden SET reply = reply || (SELECT min(frame) FROM plans WHERE point = hidden.point)
WHERE (SELECT count(DISTINCT frame) FROM plans WHERE point = hidden.point) = 1;

-- A fork's first call quoted the system prompt of its parent, and so outlived it.
UPDATE calls SET broke = '{"cause":"system"}'
WHERE broke LIKE '{"cause":"system"%' AND id IN (SELECT min(id) FROM calls GROUP BY conversation);
