"""The types that the planner, the checks and the engine share."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from foldline._base.errors import Detailed


class Summary(NamedTuple):
    """A model's notes on a span of messages, which have passed the checks."""

    span: range
    text: str


class OwnNotes(NamedTuple):
    """What the conversation's own model has written on a history, and has tried to."""

    done: Sequence[Summary] = ()
    # Where each span ends whose notes failed or were rejected.
    failed: Sequence[int] = ()
    running: bool = False


class Rejected(Detailed):
    """The text gives the reason, and `detail` the offending words."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(reason, detail[:120])


def widest(found: Iterable[Summary]) -> list[Summary]:
    """Oldest first, without those that were merged into a wider one. Of equals, the first stays."""
    kept: list[Summary] = []
    for each in sorted(found, key=lambda each: (each.span.start, -each.span.stop)):
        if not kept or each.span.stop > kept[-1].span.stop:
            kept.append(each)
    return kept
