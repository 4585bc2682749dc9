"""Foldline keeps a long conversation inside the model's window, with a stable prefix."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from foldline._base.errors import FoldlineError

if TYPE_CHECKING:
    from foldline._engine.api import Engine, View, split_topics
    from foldline._engine.types import Compacted
    from foldline.integrations._sdk.wrap import wrap

__all__ = ["Compacted", "Engine", "FoldlineError", "View", "split_topics", "wrap"]

# Loaded on first use, so that `foldline --help` starts at once.
_HOMES = {
    "Compacted": "_engine.types",
    "Engine": "_engine.api",
    "View": "_engine.api",
    "split_topics": "_engine.api",
    "wrap": "integrations._sdk.wrap",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'foldline' has no attribute {name!r}")
    return getattr(import_module(f"foldline.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
