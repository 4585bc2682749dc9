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
