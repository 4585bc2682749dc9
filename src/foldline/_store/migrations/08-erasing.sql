-- With these, erasing a conversation reads only what it held.
CREATE INDEX points_by_message ON points (message);
CREATE INDEX conversations_by_parent ON conversations (parent);
CREATE INDEX conversations_by_updated ON conversations (updated);
CREATE INDEX hidden_by_conversation ON hidden (conversation);
CREATE INDEX jobs_by_conversation ON jobs (conversation);

-- An interrupted `gc` could leave messages that no point holds, and nothing looks for those now.
DELETE FROM messages WHERE NOT EXISTS (SELECT 1 FROM points WHERE message = messages.key);
