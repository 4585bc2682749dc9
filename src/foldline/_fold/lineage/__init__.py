"""Match a history that its client compacted, trimmed or edited with the stored one."""
