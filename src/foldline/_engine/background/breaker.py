"""A circuit breaker: stop asking a model whose notes keep failing."""

import logging
from collections.abc import Callable

from cachetools import LRUCache

from foldline._base import forking

log = logging.getLogger("foldline")

_MOST_FAILURES = 3
# A proxy runs for months, and the cause may pass, so there is one more try after this long.
_PAUSE_SECONDS = 6 * 3600


class Breaker:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock, self._lock = clock, forking.lock()
        # By model: its failures in a row, and when the last one was.
        self._failures: LRUCache[str, tuple[int, float]] = LRUCache(256)

    def allows(self, model: str) -> bool:
        with self._lock:
            count, last = self._failures.get(model, (0, 0.0))
        return count < _MOST_FAILURES or self._clock() > last + _PAUSE_SECONDS

    def record(self, model: str, *, succeeded: bool) -> None:
        with self._lock:
            count = 0 if succeeded else self._failures.get(model, (0, 0.0))[0] + 1
            self._failures[model] = count, self._clock()
        if count == _MOST_FAILURES:
            log.warning(
                "notes by %r failed %d times in a row, so it is not asked for %d hours, and briefs "
                'are made by code alone. Set `summarizer` to another model, or to "off"',
                model,
                count,
                _PAUSE_SECONDS // 3600,
            )
