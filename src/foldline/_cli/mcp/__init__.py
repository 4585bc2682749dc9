"""`foldline mcp`: the toolkit, `recall` and the memory, served over the Model Context Protocol."""
