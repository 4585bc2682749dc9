-- A summary that a model wrote at a client's request, as hashes: `mark` is that of one sentence,
-- and `sentences` lists them all in JSON. `point` is the request's.
CREATE TABLE handovers (
    mark TEXT NOT NULL, point TEXT NOT NULL REFERENCES points ON DELETE CASCADE,
    sentences TEXT NOT NULL,
    PRIMARY KEY (mark, point)
) WITHOUT ROWID;
CREATE INDEX handovers_by_point ON handovers (point);

-- A compacted history continues the stored one that ends at `base`. `summary` and `through` are
-- points of the client's own chain, which is not stored: at its summary, and where the evidence ends.
CREATE TABLE links (
    summary TEXT NOT NULL, person TEXT NOT NULL, through TEXT NOT NULL,
    base TEXT NOT NULL REFERENCES points ON DELETE CASCADE,
    PRIMARY KEY (summary, person, through)
) WITHOUT ROWID;
CREATE INDEX links_by_base ON links (base);

-- The conversations whose clients have been seen to trim.
CREATE TABLE trimmed (conversation TEXT PRIMARY KEY REFERENCES conversations ON DELETE CASCADE);
