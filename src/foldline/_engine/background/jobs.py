"""Run queued jobs one at a time, with bounded tries, and never in a live request's way."""

import contextvars
import logging
import threading
import time
import weakref
from collections.abc import Callable, Sequence

from foldline._base import forking
from foldline._base.errors import Busy, FoldlineError, NotFound, Unavailable, Unreachable
from foldline._base.history import span_handle
from foldline._base.jsonutil import Json
from foldline._engine import report as _report
from foldline._fold.summaries import Rejected
from foldline._store.jobs import LEASE_SECONDS, Job, Queue

log = logging.getLogger("foldline")

MAX_TRIES = 3
_POLL_SECONDS = 1
_FIRST_PAUSE, _LONGEST_PAUSE = 2, 60
# An agent is back within this time when its tool was quick.
_QUIET_SECONDS = 0.5
# A request that its driver dropped without a word is not waited for beyond this.
_LONGEST_REQUEST = 900

# Given a job and a function to call while it waits, it returns the job's result.
Perform = Callable[[Job, Callable[[], None]], Json]


class GaveWay(BaseException):
    """Not an `Exception`, so that no handler of a model's failures takes it for one."""


class Live:
    """A request on the summariser's server. It counts until it is ended or dropped."""

    def __init__(self) -> None:
        self.until = time.monotonic() + _LONGEST_REQUEST


class Jobs:
    def __init__(
        self,
        queue: Queue,
        perform: Perform,
        clock: Callable[[], float],
        # The conversations whose jobs this process can do, or None for all.
        claimable: Callable[[], Sequence[str] | None],
    ) -> None:
        self._queue, self._perform, self._clock, self._claimable = queue, perform, clock, claimable
        self._lock = forking.lock()
        self._live: weakref.WeakSet[Live] = weakref.WeakSet()
        self._quiet_at = self._resting_until = self._pause = 0.0
        self._wake, self._closed = threading.Event(), False
        self._context = contextvars.copy_context()  # So that its log lines name their tenant.
        self._thread: threading.Thread | None = None
        forking.in_child(self, Jobs._forked)

    def _forked(self) -> None:
        self._thread, self._wake, self._live = None, threading.Event(), weakref.WeakSet()

    def start(self) -> None:
        """Does nothing if this process runs them already."""
        with self._lock:
            if not self._thread:
                run = self._context.copy().run
                thread = threading.Thread(
                    target=run, args=(self._run,), name="foldline-jobs", daemon=True
                )
                thread.start()
                self._thread = thread

    def wake(self) -> None:
        self._wake.set()

    def close(self) -> None:
        self._closed = True
        self.wake()
        if self._thread:
            self._thread.join(timeout=2)

    def make_way(self) -> Live:
        with self._lock:
            self._live.add(live := Live())
        return live

    def resume(self, live: Live) -> None:
        with self._lock:
            self._live.discard(live)
            self._quiet_at = self._clock() + _QUIET_SECONDS

    def run_one(self) -> bool:
        """Claim a job and work on it. False if there is none to do now."""
        if self._in_the_way() or self._clock() < self._resting_until:
            return False
        if (job := self._queue.claim(self._clock(), self._claimable())) is None:
            return False
        outcome, pause = self._attempt(job)
        self._queue.update(job, outcome, self._clock() + pause)
        return True

    def _run(self) -> None:
        while not self._closed:
            try:
                worked = self.run_one()
            except Unavailable:
                worked = False  # Requests report a store that fails.
            except Exception as error:
                # The job's claim lapses, so it is tried again.
                _report.failure(error, "Idle jobs pause", logging.ERROR)
                worked = False
                self._rest()
            if not worked:
                self._wake.wait(_QUIET_SECONDS / 2 if self._in_the_way() else _POLL_SECONDS)
                self._wake.clear()

    def _in_the_way(self) -> bool:
        now = time.monotonic()
        with self._lock:
            return self._clock() < self._quiet_at or any(now < live.until for live in self._live)

    def _attempt(self, job: Job) -> tuple[Job, float]:
        """The job as it is afterwards, and the seconds until it is due again."""
        untried = job._replace(state="queued", tries=job.tries - 1)
        try:
            if job.tries > job.result.get("tries", MAX_TRIES):
                raise NotFound("each try was cut short by the end of its process")
            result = self._perform(job, self._watcher(job))
        except GaveWay:
            return untried, 0
        except Unreachable as error:
            if not self._pause:
                log.warning("%s, so digests stand and its jobs wait", error)
            return untried._replace(result=job.result | {"error": str(error)}), self._rest()
        except Busy as error:
            if job.result.get("error") != str(error):
                log.warning("%s: the %s waits. %s", job.conversation, job.kind, error)
            return untried._replace(result=job.result | {"error": str(error)}), _LONGEST_PAUSE
        except Rejected as error:
            self._pause = 0
            return _ended(job, "rejected", str(error), error.in_full), 0
        except FoldlineError as error:
            if job.tries >= MAX_TRIES or isinstance(error, NotFound):
                return _ended(job, "failed", str(error), str(error)), 0
            return job._replace(
                state="queued", result=job.result | {"error": str(error)}
            ), self._rest()
        except Exception as error:
            cause = _report.failure(error, "An idle job is given up", logging.ERROR)
            return job._replace(state="failed", result={"error": cause}), 0
        self._pause = 0
        return job._replace(state="done", result=result), 0

    def _rest(self) -> float:
        """A failing server is left alone for ever longer, whatever the job."""
        self._pause = min(max(self._pause * 2, _FIRST_PAUSE), _LONGEST_PAUSE)
        self._resting_until = self._clock() + self._pause
        return self._pause

    def _watcher(self, job: Job) -> Callable[[], None]:
        renewed = self._clock()

        def watch() -> None:
            nonlocal renewed
            if self._closed or self._in_the_way():
                raise GaveWay
            if (now := self._clock()) - renewed > LEASE_SECONDS / 3:
                renewed = now
                if not self._queue.update(job, job, now + LEASE_SECONDS):
                    raise GaveWay

        return watch


def _ended(job: Job, state: str, reason: str, in_full: str) -> Job:
    what = "steps' summary" if job.kind == "steps" else job.kind
    verb = "is rejected" if state == "rejected" else "failed"
    log.warning(
        "%s: the %s of %s %s: %s", job.conversation, what, span_handle(job.span), verb, reason
    )
    return job._replace(state=state, result={"error": in_full})
