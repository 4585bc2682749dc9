"""How the history that a client sent differs from its conversation's whole history."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from foldline._base.history import History, Message, Size

_EMPTY = Message(None, "system")

# "trimmed or deleted" is a cut of one exchange, which a user may have made on purpose.
Cause = Literal["compacted", "trimmed", "trimmed or deleted"]


class Cut(NamedTuple):
    """The messages that the client no longer sends. `stop` is the start of a round."""

    start: int
    stop: int
    cause: Cause
    # The view may go on sending the end of the cut, so that it extends the last view.
    may_lag: bool = False


class Aside(NamedTuple):
    """A note that the client moves from call to call. It is sent, and is no part of the history."""

    # The index of the message that it precedes.
    before: int
    raw: Any
    size: Size


class Link(NamedTuple):
    """The record that a compacted history continues a stored one."""

    # The client's own points: at its summary, and at the end of what showed the link.
    summary: str
    through: str
    # The last point of the stored history.
    base: str
    # Points of the side requests in which the summary was written.
    written_at: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Lineage:
    """Indexes are into the whole history. The default describes a history that came whole."""

    cut: Cut | None = None
    # Messages that came from the store: those of the cut, and results that the client blanked.
    restored: frozenset[int] = frozenset()
    # Restored messages that no view may hold or quote, such as a note in its old place.
    withheld: frozenset[int] = frozenset()
    asides: tuple[Aside, ...] = ()
    # The messages before the cut that go in front of every brief, such as few-shot examples.
    lead: int = 0
    # The tokens of the history as the client sent it.
    tokens: int = 0
    # The tokens of the asides and the lead, which count toward the request's fixed part.
    beside: int = 0
    # Set until it is stored.
    link: Link | None = None

    @property
    def in_doubt(self) -> bool:
        return self.cut is not None and self.cut.cause == "trimmed or deleted"

    def quotable(self, history: History) -> History:
        """The history for a brief to tell of: what is withheld or sent in front is empty in it."""
        if not (left_out := self.withheld.union(range(self.lead))):
            return history
        messages, keys, points = list(history.messages), list(history.keys), list(history.points)
        for i in left_out:
            # What is derived from a message is cached under its key or its point.
            messages[i], keys[i], points[i] = _EMPTY, "", ""
        return History(messages, keys, history.sizes, points, history.user)


WHOLE = Lineage()
