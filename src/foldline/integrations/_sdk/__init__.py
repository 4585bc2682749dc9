"""`wrap`, for the OpenAI and Anthropic SDKs. Start at `wrap.py`."""
