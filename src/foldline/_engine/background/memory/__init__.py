"""The memory in the engine: what it adds to requests, and the jobs that write to it."""
