"""The proxy: an HTTP server that drives an exchange for each model call."""
