-- The `alone_` columns estimate a call as the agent would make it without Foldline, compacting as
-- it would; the `plain_` columns stay those of its whole history. `alone_line` and `alone_spared`
-- say what it would leave out. `alone_event` is "compaction" where it would compact first,
-- "repair" where it would not need the call, and "rough" for a row that is estimated below.
ALTER TABLE calls ADD COLUMN alone_prompt INTEGER NOT NULL DEFAULT 0;
ALTER TABLE calls ADD COLUMN alone_cached INTEGER NOT NULL DEFAULT 0;
ALTER TABLE calls ADD COLUMN alone_cost REAL NOT NULL DEFAULT 0;
ALTER TABLE calls ADD COLUMN alone_line INTEGER NOT NULL DEFAULT 0;
ALTER TABLE calls ADD COLUMN alone_spared INTEGER NOT NULL DEFAULT 0;
ALTER TABLE calls ADD COLUMN alone_event TEXT;

UPDATE calls SET alone_prompt = plain_prompt, alone_cached = plain_cached, alone_cost = plain_cost;

-- Earlier rows hold only the whole history's size. Take it to fall from 85% of the window to 15%
-- each time that it gets there, at no charge, and scale the cost at the usual cache prices.
UPDATE calls SET alone_event = 'rough', alone_prompt = window_tokens * 15 / 100
    + (plain_prompt - window_tokens * 85 / 100) % (window_tokens * 70 / 100)
WHERE window_tokens > 1 AND plain_prompt > window_tokens * 85 / 100;
UPDATE calls SET alone_cached = CASE WHEN plain_cached > plain_prompt - alone_prompt
    THEN plain_cached - (plain_prompt - alone_prompt) ELSE 0 END
WHERE alone_event = 'rough';
UPDATE calls SET alone_cost = plain_cost
    * (1.25 * alone_prompt - 1.15 * alone_cached) / (1.25 * plain_prompt - 1.15 * plain_cached)
WHERE alone_event = 'rough';
