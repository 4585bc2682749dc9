"""Run queued jobs one at a time, with bounded tries, and yield to live requests."""

import logging
import time
import weakref
from collections.abc import Callable, Sequence

from foldline._base import forking
from foldline._base.errors import Busy, FoldlineError, NotFound, Unavailable, Unreachable, in_full
from foldline._base.history import span_handle
from foldline._base.jsonutil import Json
from foldline._engine import report as _report
from foldline._engine.background.breaker import Breaker
from foldline._engine.background.worker import Worker
from foldline._engine.client import Backoff, Watch
from foldline._fold.summaries.types import Rejected
from foldline._store.jobs import LEASE_SECONDS, Job, Queue

log = logging.getLogger("foldline")

MAX_TRIES = 3
_SUMMARISER = "the summariser"
_POLL_SECONDS = 1
_FIRST_PAUSE, _BUSY_PAUSE = 2, 60
# Jobs wait this long after a request, since an agent with a quick tool sends the next one soon.
_QUIET_SECONDS = 0.5
# A request that never reports its end stops blocking jobs after this long.
_LONGEST_REQUEST = 900

# Does a job, and returns its result.
Perform = Callable[[Job, Watch], Json]


class Preempted(BaseException):
    """A job must stop. Not an `Exception`, so that no handler takes it for a model's failure."""


class Live:
    """A request on the summariser's server. It blocks jobs until it ends or is collected."""

    def __init__(self) -> None:
        self.until = time.monotonic() + _LONGEST_REQUEST
        # None once its answer has begun.
        self.waiting_since: float | None = time.monotonic()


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
        self._quiet_at = 0.0
        self._backoff = Backoff(_FIRST_PAUSE, clock)
        self._breaker = Breaker(clock)
        # The jobs are in the store. This worker's one item is the next poll for them.
        self._worker = Worker[str, None]("jobs", self._poll)
        forking.in_child(self, Jobs._forked)

    def _forked(self) -> None:
        self._live = weakref.WeakSet()

    def start(self) -> None:
        """Start polling, unless this process polls already."""
        if not self._worker.pending():
            self._worker.add({"poll": None})

    def wake(self) -> None:
        """Poll now, if this process polls at all."""
        if self._worker.pending():
            self._worker.add({"poll": None})

    def close(self) -> None:
        self._worker.close()
        self._worker.wait(2)

    def yield_to(self, live: Live) -> None:
        with self._lock:
            self._live.add(live)

    def resume(self, live: Live) -> None:
        with self._lock:
            if live in self._live:
                self._live.discard(live)
                self._quiet_at = self._clock() + _QUIET_SECONDS

    def run_one(self) -> bool:
        """Claim a job and work on it. False if there is none to do now."""
        if self._must_yield() or self._backoff.paused:
            return False
        trusted = self._breaker.allows(_SUMMARISER)
        if (job := self._queue.claim(self._clock(), self._claimable(), trusted)) is None:
            return False
        outcome, pause = self._attempt(job)
        if job.kind == "summary" and outcome.state != "queued":
            self._breaker.record(_SUMMARISER, succeeded=outcome.state == "done")
        self._queue.update(job, outcome, self._clock() + pause)
        return True

    def _poll(self, poll: dict[str, None]) -> None:
        worked = False
        try:
            worked = self.run_one()
        except Unavailable:
            pass  # Requests report a failing store.
        except Exception as error:
            # The job's lease expires, so it is tried again.
            _report.failure(error, "Idle jobs pause", logging.ERROR)
            self._backoff.fail()
        delay = _QUIET_SECONDS / 2 if self._must_yield() else _POLL_SECONDS
        self._worker.add(poll, 0 if worked else delay)

    def _must_yield(self) -> bool:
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
        except Preempted:
            return untried, 0
        except Unreachable as error:
            if not self._backoff.failing:
                log.warning("%s, so digests stand and its jobs wait", error)
            return untried._replace(result=job.result | {"error": str(error)}), self._backoff.fail()
        except Busy as error:
            if job.result.get("error") != str(error):
                log.warning("%s: the %s waits. %s", job.conversation, job.kind, error)
            return untried._replace(result=job.result | {"error": str(error)}), _BUSY_PAUSE
        except Rejected as error:
            self._backoff.succeed()
            return _ended(job, "rejected", error), 0
        except FoldlineError as error:
            if job.tries >= MAX_TRIES or isinstance(error, NotFound):
                return _ended(job, "failed", error), 0
            result = job.result | {"error": in_full(error)}
            return job._replace(state="queued", result=result), self._backoff.fail()
        except Exception as error:
            cause = _report.failure(error, "An idle job is given up", logging.ERROR)
            return job._replace(state="failed", result={"error": cause}), 0
        self._backoff.succeed()
        return job._replace(state="done", result=result), 0

    def _watcher(self, job: Job) -> Watch:
        renewed = self._clock()

        def watch() -> None:
            nonlocal renewed
            if self._worker.closed or self._must_yield():
                raise Preempted
            if (now := self._clock()) - renewed > LEASE_SECONDS / 3:
                renewed = now
                if not self._queue.update(job, job, now + LEASE_SECONDS):
                    raise Preempted

        return watch


def _ended(job: Job, state: str, error: FoldlineError) -> Job:
    verb = "is rejected" if state == "rejected" else "failed"
    log.warning(
        "%s: the %s of %s %s: %s", job.conversation, job.kind, span_handle(job.span), verb, error
    )
    return job._replace(state=state, result={"error": in_full(error)})
