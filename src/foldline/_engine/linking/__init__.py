"""Find the conversation that a compacted, trimmed or edited history belongs to."""
