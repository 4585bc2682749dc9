"""Types, settings and helpers that every other layer may import."""
