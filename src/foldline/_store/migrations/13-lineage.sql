-- Where a client's trimming made a call's view depart from its plan, a JSON object: `lead`, how
-- many opening messages went before the brief, and `withheld`, the indexes that were left out.
ALTER TABLE calls ADD COLUMN lineage TEXT;
