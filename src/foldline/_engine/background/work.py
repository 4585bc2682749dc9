"""Do one job, or make the summary that a fold is waiting for."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from cachetools import LRUCache

from foldline._base import forking, tokenizer
from foldline._base.errors import NotFound
from foldline._base.history import History, Message, total, turns
from foldline._base.jsonutil import Json, as_dict
from foldline._base.people import OWNER
from foldline._base.plan import Plan
from foldline._base.settings import Settings
from foldline._engine.background.model import (
    USUAL_WINDOW,
    Model,
    Server,
    TooLong,
    find_server,
    upstream_endpoint,
)
from foldline._engine.background.schedule import StoredRequest, last_asked
from foldline._engine.background.summariser import Summariser
from foldline._engine.client import HelperClient, Watch
from foldline._engine.types import HelperCall
from foldline._fold.edits import revise
from foldline._fold.summaries import Summary, prompts
from foldline._store import Store
from foldline._store.jobs import Job, Queue
from foldline._wire import WIRES
from foldline._wire.base import Usage
from foldline._wire.request import Request, read_items
from foldline._wire.view import write_view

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


class MemoryJobs(Protocol):
    """The jobs that write to the memory."""

    def flush(self, model: Model | None, span: Span) -> str: ...
    def reflect(self, model: Model, span: Span) -> str: ...
    def link(self, span: Span, summary: str) -> None: ...


class Work:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        queue: Queue,
        client: HelperClient,
        memory: MemoryJobs | None,
        emit: Callable[[HelperCall], None],
        clock: Callable[[], float],
    ) -> None:
        self._settings, self._store, self._queue = settings, store, queue
        self._memory, self._emit, self._clock = memory, emit, clock
        self._client = client
        self._lock = forking.lock()
        self._summariser: Server | None = None
        self._answers: dict[str, dict[str, str]] = {}
        # With `upstream`: each conversation's latest request, including its credential.
        self._held: LRUCache[str, StoredRequest] = LRUCache(64)

    def hold(self, seen: StoredRequest) -> None:
        with self._lock:
            self._held[seen.prepared.conversation] = seen

    def claimable(self) -> list[str] | None:
        with self._lock:
            return list(self._held) if self._settings.summarizer == "upstream" else None

    def perform(self, job: Job, watch: Watch) -> Json:
        with self._lock:
            seen = self._held.get(job.conversation)
        wire, items, times = self._store.originals(job.point)
        history = read_items(WIRES[wire], items).of_user(self._store.end_user(job.point))
        span = Span(
            job.conversation,
            job.point,
            history.messages,
            job.start,
            job.stop,
            times[-1],
            job.person,
            job.project,
        )
        short = total(history.sizes[job.start :]).tokens < _TINY
        if self._memory and job.kind == "thread" and (short or not self._settings.summarizer):
            self._memory.link(span, _replies(span))
            return {"text": "linked in its own words"}
        if self._memory and not self._settings.summarizer:
            return {"text": self._memory.flush(None, span)}

        # A conversation that was forgotten while the model worked must not reach the memory.
        model = self._model(job.conversation, job.kind, seen, watch, job.point)
        # Only the last preempted job keeps its partial answers, since it is claimed next.
        self._answers = {job.name: (answers := self._answers.get(job.name, {}))}
        summariser = Summariser(model, history.messages, self._settings.summary_prompt, answers)
        if job.kind == "steps":
            return {"text": summariser.steps(job.span)}
        if job.kind == "card":
            return {"text": summariser.card(job.start)}
        if self._memory and job.kind == "flush":
            return {"text": self._memory.flush(model, span)}
        if self._memory and job.kind == "reflection":
            return {"text": self._memory.reflect(model, span)}

        start, text = self._summary(job, history, summariser, seen)
        if self._memory:
            self._memory.link(span, text)
        return {"text": text, "start": start}

    def summary_now(self, seen: StoredRequest, line: int, watch: Watch) -> Summary:
        """Summarise the messages before `line`. `seen` holds the view without the fold."""
        history, inputs = seen.request.history, seen.inputs
        model = self._model(seen.prepared.conversation, "summary", seen, watch)
        summariser = Summariser(model, history.messages, self._settings.summary_prompt, {})
        tokens, stop = inputs.summary_tokens * 3 // 4, last_asked(history)
        if self._settings.summarizer == "upstream" and stop > seen.prepared.plan.line:
            try:
                return Summary("summary", range(stop), self._cached(summariser, seen, stop, tokens))
            except TooLong:
                pass
        # An earlier summary may have left out just what the focus asks for.
        known = [] if inputs.focus else inputs.sources.summaries()
        text = summariser.summary(range(line), known, tokens, inputs.focus)
        return Summary("summary", range(line), text)

    def _summary(
        self, job: Job, history: History, summariser: Summariser, seen: StoredRequest | None
    ) -> tuple[int, str]:
        """Where the summary starts, and its text."""
        tokens = job.result["tokens"]
        if seen and job.kind == "summary":
            same_chain = job.point in seen.request.history.points[job.stop - 1 : job.stop]
            if job.person != seen.request.person:
                raise NotFound("the system prompt that it was to read has changed")
            if not same_chain or seen.prepared.plan.line >= job.stop:
                raise NotFound("the view that it was to read is no longer cached")
            return 0, self._cached(summariser, seen, job.stop, tokens)
        jobs = [each for each in self._queue.on_chain(history.points) if each.kind == "summary"]
        # A span whose summary was rejected is not read again: it keeps its digest.
        refused = (j for j in jobs if j.state in ("rejected", "failed") and j.start == job.start)
        start = max((each.stop for each in refused if each.stop < job.stop), default=job.start)
        return start, summariser.summary(
            range(start, job.stop), summaries_of(jobs, job.person), tokens
        )

    def _cached(self, summariser: Summariser, seen: StoredRequest, stop: int, tokens: int) -> str:
        """Ask the conversation's own model, reusing the cached view of `stop` messages."""
        asked = prompts.summary(self._settings.summary_prompt, seen.inputs.focus, tokens)
        body, read = _view_with(seen.request, seen.prepared.plan, stop, asked)
        body, budget = _for_prose(body), seen.prepared.budget
        # A limit that suits the client's short replies would cut off every summary.
        if 0 < budget.output_limit < tokens * 2:
            fields = seen.request.wire.output_fields
            body |= {name: tokens * 2 for name in fields if body.get(name)}
            budget = replace(budget, output_limit=tokens * 2)
        if limit := budget.lowered_output(budget.fixed.tokens + read + tokenizer.count(asked)):
            body = seen.request.wire.lower_output(body, limit, budget.reserve)
        return summariser.checked(range(stop), summariser.model.send(body), read)

    def _model(
        self,
        conversation: str,
        kind: str,
        seen: StoredRequest | None,
        watch: Watch,
        point: str = "",
    ) -> Model:
        settings = self._settings
        if settings.summarizer != "upstream":
            server = self._summariser = self._summariser or find_server(
                self._client, settings, watch
            )
        elif seen and seen.origin:
            window = settings.summarizer_window or seen.prepared.budget.window or USUAL_WINDOW
            request, origin = seen.request, seen.origin
            endpoint = upstream_endpoint(origin.url, origin.headers)
            server = Server(request.wire, endpoint, request.model, window)
        else:
            raise NotFound(NO_CREDENTIAL)

        def answered(seconds: float, usage: Usage, estimated: bool) -> None:
            now = self._clock()
            self._emit(HelperCall(conversation, kind, server.model, now, seconds, usage, estimated))
            if point:
                self._store.resolve(point)

        return Model(self._client, server, settings.summarizer_timeout, watch, answered)


def summaries_of(jobs: Sequence[Job], person: str) -> list[Summary]:
    return [
        Summary(kind, range(job.result.get("start", job.start), job.stop), job.result["text"])
        for job in jobs
        for kind in ("summary", "steps", "card")
        if job.kind == kind and job.state == "done" and job.person in (person, "*")
    ]


def _replies(span: Span) -> str:
    """The final reply of each turn."""
    messages = span.messages[span.start : span.stop]
    last = (messages[turn[-1]] for turn in turns(messages))
    return "\n".join(message.text for message in last if message.role == "assistant")


def _for_prose(body: Json) -> Json:
    """Drop the fields that force a tool call or a schema, stop early or ask for several replies."""
    dropped = {"response_format", "output_format", "stop", "stop_sequences", "n"}
    for name in ("tool_choice", "function_call"):
        # "auto" and "none" stay, since some providers include them in the cache key.
        if as_dict(body.get(name)).get("type", body.get(name)) not in ("auto", "none"):
            dropped.add(name)
    body = {name: value for name, value in body.items() if name not in dropped}
    for name in ("text", "output_config"):
        if "format" in as_dict(body.get(name)):
            body[name] = {key: value for key, value in body[name].items() if key != "format"}
    return body


def _view_with(request: Request, plan: Plan, stop: int, instruction: str) -> tuple[Json, int]:
    """An earlier request's view with an instruction appended, and the tokens of its history."""
    history, text = request.history.first(stop), prompts.of_own_conversation(instruction)
    edits = {i: edit for i, edit in plan.edits.items() if i < stop}
    read, pending = Plan(plan.fold, edits).size(history).tokens, []
    # Some templates refuse two user messages in a row.
    if history.messages[-1].role == "user":
        edit = edits.get(stop - 1)
        edits[stop - 1] = revise(
            history, stop - 1, edit, note=f"{edit.note if edit else ''}\n\n{text}"
        )
    else:
        pending.append({"role": "user", "content": text})
    return write_view(replace(request, history=history), Plan(plan.fold, edits), pending), read
