"""What a room is told, and what it makes of it."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from time import time as now

from .._base.errors import FoldlineError

# From this confidence on, a reading is stated as a fact.
SURE = 0.8


class Trigger(StrEnum):
    """Why the bot is asked to speak. Where several hold, the first here is the one."""

    PRIVATE = "private"
    POKE = "poke"
    AT_BOT = "at_bot"
    REPLY_TO_BOT = "reply_to_bot"
    WAKE_WORD = "wake_word"
    AT_ALL = "at_all"
    NAME = "name"
    ACTIVE = "active"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Bot:
    """`names` may stand anywhere in a text, and `wake_words` only at its start."""

    id: str
    names: Sequence[str] = ()
    wake_words: Sequence[str] = ()

    def __post_init__(self) -> None:
        require_text(id=self.id)
        _require_list(str, names=self.names, wake_words=self.wake_words)


@dataclass(frozen=True)
class Member:
    """Someone whom a message points at. A name is needed only if they have not spoken."""

    id: str
    name: str = ""

    def __post_init__(self) -> None:
        require_text(id=self.id, name=self.name)


@dataclass(frozen=True)
class Quote:
    """The message replied to. Its id is enough while the room still holds it."""

    id: str = ""
    sender: Member | None = None
    text: str = ""

    def __post_init__(self) -> None:
        require_text(id=self.id, text=self.text)
        _require_optional(Member, sender=self.sender)


@dataclass(eq=False)
class Picture:
    """An image in a message. The room never opens `source`; the rest may be filled in later."""

    source: str = ""
    caption: str = ""
    gif: bool = False

    def __post_init__(self) -> None:
        require_text(source=self.source, caption=self.caption)


@dataclass(frozen=True, kw_only=True)
class Message:
    """`sender` is a stable id, `name` what the others see, and `time` is in seconds."""

    id: str
    sender: str
    text: str = ""
    time: float = field(default_factory=now)
    name: str = ""
    mentions: Sequence[Member] = ()
    mentions_all: bool = False
    quote: Quote | None = None
    pokes: Member | None = None
    pictures: Sequence[Picture] = ()
    private: bool = False
    # For platforms that find the wake word themselves, and take it out of the text.
    woke: bool = False

    def __post_init__(self) -> None:
        require_text(id=self.id, sender=self.sender, text=self.text, name=self.name)
        if not isinstance(self.time, int | float) or not math.isfinite(self.time):
            raise FoldlineError(f"A message's time is a number of seconds, not {self.time!r}.")
        if not self.id:
            raise FoldlineError("A message needs an `id` of its own, or it passes for a repeat.")
        _require_list(Member, mentions=self.mentions)
        _require_list(Picture, pictures=self.pictures)
        _require_optional(Quote, quote=self.quote)
        _require_optional(Member, pokes=self.pokes)


@dataclass(frozen=True, kw_only=True)
class Reading:
    """A message, and whom it is for: a sender's id, or None for the group."""

    message: Message
    addressee: str | None
    confidence: float
    trigger: Trigger = Trigger.UNKNOWN
    for_bot: bool = False
    # Something that happened, such as a red packet, and that nobody typed.
    is_event: bool = False
    # Its place among everything that the room has been told.
    position: int = 0


def require_text(**values: object) -> None:
    """Platforms give numbers as ids, and 7 would silently be someone other than "7"."""
    for name, value in values.items():
        if not isinstance(value, str):
            raise FoldlineError(f"`{name}` must be a string, not {type(value).__name__}.")


def _require_list(kind: type, **values: object) -> None:
    for name, value in values.items():
        # A generator would be used up by this very check.
        listed = value if isinstance(value, Collection) and not isinstance(value, str) else [None]
        if not all(isinstance(each, kind) for each in listed):
            raise FoldlineError(f"`{name}` must be a list of {kind.__name__}.")


def _require_optional(kind: type, **values: object) -> None:
    for name, value in values.items():
        if value is not None and not isinstance(value, kind):
            raise FoldlineError(f"`{name}` must be a {kind.__name__}, not {type(value).__name__}.")
