"""The memory as the engine uses it. It is loaded only when a folder is named."""

import logging
from contextlib import suppress
from dataclasses import replace

from foldline._base import people, tokenizer
from foldline._base.cache import Recent
from foldline._base.errors import FoldlineError, Unavailable
from foldline._base.settings import Settings
from foldline._engine.background.embeddings import Embeddings
from foldline._engine.background.memory.flush import flush
from foldline._engine.background.memory.reflection import reflect
from foldline._engine.background.memory.related_work import Threads
from foldline._engine.background.model import Model
from foldline._engine.background.work import Span
from foldline._engine.folders import folder_of
from foldline._fold import voices
from foldline._store import Store, prompts, remembered
from foldline._wire.request import Request, speaker, system_prompt
from foldline.memory import Memory
from foldline.memory._files import MemoryFiles
from foldline.memory._memory import ScopedMemory, configured
from foldline.memory._people import Memories

log = logging.getLogger("foldline")


class MemoryService:
    def __init__(
        self, folder: str, settings: Settings, store: Store, embeddings: Embeddings
    ) -> None:
        self.memories = Memories(configured(folder, settings))
        self.tools = Memory.TOOLS
        self._store, self._settings, self._embeddings = store, settings, embeddings
        self._failure = ""
        # By the hashes of the frame and of the speaker's name.
        self._people = Recent[tuple[str, str], str](1024)

    def flush(self, model: Model | None, span: Span) -> str:
        return flush(self._written(span), model, span)

    def reflect(self, model: Model, span: Span) -> str:
        return reflect(self._written(span), model, span, self._settings.reflection_tokens)

    def link(self, span: Span, summary: str) -> None:
        self._threads(self._written(span)).link(span, summary)

    def placed(self, request: Request, started_in: str | None, now: float) -> Request:
        """The request with its project, and with the person that the store knows its prompt as."""
        system, person = system_prompt(request.wire, request.body, request.system), request.person
        if person.startswith(people.PROMPT):
            with suppress(Unavailable):
                person = self._person(request.frame, speaker(request.history), system, now)
        project = folder_of(system, request, started_in) or ""
        return replace(request, person=person, project=project)

    def for_writing(self, person: str, project: str, conversation: str) -> ScopedMemory:
        """The store notes the folder first, so that `forget` can find it."""
        remembered.add(self._store, conversation, person, str(self.memories.main.folder))
        return self.memories.of(person, project, writing=True)

    def _person(self, frame: str, name: str, system: str, now: float) -> str:
        person = self._people.get((frame, name))
        if person is None:
            person = prompts.person_of(self._store, people.forms_of_prompt(system, now, name))
            self._people[frame, name] = person
        return person

    def _written(self, span: Span) -> MemoryFiles:
        return self.for_writing(span.person, span.project, span.conversation).shown

    def _threads(self, memory: MemoryFiles) -> Threads:
        settings = self._settings.model_copy(update={"memory": str(memory.folder.path)})
        return Threads(self._store, settings, self._embeddings, memory.folder.prefix)

    def thread(
        self, request: Request, conversation: str, question: str, shown: str, tokens: int
    ) -> str:
        points, lines = request.history.points, ""
        try:
            memory = self.memories.of(request.person, request.project).shown
        except FoldlineError:
            return ""
        # Without the memory's tools, a model sees only file descriptions, so quote passages.
        if len(request.ours) <= 1 and tokens:
            with suppress(FoldlineError):
                lines = memory.related(voices.query(question), tokens // 2, shown)
        tokens -= tokenizer.count(lines)
        return lines + self._threads(memory).best(
            conversation, question, tokens=tokens, points=points, shown=shown
        )

    def pinned(self, request: Request, settings: Settings, tokens: int) -> str:
        # A reload may have changed the limits.
        self.memories.main.file_tokens = settings.memory_file_tokens
        self.memories.main.total_tokens = settings.memory_total_tokens
        try:
            memory = self.memories.of(request.person, request.project)
            return memory.pinned_text(len(request.ours) > 1, tokens)
        except FoldlineError as error:
            if str(error) != self._failure:
                log.warning("%s Conversations go on without it.", error)
            self._failure = str(error)
            return ""
