"""The agent's user interface, which a terminal or an editor implements."""

from dataclasses import dataclass
from typing import Literal, Protocol

from foldline._wire.base import Usage

Kind = Literal["read", "search", "execute", "think", "other"]


@dataclass(frozen=True, slots=True)
class ToolStep:
    """One tool call, as the user is shown it."""

    # Unique in this process. A model's own ids may repeat.
    id: str
    kind: Kind
    title: str


class Frontend(Protocol):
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

    async def finish(self, step: ToolStep, result: str, failed: bool) -> None: ...

    async def count(self, usage: Usage, window: int | None) -> None:
        """The token usage of the model call that has just ended."""


class SilentFrontend:
    """Shows nothing, and allows nothing."""

    async def permit(self, *_: object, **__: object) -> bool:
        return False

    async def _ignore(self, *_: object, **__: object) -> None:
        pass

    say = think = note = answer = start = finish = count = _ignore
