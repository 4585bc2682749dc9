"""What the agent needs of whoever shows it: a terminal or an editor."""

from dataclasses import dataclass
from typing import Literal, Protocol

from foldline._base.jsonutil import Json
from foldline._wire.base import Usage

Kind = Literal["read", "search", "execute", "think", "other"]


@dataclass(frozen=True, slots=True)
class Step:
    """One tool call, as the user is shown it."""

    # Unique in this process. A model's own ids may repeat.
    id: str
    kind: Kind
    title: str
    arguments: Json


class Front(Protocol):
    async def say(self, text: str) -> None:
        """A piece of the reply."""

    async def think(self, text: str) -> None:
        """A piece of the model's reasoning."""

    async def note(self, line: str) -> None:
        """A word from Foldline, such as a fold's line."""

    async def answer(self, text: str) -> None:
        """What a command prints."""

    async def start(self, step: Step) -> None: ...

    async def permit(self, step: Step) -> bool:
        """Ask the user whether a step that has been started may run."""

    async def finish(self, step: Step, result: str, failed: bool) -> None: ...

    async def count(self, usage: Usage, window: int | None) -> None:
        """The size of the call that has just ended."""


class Unseen:
    """Shows nothing, and allows nothing."""

    async def permit(self, *_: object, **__: object) -> bool:
        return False

    async def _ignore(self, *_: object, **__: object) -> None:
        pass

    say = think = note = answer = start = finish = count = _ignore
