"""Agents' logs, read as Chat Completions messages. Start at `read.py`."""
