"""What a scripted model is shown, and what it may answer."""

import json
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from .prompt import Prompt


@dataclass
class Seen:
    """One accepted request."""

    wire: str
    body: dict = field(repr=False)  # the caller's own object, not a copy
    headers: Mapping[str, str] = field(repr=False)  # names in lower case
    number: int  # its place in `provider.seen`, or negative for notes; the reply's ids use it
    tokens: int
    cached: int  # tokens read from the cache
    written: int  # tokens written to it
    extends: bool  # the previous accepted prompt, if there is one, is a prefix of this one
    truncated: bool  # the front was dropped in silence, as Ollama does
    tools: list[str]
    results: list[str] = field(repr=False)  # of the calls in the last assistant reply
    prompt: Prompt = field(repr=False)

    @cached_property
    def text(self) -> str:
        """Everything the model reads."""
        return "\n".join(part.text for part in self.prompt.parts if part.text)


@dataclass
class Say:
    """One reply. Arguments given as a string are sent as they are, valid or not."""

    text: str = ""
    calls: Sequence[tuple[str, dict | str]] = ()
    thinking: str = ""
    # Faults, over HTTP only. They strike after `at` events of a stream, by default half of them.
    hold: threading.Event | None = None  # wait until this is set
    cut: bool = False  # drop the connection
    error: str = ""  # end with an error event, or a 500 when not streaming
    at: int | None = None


@dataclass
class Raw:
    """An HTTP response to send in place of a reply. A body that is not text is sent as JSON."""

    status: int = 200
    body: Any = b""
    headers: Mapping[str, str] = field(default_factory=dict)


def spelled(arguments: dict | str) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)


def deltas(text: str) -> list[str]:
    """Three pieces or so, cut with no regard for words or escapes."""
    step = max(1, -(-len(text) // 3))
    return [text[start : start + step] for start in range(0, len(text), step)]
