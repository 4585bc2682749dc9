"""The agent's user interface, which a terminal or an editor implements."""

import itertools
import os
from dataclasses import dataclass
from typing import Literal

from foldline._base import jsonutil
from foldline._base.history import Call
from foldline._base.markup import one_line
from foldline._wire.base import Usage

Kind = Literal["read", "search", "execute", "think", "other"]
# Each tool's kind, and the argument that says most about a call.
_SHOWN: dict[str, tuple[Kind, str]] = {
    "read_file": ("read", "path"),
    "query": ("read", "source"),
    "search": ("search", "pattern"),
    "shell": ("execute", "command"),
    "subagent": ("think", "task"),
}
_numbers = itertools.count(1)


@dataclass(frozen=True, slots=True)
class ToolStep:
    """One tool call, as the user is shown it."""

    # Unique in this process. A model's own ids may repeat.
    id: str
    kind: Kind
    title: str


def step_of(call: Call) -> ToolStep:
    arguments = jsonutil.as_dict(jsonutil.parsed(call.arguments))
    kind, main = _SHOWN.get(call.name, ("other", ""))
    subject = arguments.get(main, "")
    if kind == "execute" and not (type(subject) in (str, int) and str(subject).strip()):
        kind = "other"  # The call can only fail, so the user is not asked.
    # The user must see all of a command to allow it.
    title = str(subject) if kind == "execute" else one_line(f"{call.name} {subject}", 100)
    return ToolStep(f"{os.getpid()}-{next(_numbers)}", kind, title)


class Frontend:
    """By itself it shows nothing and allows nothing, as a subagent needs."""

    async def say(self, text: str) -> None:
        """A piece of the reply."""

    async def think(self, text: str) -> None:
        """A piece of the model's reasoning."""

    async def note(self, line: str) -> None:
        """A status line from Foldline, such as a fold's report."""

    async def answer(self, text: str) -> None:
        """What a command prints."""

    async def start(self, step: ToolStep) -> None: ...

    async def permit(self, step: ToolStep) -> bool:
        """Ask the user whether a step that has been started may run."""
        return False

    async def finish(self, step: ToolStep, result: str, failed: bool) -> None: ...

    async def count(self, usage: Usage, window: int | None) -> None:
        """The token usage of the model call that has just ended."""
