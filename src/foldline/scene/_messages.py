"""A room's input, the `Message`, and its output, the `Reading`.

Ids must be strings: platforms give numbers too, and 7 would silently differ from "7".
"""

from dataclasses import dataclass, field
from enum import StrEnum
from time import time as now
from typing import Annotated

from pydantic import Field, FiniteFloat

from .._base.checks import Many, checked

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


@checked
@dataclass(frozen=True)
class Bot:
    """`names` may stand anywhere in a text, and `wake_words` only at its start."""

    id: str
    names: Many[str] = ()
    wake_words: Many[str] = ()


@checked
@dataclass(frozen=True)
class Member:
    """Someone whom a message points at. A name is needed only if they have not spoken."""

    id: str
    name: str = ""


@checked
@dataclass(frozen=True)
class Quote:
    """The message replied to. Its id is enough while the room still holds it."""

    id: str = ""
    sender: Member | None = None
    text: str = ""


@checked
@dataclass(eq=False)
class Picture:
    """An image in a message. The room never opens `source`; the rest may be filled in later."""

    source: str = ""
    caption: str = ""
    gif: bool = False


@checked
@dataclass(frozen=True, kw_only=True)
class Message:
    """`sender` is a stable id, `name` what the others see, and `time` is in seconds."""

    id: Annotated[str, Field(min_length=1)]
    sender: str
    text: str = ""
    time: FiniteFloat = field(default_factory=now)
    name: str = ""
    # What else the sender is called, such as an account name or 群主.
    aliases: Many[str] = ()
    mentions: Many[Member] = ()
    mentions_all: bool = False
    quote: Quote | None = None
    pokes: Member | None = None
    pictures: Many[Picture] = ()
    private: bool = False
    # For platforms that find the wake word themselves, and take it out of the text.
    woke: bool = False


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
    # Its index among all the messages and events that the room has recorded.
    position: int = 0
