"""`foldline run`: point an agent at the proxy, and add up what that saved."""
