"""Summaries, free of I/O: what a model is asked, what it reads, and what is accepted of it."""

from typing import Literal, NamedTuple

from foldline._base.errors import FoldlineError


class Summary(NamedTuple):
    """A model's short form of some messages, which has passed the checks."""

    # Of a span of rounds, of what each tool round in a span did, or of one long reasoning.
    kind: Literal["summary", "steps", "card"]
    span: range
    text: str


class Rejected(FoldlineError):
    """The text gives the reason, and `detail` the offending words, which no log may hold."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(reason)
        self.detail = detail[:120]

    @property
    def in_full(self) -> str:
        return f"{self} ({self.detail})" if self.detail else str(self)
