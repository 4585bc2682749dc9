"""A small agent for terminals and editors. Start at `Agent.run` in `loop.py`."""
