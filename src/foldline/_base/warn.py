"""Log a warning only the first time that it applies."""

import logging

from cachetools import LRUCache

from foldline._base import forking

log = logging.getLogger("foldline")


class WarnOnce:
    def __init__(self) -> None:
        self._lock = forking.lock()
        # Keyed by hash, since a warning may quote a client's text of any length.
        self._warned: LRUCache[int, bool] = LRUCache(1000)

    def __call__(self, text: str, about: str = "") -> None:
        """`about` identifies a warning whose text varies."""
        key = hash(about or text)
        with self._lock:
            fresh = key not in self._warned
            self._warned[key] = True
        if fresh:
            log.warning("%.1000s", text)
