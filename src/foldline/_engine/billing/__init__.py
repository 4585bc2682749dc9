"""One small row for each model call: what it cost, and what it would have cost without Foldline."""

from foldline._engine.billing.recorder import Recorder

__all__ = ["Recorder"]
