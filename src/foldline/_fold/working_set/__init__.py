"""The folded text of files that the next calls are likely to need."""
