"""The pages at `/_foldline/`: static files that hold no data, and JSON that only reads."""

PREFIX = "/_foldline"
