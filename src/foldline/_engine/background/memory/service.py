"""The memory as the engine uses it. It is loaded only when a folder is named."""

import logging
from contextlib import suppress

from foldline._base import tokenizer, words
from foldline._base.errors import FoldlineError
from foldline._base.settings import Settings
from foldline._engine.background.embeddings import Embeddings
from foldline._engine.background.memory.flush import flush
from foldline._engine.background.memory.reflection import reflect
from foldline._engine.background.memory.related_work import Threads
from foldline._engine.background.model import Model
from foldline._engine.background.work import Span
from foldline._store import Store
from foldline._wire.base import Tool
from foldline._wire.request import Request
from foldline.memory import Memory
from foldline.memory._files import MemoryFiles
from foldline.memory._memory import configured
from foldline.memory._people import Memories

log = logging.getLogger("foldline")


class MemoryService:
    def __init__(
        self, folder: str, settings: Settings, store: Store, embeddings: Embeddings
    ) -> None:
        self.memories = Memories(configured(folder, settings))
        self.tools = [Tool(*tool) for tool in Memory.TOOLS]
        self._store, self._settings, self._embeddings = store, settings, embeddings
        self._failure = ""

    def flush(self, model: Model | None, span: Span) -> str:
        return flush(self._written(span), model, span)

    def reflect(self, model: Model, span: Span) -> str:
        return reflect(self._written(span), model, span, self._settings.reflection_tokens)

    def link(self, span: Span, summary: str) -> None:
        self._threads(self._written(span)).link(span, summary)

    def _written(self, span: Span) -> MemoryFiles:
        return self.memories.files_of(span.person, writing=True)

    def _threads(self, memory: MemoryFiles) -> Threads:
        settings = self._settings.model_copy(update={"memory": str(memory.folder.path)})
        return Threads(self._store, settings, self._embeddings)

    def thread(
        self, request: Request, conversation: str, question: str, shown: str, tokens: int
    ) -> str:
        points, lines = request.history.points, ""
        try:
            memory = self.memories.files_of(request.person)
        except FoldlineError:
            return ""
        # Without the memory's tools, a model sees only file descriptions, so quote passages.
        if len(request.ours) <= 1 and tokens:
            with suppress(FoldlineError):
                lines = memory.related(words.typed(question), tokens // 2, shown)
        tokens -= tokenizer.count(lines)
        return lines + self._threads(memory).best(
            conversation, question, tokens=tokens, points=points, shown=shown
        )

    def pinned(self, request: Request, settings: Settings, tokens: int) -> str:
        # A reload may have changed the limits.
        self.memories.main.file_tokens = settings.memory_file_tokens
        self.memories.main.total_tokens = settings.memory_total_tokens
        try:
            return self.memories.of(request.person).pinned_text(len(request.ours) > 1, tokens)
        except FoldlineError as error:
            if str(error) != self._failure:
                log.warning("%s Conversations go on without it.", error)
            self._failure = str(error)
            return ""
