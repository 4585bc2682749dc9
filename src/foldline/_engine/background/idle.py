"""What the engine sees of idle work. With no summariser and no memory, it starts no thread."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from urllib.parse import urlsplit

from cachetools import LRUCache, TTLCache

from foldline._base import forking
from foldline._base.errors import FoldlineError, Unavailable
from foldline._base.settings import Settings
from foldline._engine import report as _report
from foldline._engine.background import schedule
from foldline._engine.background.jobs import Jobs, Live
from foldline._engine.background.schedule import StoredRequest
from foldline._engine.background.work import NO_CREDENTIAL, MemoryJobs, Work, summaries_of
from foldline._engine.types import HelperCall, Origin
from foldline._fold.summaries import Summary
from foldline._store import Store
from foldline._store.jobs import Queue
from foldline._wire.request import Request

# The request is on its way by then, so queueing does not compete with it for the interpreter.
_AFTER_SECONDS = 0.02
_NO_WAIT_SECONDS = 300


class Idle:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        remembering: MemoryJobs | None,
        emit: Callable[[HelperCall], None],
        clock: Callable[[], float],
    ) -> None:
        self._settings, self._clock = settings, clock
        self._queue = Queue(store, settings)
        self._work = Work(settings, store, self._queue, remembering, emit, clock)
        self.jobs = Jobs(self._queue, self._work.perform, clock, self._work.claimable)
        self._lock = forking.lock()
        # The latest request of each conversation whose work is not queued yet.
        self._noticed: dict[str, StoredRequest] = {}
        self._scheduler: threading.Thread | None = None
        # The points up to which a flush is known to be queued.
        self._flushed: LRUCache[str, bool] = LRUCache(4096)
        # The stretches between folds whose awaited summary failed.
        self._failed: TTLCache[str, bool] = TTLCache(4096, _NO_WAIT_SECONDS, clock)
        self._interrupted = 0.0
        if (settings.summarizer or settings.memory) and settings.run_jobs:
            self.jobs.start()
        forking.in_child(self, Idle._forked)

    def _forked(self) -> None:
        self._scheduler, self._noticed = None, {}

    def close(self) -> None:
        self.interrupt()
        self.settle()
        self.jobs.close()

    def settle(self) -> None:
        """Wait until the work of every request so far is queued."""
        if scheduler := self._scheduler:
            scheduler.join()

    def interrupt(self) -> None:
        """Make each fold that is waiting for its summary give up."""
        self._interrupted = time.monotonic()

    def summaries(self, request: Request) -> list[Summary]:
        if not self._settings.summarizer:
            return []
        # A fold quotes nothing after the last reply.
        points = request.history.points[: request.history.anchor + 1]
        return summaries_of(self._queue.on_chain(points), request.person)

    def schedule(self, seen: StoredRequest) -> None:
        """Only a flush is queued at once: it must be there before the view hides its span."""
        settings, history, line = self._settings, seen.request.history, seen.prepared.plan.line
        if not settings.summarizer and not settings.memory:
            return
        if settings.run_jobs:
            # A forked child starts here, so one that never uses the engine claims no job.
            self.jobs.start()
        if settings.summarizer == "upstream":
            if not seen.origin:
                return
            self._work.hold(seen)
        conversation = seen.prepared.conversation
        with self._lock:
            flushed = not (settings.memory and line) or history.points[line - 1] in self._flushed
        if not flushed:
            schedule.flush(self._queue, seen.request, line, conversation, self._clock())
        with self._lock:
            if not flushed:
                self._flushed[history.points[line - 1]] = True
            self._noticed[conversation] = seen
            if not self._scheduler:
                self._scheduler = threading.Thread(target=self._schedule, daemon=True)
                self._scheduler.start()

    def make_way(self, origin: Origin | None) -> Live | None:
        """Hold back jobs for a request to their own server. A hosted API serves both at once."""
        url = self._settings.summarizer
        if not url or not origin or not origin.url.startswith("http:"):
            return None
        return self.jobs.make_way() if url == "upstream" or _same(url, origin.url) else None

    def failed_lately(self, seen: StoredRequest) -> bool:
        with self._lock:
            return _stretch(seen) in self._failed

    def summary_now(self, seen: StoredRequest, line: int) -> Summary:
        """Wait for the summary of all before `line`. Raises with the reason if there is none."""
        if self._settings.summarizer == "upstream" and not seen.origin:
            raise FoldlineError(NO_CREDENTIAL)
        started, future, ended = time.monotonic(), Future[Summary](), threading.Event()

        def watch() -> None:
            if ended.is_set() or self._interrupted >= started:
                raise FoldlineError("the wait for the summary was interrupted")

        def work() -> None:
            try:
                future.set_result(self._work.summary_now(seen, line, watch))
            except BaseException as error:
                future.set_exception(error)

        live = self.jobs.make_way()
        # In a thread, because the caller's own may be running an event loop.
        threading.Thread(target=work, name="foldline-summary", daemon=True).start()
        try:
            return future.result()
        except FoldlineError:
            with self._lock:
                self._failed[_stretch(seen)] = True
            raise
        finally:
            ended.set()
            self.jobs.resume(live)

    def keep(self, summary: Summary, request: Request, conversation: str) -> None:
        """Store an awaited summary, so that later ones are merged with it."""
        job = self._queue.job("summary", summary.span, request, conversation)
        with suppress(Unavailable):  # The fold holds it already.
            done = job._replace(state="done", result={"text": summary.text})
            self._queue.add([done], self._clock(), anew=True)

    def _schedule(self) -> None:
        while True:
            time.sleep(_AFTER_SECONDS)
            with self._lock:
                noticed, self._noticed = self._noticed, {}
                if not noticed:
                    self._scheduler = None
                    return
            for seen in noticed.values():
                try:
                    if jobs := schedule.new_jobs(self._queue, seen):
                        self._queue.add(jobs, self._clock())
                        self.jobs.wake()
                    if self._settings.memory and self._settings.thread_tokens:
                        schedule.thread(self._queue, seen, self._clock())
                except Exception as error:
                    _report.failure(error, "The next request queues its work", logging.WARNING)


def _stretch(seen: StoredRequest) -> str:
    """A name that holds until the next fold, even for a history that is not stored yet."""
    points = seen.request.history.points
    return points[min(seen.prepared.plan.line + 2, len(points) - 1)]


def _same(one: str, other: str) -> bool:
    addresses = set()
    for parts in map(urlsplit, (one, other)):
        host = "127.0.0.1" if parts.hostname in ("localhost", "::1") else parts.hostname
        addresses.add((host, parts.port or 80))
    return len(addresses) == 1
