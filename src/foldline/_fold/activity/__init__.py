"""What an agent did: its calls, their effects on files, and the work that is still open."""
