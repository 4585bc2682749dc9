"""The engine's answers to what the planner looks up (`Sources`), for one request."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from foldline._base import forking
from foldline._base.settings import Settings
from foldline._engine.background.embeddings import Embeddings
from foldline._engine.background.idle import Idle
from foldline._engine.types import Origin
from foldline._fold.summaries.types import OwnNotes, Summary
from foldline._store import Store
from foldline._wire.request import Request

if TYPE_CHECKING:
    from foldline._engine.background.memory.service import MemoryService


@dataclass
class RequestSources:
    """Times, summaries and memory are read once, so that planning again gives the same plan."""

    request: Request
    now: float
    settings: Settings
    store: Store
    embeddings: Embeddings
    idle: Idle
    memory_service: "MemoryService | None"
    origin: Origin | None
    _times: Sequence[float] | None = None
    _summaries: Sequence[Summary] | None = None
    _memory: str | None = None

    def times(self) -> Sequence[float]:
        if self._times is None:
            self._times = self.store.times(self.request.history, self.now)
        return self._times

    def summaries(self) -> Sequence[Summary]:
        if self._summaries is None:
            self._summaries = self.idle.summaries(self.request)
        lineage = self.request.lineage
        # A summary may tell of what the user has deleted.
        start = lineage.cut.stop if lineage.cut and lineage.in_doubt else 0
        return [each for each in self._summaries if each.span.start >= start]

    @forking.cached_property
    def own_notes(self) -> OwnNotes | None:
        return self.idle.notes.so_far(self.request) if self.origin else None

    def add_summary(self, summary: Summary) -> None:
        """Offer a summary that is not stored yet, in place of any other of the same span."""
        self._summaries = [
            summary,
            *(each for each in self.summaries() if each.span != summary.span),
        ]

    def nearness(self, indexes: range) -> Mapping[int, float]:
        return self.embeddings.to_messages(self.request.history.keys, indexes)

    def nearness_to(self, text: str) -> Mapping[int, float]:
        return self.embeddings.to_query(self.request.history.keys, text, hurry=True)

    def memory(self, tokens: int) -> str:
        if self.memory_service and self._memory is None:
            self._memory = self.memory_service.pinned(self.request, self.settings, tokens)
        return self._memory or ""

    def thread(self, question: str, shown: str, tokens: int) -> str:
        if not self.memory_service:
            return ""
        conversation = self.store.conversation_of(self.request.history)
        return self.memory_service.thread(self.request, conversation, question, shown, tokens)
