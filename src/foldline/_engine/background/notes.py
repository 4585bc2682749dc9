"""Notes by the conversation's own model: calls behind the cached view, each on its own thread.

They need the request's credential, which is never stored, so they do not go through the queue.
Each has a row in it all the same, by which every replica sees that it is under way.
"""

import contextvars
import logging
import threading
import time
import weakref
from collections.abc import Callable
from functools import partial

from foldline._base import forking, tokenizer
from foldline._base.errors import FoldlineError, NotFound, UpstreamFailed, in_full
from foldline._base.history import span_handle
from foldline._base.plan import Plan
from foldline._engine import report
from foldline._engine.background.breaker import Breaker
from foldline._engine.background.jobs import Live
from foldline._engine.background.model import Model, Server, TooLong, upstream_endpoint
from foldline._engine.background.notes_request import notes_request
from foldline._engine.background.schedule import StoredRequest
from foldline._engine.background.work import MemoryJobs, Span, summaries_for
from foldline._engine.client import Watch
from foldline._engine.services import Services
from foldline._fold.lineage import handover
from foldline._fold.plan import nears_fold
from foldline._fold.summaries import checks, own
from foldline._fold.summaries.own import Question
from foldline._fold.summaries.source import Source
from foldline._fold.summaries.types import OwnNotes, Rejected, Summary
from foldline._store.jobs import NOTES, Job, Queue
from foldline._wire.base import Usage
from foldline._wire.request import Request

log = logging.getLogger("foldline")

# A local server that has not begun a request's answer by then may be busy with the notes.
_PATIENCE_SECONDS = 0.5
# No provider promises to keep a cache for longer, unless the request asks.
_USUAL_LIFETIME = 300
_LONGEST_LIFETIME = 3600


class NoteTaker:
    def __init__(self, services: Services, queue: Queue, memory: MemoryJobs | None) -> None:
        self._services, self._queue, self._memory = services, queue, memory
        self._settings, self._clock = services.settings, services.clock
        self._breaker, self._lock, self._closed = Breaker(self._clock), forking.lock(), False
        self._reset()
        forking.in_child(self, NoteTaker._reset)

    def _reset(self) -> None:
        self._calls: set[threading.Thread] = set()
        # By conversation: the timer that asks for notes if its next request does not come.
        self._pauses: dict[str, threading.Timer] = {}
        self._live: weakref.WeakSet[Live] = weakref.WeakSet()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for timer in self._pauses.values():
                timer.cancel()
            self._pauses.clear()
        self.wait(2)

    def wait(self, seconds: float) -> None:
        """Block until the calls in flight have ended."""
        deadline = time.monotonic() + seconds
        with self._lock:
            calls = list(self._calls)
        for call in calls:
            call.join(max(deadline - time.monotonic(), 0))

    def yield_to(self, live: Live) -> None:
        with self._lock:
            self._live.add(live)

    def trusts(self, model: str) -> bool:
        return self._breaker.allows(model)

    def so_far(self, request: Request) -> OwnNotes | None:
        if not self._settings.own_model_writes_notes or not self.trusts(request.model):
            return None
        jobs, now = self._queue.on_chain(request.history.points), self._clock()
        mine = (job for job in jobs if job.kind == NOTES and job.person == request.person)
        unfinished = [job for job in mine if job.state != "done"]
        # A call whose process died counts as failed once its time is up.
        failed = [job.stop for job in unfinished if job.result.get("until", 0) <= now]
        return OwnNotes(summaries_for(jobs, request), failed, len(failed) < len(unfinished))

    def schedule(self, seen: StoredRequest, before: Plan) -> Callable[[bool], None] | None:
        """What to call once the request is answered. `before` is the previous request's plan."""
        with self._lock:
            if timer := self._pauses.pop(seen.prepared.conversation, None):
                timer.cancel()
        settings = seen.inputs.settings
        if not seen.origin or not settings.own_model_writes_notes or settings.wait_for_summary:
            return None
        # The agent is about to replace this history with a summary of its own.
        if handover.agent_compacts(seen.request.history):
            return None
        return partial(self._guarded, self._answered, seen, before, self._clock())

    def write_now(self, seen: StoredRequest, watch: Watch) -> Summary | None:
        """The notes for a fold that waits, or None if they cannot be written behind the view."""
        if not (question := own.at_once(seen.request.history, seen.prepared.plan, seen.inputs)):
            return None
        try:
            text = self._ask(seen, question, watch)
        except TooLong:
            return None
        except (Rejected, UpstreamFailed):
            self._breaker.record(seen.request.model, succeeded=False)
            raise
        self._breaker.record(seen.request.model, succeeded=True)
        return Summary(question.span, text)

    def _guarded(self, step: Callable[..., None], *args: object) -> None:
        try:
            step(*args)
        except NotFound:
            pass  # The conversation has been forgotten.
        except Exception as error:
            report.failure(error, "The next brief may lack its notes", logging.WARNING)

    def _answered(self, seen: StoredRequest, before: Plan, sent: float, turn_over: bool) -> None:
        history, plan, inputs = seen.request.history, seen.prepared.plan, seen.inputs
        if plan.fold is not before.fold:
            # On a local server, the old view would evict the new one from the cache.
            if not _is_local(seen) and (notes := self.so_far(seen.request)):
                self._start(seen, own.after_fold(history, before, plan.line, notes, inputs))
        elif nears_fold(history, plan, inputs, turn_over=turn_over):
            self._start_before_fold(seen)
        elif inputs.prices.cache_lifetime and nears_fold(history, plan, inputs, cold=True):
            # After a pause the next request folds at once, and by then the view is not cached.
            usual = min(inputs.prices.cache_lifetime, _USUAL_LIFETIME)
            asked = seen.request.wire.cache_lifetime(seen.request.body)
            self._await_pause(seen, sent, min(asked or usual, _LONGEST_LIFETIME))

    def _await_pause(self, seen: StoredRequest, sent: float, lifetime: float) -> None:
        conversation = seen.prepared.conversation

        def paused() -> None:
            with self._lock:
                self._pauses.pop(conversation, None)
            # The machine may have slept, and the conversation may have gone on at another replica.
            latest = self._services.store.head(conversation) == seen.request.history.points[-1]
            if latest and self._clock() < sent + lifetime:
                self._start_before_fold(seen)

        delay = max(sent + lifetime * 0.8 - self._clock(), 0)
        timer = threading.Timer(delay, contextvars.copy_context().run, (self._guarded, paused))
        timer.name, timer.daemon = "foldline-pause", True
        with self._lock:
            if not self._closed and self._pauses.setdefault(conversation, timer) is timer:
                timer.start()

    def _start_before_fold(self, seen: StoredRequest) -> None:
        if notes := self.so_far(seen.request):
            history, plan = seen.request.history, seen.prepared.plan
            self._start(seen, own.before_fold(history, plan, notes, seen.inputs))

    def _start(self, seen: StoredRequest, question: Question | None) -> None:
        if not question or self._closed:
            return
        now, conversation = self._clock(), seen.prepared.conversation
        until = now + self._settings.summarizer_timeout
        job = self._queue.job(NOTES, question.span, seen.request, conversation, until=until)
        job = job._replace(state="running", tries=1)
        if self._queue.add([job], now):
            run, args = (
                contextvars.copy_context().run,
                (self._guarded, self._run, seen, question, job),
            )
            call = threading.Thread(target=run, args=args, name="foldline-notes", daemon=True)
            with self._lock:
                self._calls = {each for each in self._calls if each.is_alive()} | {call}
                call.start()

    def _run(self, seen: StoredRequest, question: Question, job: Job) -> None:
        local = _is_local(seen)
        ended = job._replace(state="failed", result={"error": "An internal error occurred."})
        try:
            text = self._ask(seen, question, partial(self._watch, local), breakable=local)
            ended = job._replace(
                state="done", result={"text": text, "omits": seen.request.lineage.in_doubt}
            )
        except Rejected as error:
            ended = job._replace(state="rejected", result={"error": in_full(error)})
            log.info(
                "%s: the notes on %s are rejected: %s",
                job.conversation,
                span_handle(job.span),
                error,
            )
        except FoldlineError as error:
            ended = ended._replace(result={"error": in_full(error)})
            log.info(
                "%s: the notes on %s failed: %s", job.conversation, span_handle(job.span), error
            )
        finally:
            stored = self._queue.update(job, ended, self._clock())
            if not self._closed:
                self._breaker.record(seen.request.model, succeeded=ended.state == "done")
        if self._memory and stored and ended.state == "done":
            messages = seen.request.history.messages[: job.stop]
            self._memory.link(Span.of(job, messages, self._clock()), ended.result["text"])

    def _watch(self, local: bool) -> None:
        if self._closed:
            raise UpstreamFailed("Foldline was closing")
        late = time.monotonic() - _PATIENCE_SECONDS
        with self._lock:
            waits = [live.waiting_since for live in self._live] if local else []
        if any(since is not None and since < late for since in waits):
            raise UpstreamFailed("a request was waiting for the same server")

    def _ask(
        self, seen: StoredRequest, question: Question, watch: Watch, *, breakable: bool = False
    ) -> str:
        assert seen.origin
        request, budget, settings = seen.request, seen.prepared.budget, self._settings
        billed = partial(self._services.bill, seen.prepared.conversation, NOTES, request.model)
        body = notes_request(request, budget, question)
        if breakable and seen.origin.transport:
            # A wrapped client's call can be broken off only between the events of a stream.
            body |= {"stream": True}
        server = Server(request.wire, upstream_endpoint(seen.origin), request.model, 0)
        model = Model(self._services.client, server, settings.summarizer_timeout, watch, billed)
        cached = budget.counted(budget.fixed.tokens + question.read)
        said = model.send(body, Usage(cached + tokenizer.count(question.text), cached))
        # Notes are checked against the originals, even where they were merged from earlier ones.
        source = Source(request.history.messages, range(question.span.stop))
        return checks.summary(said, source, question.read, own_prompt=bool(settings.summary_prompt))


def _is_local(seen: StoredRequest) -> bool:
    """Whether the server may have a single slot. Hosted models have many, even behind a gateway."""
    plain = seen.origin is not None and seen.origin.url.startswith("http:")
    return plain and not seen.inputs.prices.cache_lifetime
