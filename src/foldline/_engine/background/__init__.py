"""Work that is done between requests, so that none waits for it."""
