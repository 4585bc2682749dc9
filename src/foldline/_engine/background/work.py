"""Do one job, or make the summary that a fold is waiting for."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from foldline._base.cache import Recent
from foldline._base.errors import NotFound
from foldline._base.history import History, Message, total, turns
from foldline._base.jsonutil import Json
from foldline._base.people import OWNER
from foldline._engine.background.model import (
    USUAL_WINDOW,
    Model,
    Server,
    find_server,
    upstream_endpoint,
)
from foldline._engine.background.schedule import StoredRequest
from foldline._engine.background.summariser import Summariser
from foldline._engine.client import Watch
from foldline._engine.services import Services
from foldline._fold.summaries.types import Summary
from foldline._store.jobs import NOTES, Job, Queue
from foldline._wire import WIRES
from foldline._wire.base import Usage
from foldline._wire.request import Request, read_items

NO_CREDENTIAL = (
    'summarizer = "upstream" needs the credential of a request, '
    "which only a running proxy, wrapped client or chat holds"
)
# A block with fewer tokens is linked into its thread without a summary.
_TINY = 300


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
    project: str = ""

    @classmethod
    def of(cls, job: Job, messages: Sequence[Message], time: float) -> "Span":
        where = job.conversation, job.point, messages, job.start, job.stop
        return cls(*where, time, job.person, job.project)


class MemoryJobs(Protocol):
    """The jobs that write to the memory."""

    def flush(self, model: Model | None, span: Span) -> str: ...
    def reflect(self, model: Model, span: Span) -> str: ...
    def link(self, span: Span, summary: str) -> None: ...


class Work:
    def __init__(self, services: Services, queue: Queue, memory: MemoryJobs | None) -> None:
        self._services, self._queue, self._memory = services, queue, memory
        self._settings, self._store = services.settings, services.store
        self._summariser: Server | None = None
        self._answers: dict[str, dict[str, str]] = {}
        # With `upstream`: each conversation's latest request, including its credential.
        self._held = Recent[str, StoredRequest](64)

    def hold(self, seen: StoredRequest) -> None:
        self._held[seen.prepared.conversation] = seen

    def claimable(self) -> list[str] | None:
        return self._held.keys() if self._settings.summarizer == "upstream" else None

    def perform(self, job: Job, watch: Watch) -> Json:
        seen = self._held.get(job.conversation)
        wire, items, times = self._store.originals(job.point)
        history = read_items(WIRES[wire], items).of_user(self._store.end_user(job.point))
        span = Span.of(job, history.messages, times[-1])
        short = total(history.sizes[job.start :]).tokens < _TINY
        if self._memory and job.kind == "thread" and (short or not self._settings.named_summarizer):
            self._memory.link(span, _replies(span))
            return {"text": "linked in its own words"}
        if self._memory and not self._settings.named_summarizer:
            return {"text": self._memory.flush(None, span)}

        # A conversation that was forgotten while the model worked must not reach the memory.
        model = self._model(job.conversation, job.kind, seen, watch, job.point)
        # Only the last preempted job keeps its partial answers, since it is claimed next.
        self._answers = {job.name: (answers := self._answers.get(job.name, {}))}
        summariser = Summariser(model, history.messages, self._settings.summary_prompt, answers)
        if self._memory and job.kind == "flush":
            return {"text": self._memory.flush(model, span)}
        if self._memory and job.kind == "reflection":
            return {"text": self._memory.reflect(model, span)}

        start, text = self._summary(job, history, summariser)
        if self._memory:
            self._memory.link(span, text)
        return {"text": text, "start": start}

    def summary_now(self, seen: StoredRequest, line: int, watch: Watch) -> Summary:
        """Summarise the messages before `line`, reading them from the originals."""
        history, inputs = seen.request.history, seen.inputs
        model = self._model(seen.prepared.conversation, "summary", seen, watch)
        summariser = Summariser(model, history.messages, self._settings.summary_prompt, {})
        # An earlier summary may have left out just what the focus asks for.
        known = [] if inputs.focus else inputs.sources.summaries()
        tokens = inputs.summary_tokens * 2 // 3
        return Summary(range(line), summariser.summary(range(line), known, tokens, inputs.focus))

    def _summary(self, job: Job, history: History, summariser: Summariser) -> tuple[int, str]:
        """Where the summary starts, and its text."""
        jobs = [each for each in self._queue.on_chain(history.points) if each.kind == "summary"]
        # A span whose summary was rejected is not read again: it keeps its digest.
        refused = (j for j in jobs if j.state in ("rejected", "failed") and j.start == job.start)
        start = max((each.stop for each in refused if each.stop < job.stop), default=job.start)
        known = summaries_of(jobs, job.person)
        return start, summariser.summary(range(start, job.stop), known, job.result["tokens"])

    def _model(
        self,
        conversation: str,
        kind: str,
        seen: StoredRequest | None,
        watch: Watch,
        point: str = "",
    ) -> Model:
        settings, client = self._settings, self._services.client
        if not settings.own_model_writes_notes:
            server = self._summariser = self._summariser or find_server(client, settings, watch)
        elif seen and seen.origin:
            window = settings.summarizer_window or seen.prepared.budget.window or USUAL_WINDOW
            request = seen.request
            server = Server(request.wire, upstream_endpoint(seen.origin), request.model, window)
        else:
            raise NotFound(NO_CREDENTIAL)

        def answered(seconds: float, usage: Usage, estimated: bool) -> None:
            self._services.bill(conversation, kind, server.model, seconds, usage, estimated)
            if point:
                self._store.resolve(point)

        return Model(client, server, settings.summarizer_timeout, watch, answered)


def summaries_for(jobs: Sequence[Job], request: Request) -> list[Summary]:
    """While messages may have been deleted, only notes that were written without them count."""
    usable = [job for job in jobs if job.result.get("omits") or not request.lineage.in_doubt]
    return summaries_of(usable, request.person)


def summaries_of(jobs: Sequence[Job], person: str) -> list[Summary]:
    return [
        Summary(range(job.result.get("start", job.start), job.stop), job.result["text"])
        for job in jobs
        if job.kind in ("summary", NOTES) and job.state == "done" and job.person in (person, "*")
    ]


def _replies(span: Span) -> str:
    """The final reply of each turn."""
    messages = span.messages[span.start : span.stop]
    last = (messages[turn[-1]] for turn in turns(messages))
    return "\n".join(message.text for message in last if message.role == "assistant")
