"""The engine's interface to background jobs. No thread starts until there is one to do."""

import time
from contextlib import suppress
from urllib.parse import urlsplit

from cachetools import TTLCache

from foldline._base import forking
from foldline._base.cache import Recent
from foldline._base.errors import FoldlineError, Unavailable
from foldline._engine.background import schedule
from foldline._engine.background.jobs import Jobs, Live
from foldline._engine.background.notes import NoteTaker
from foldline._engine.background.schedule import StoredRequest
from foldline._engine.background.work import NO_CREDENTIAL, MemoryJobs, Work, summaries_for
from foldline._engine.background.worker import Worker
from foldline._engine.services import Services
from foldline._engine.types import Origin
from foldline._fold.summaries.types import Summary
from foldline._store.jobs import NOTES, Queue
from foldline._wire.request import Request

# Scheduling waits this long, so that it does not compete with the request for the GIL.
_AFTER_SECONDS = 0.02
_NO_WAIT_SECONDS = 300


class Idle:
    def __init__(self, services: Services, memory: MemoryJobs | None) -> None:
        self._settings, self._clock = settings, clock = services.settings, services.clock
        self._queue = Queue(services.store, settings)
        self._work = Work(services, self._queue, memory)
        self.jobs = Jobs(self._queue, self._work.perform, clock, self._work.claimable)
        self.notes = NoteTaker(services, self._queue, memory)
        self._lock = forking.lock()
        # The latest request of each conversation whose work is not queued yet.
        self._scheduler = Worker[str, StoredRequest]("scheduler", self._schedule)
        # The points up to which a flush is known to be queued.
        self._flushed = Recent[str, bool](4096)
        # The stretches between folds whose awaited summary failed.
        self._failed: TTLCache[str, bool] = TTLCache(4096, _NO_WAIT_SECONDS, clock)
        self._interrupted = 0.0
        if (settings.named_summarizer or settings.memory) and settings.run_jobs:
            self.jobs.start()

    def close(self) -> None:
        self.interrupt()
        self.settle()
        self.notes.close()
        self.jobs.close()

    def settle(self) -> None:
        """Wait until the work of every request so far is queued."""
        self._scheduler.wait()

    def interrupt(self) -> None:
        """Make each fold that is waiting for its summary give up."""
        self._interrupted = time.monotonic()

    def summaries(self, request: Request) -> list[Summary]:
        if self._settings.summarizer == "off":
            return []
        # A fold quotes nothing after the last reply.
        points = request.history.points[: request.history.anchor + 1]
        return summaries_for(self._queue.on_chain(points), request)

    def schedule(self, seen: StoredRequest) -> None:
        """Schedule a request's jobs. A flush is queued at once, before the view hides its span."""
        settings, history, line = self._settings, seen.request.history, seen.prepared.plan.line
        if not settings.named_summarizer and not settings.memory:
            return
        if settings.run_jobs:
            # A forked child starts here, so one that never uses the engine claims no job.
            self.jobs.start()
        if settings.summarizer == "upstream":
            if not seen.origin:
                return
            self._work.hold(seen)
        conversation = seen.prepared.conversation
        if settings.memory and line and not self._flushed.get(history.points[line - 1]):
            schedule.flush(self._queue, seen.request, line, conversation, self._clock())
            self._flushed[history.points[line - 1]] = True
        self._scheduler.add({conversation: seen}, _AFTER_SECONDS)

    def yield_to(self, origin: Origin | None) -> Live | None:
        """Put a request before the background work on its server, unless that is a hosted API."""
        if not origin or not origin.url.startswith("http:"):
            return None
        live, url = Live(), self._settings.named_summarizer
        self.notes.yield_to(live)
        if url and (url == "upstream" or _same(url, origin.url)):
            self.jobs.yield_to(live)
        return live

    def resume(self, live: Live) -> None:
        live.waiting_since = None
        self.jobs.resume(live)

    def failed_lately(self, seen: StoredRequest) -> bool:
        with self._lock:
            return _stretch(seen) in self._failed

    def summary_now(self, seen: StoredRequest, line: int) -> Summary:
        """Wait for the summary of all before `line`. Raises with the reason if there is none."""
        if self._settings.own_model_writes_notes and not seen.origin:
            raise FoldlineError(NO_CREDENTIAL)
        started = time.monotonic()

        def watch() -> None:
            if self._interrupted >= started:
                raise FoldlineError("the wait for the summary was interrupted")

        self.jobs.yield_to(live := Live())
        try:
            own = self._settings.own_model_writes_notes and self.notes.write_now(seen, watch)
            return own or self._work.summary_now(seen, line, watch)
        except FoldlineError:
            with self._lock:
                self._failed[_stretch(seen)] = True
            raise
        finally:
            self.jobs.resume(live)

    def keep(self, summary: Summary, request: Request, conversation: str) -> None:
        """Store an awaited summary, so that later ones are merged with it."""
        kind = NOTES if self._settings.own_model_writes_notes else "summary"
        job = self._queue.job(kind, summary.span, request, conversation)
        with suppress(Unavailable):  # The fold holds it already.
            done = job._replace(state="done", result={"text": summary.text})
            self._queue.add([done], self._clock(), anew=True)

    def _schedule(self, requests: dict[str, StoredRequest]) -> None:
        for seen in requests.values():
            if jobs := schedule.new_jobs(self._queue, seen):
                self._queue.add(jobs, self._clock())
                self.jobs.wake()
            if self._settings.memory and not seen.request.lineage.in_doubt:
                schedule.flush_when_quiet(self._queue, seen, self._clock())
            if self._settings.memory and self._settings.thread_tokens:
                schedule.thread(self._queue, seen, self._clock())


def _stretch(seen: StoredRequest) -> str:
    """A key that is stable until the next fold, even for a history that is not stored yet."""
    points = seen.request.history.points
    return points[min(seen.prepared.plan.line + 2, len(points) - 1)]


def _same(one: str, other: str) -> bool:
    addresses = set()
    for parts in map(urlsplit, (one, other)):
        host = "127.0.0.1" if parts.hostname in ("localhost", "::1") else parts.hostname
        addresses.add((host, parts.port or 80))
    return len(addresses) == 1
