"""What an idle job works on."""

from collections.abc import Sequence
from typing import NamedTuple

from foldline._base.history import Message
from foldline._base.people import OWNER


class Span(NamedTuple):
    """The messages from `start` up to `stop`. `messages` begins at the history's own start."""

    conversation: str
    # The point of its last message.
    point: str
    messages: Sequence[Message]
    start: int
    stop: int
    # When its last message was first seen.
    time: float
    person: str = OWNER
