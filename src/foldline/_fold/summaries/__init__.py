"""Summaries, free of I/O: what a model is asked, what it reads, and what is accepted of it."""
