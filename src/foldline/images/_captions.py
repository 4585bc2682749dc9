"""Captions that a vision model gave, each asked for once."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Annotated

from cachetools import LRUCache, TTLCache
from pydantic import Field

from .._base import forking
from .._base.checks import PositiveInt, checked

log = logging.getLogger("foldline")

_AT_ONCE = 3
_FAILURE_SECONDS = 60


class Captions:
    """The `size` captions last used, by key. `Picture.id` is a good one."""

    @checked
    def __init__(
        self, size: PositiveInt = 512, max_length: Annotated[int, Field(ge=2)] = 300
    ) -> None:
        self._max_length = max_length
        self._lock = forking.lock()
        self._known: LRUCache[str, str] = LRUCache(size)
        self._failed: TTLCache[str, bool] = TTLCache(size, _FAILURE_SECONDS)
        self._asking: dict[str, asyncio.Task[str | None]] = {}

    def get(self, key: str) -> str | None:
        with self._lock:
            return self._known.get(key)

    def put(self, key: str, text: str) -> str:
        """Keep a caption as one line of at most `max_length` characters, and return that."""
        line = " ".join(text.encode(errors="replace").decode().replace("\0", " ").split())
        if len(line) > self._max_length:
            line = line[: self._max_length - 1] + "…"
        if line:
            with self._lock:
                self._known[key] = line
        return line

    async def describe(
        self, key: str, make: Callable[[], Awaitable[str | None]], timeout: float = 60
    ) -> str | None:
        """The caption, from `make` if it is not known. None if that fails, or failed just now."""
        if (known := self.get(key)) or key in self._failed:
            return known
        if not self._asking:  # A semaphore is tied to one event loop, and this may be another.
            self._slots = asyncio.Semaphore(_AT_ONCE)
        if key not in self._asking:
            self._asking[key] = asyncio.create_task(self._ask(key, make, timeout))
        # Shielded, so that cancelling one waiter does not cancel the shared task.
        return await asyncio.shield(self._asking[key])

    async def _ask(
        self, key: str, make: Callable[[], Awaitable[str | None]], timeout: float
    ) -> str | None:
        try:
            async with self._slots:
                said = await asyncio.wait_for(make(), timeout)
                if caption := self.put(key, said or ""):
                    return caption
        except Exception as error:
            log.warning("an image got no caption (%s)", type(error).__name__)
        finally:
            del self._asking[key]
        self._failed[key] = True
        return None
