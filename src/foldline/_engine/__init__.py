"""A request from start to end, and the background work that it causes. Start at `core.py`."""

from foldline._engine.core import Core

__all__ = ["Core"]
