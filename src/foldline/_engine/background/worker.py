"""A keyed queue with a thread that runs only while the queue has items."""

import contextvars
import logging
import threading
import time
from collections.abc import Callable, Mapping
from itertools import islice
from typing import Generic, TypeVar

from foldline._base import forking
from foldline._engine import report as _report

K = TypeVar("K")
V = TypeVar("V")


class Worker(Generic[K, V]):
    """Passes the items to `handle`, oldest first, at most `batch` at a time.

    A forked child starts with an empty queue.
    """

    def __init__(self, name: str, handle: Callable[[dict[K, V]], None], batch: int = 1) -> None:
        self._name, self._handle, self._batch = name, handle, batch
        self._context = contextvars.copy_context()  # So that log lines name their tenant.
        self._changed = threading.Condition(forking.lock())
        self._due, self.closed = 0.0, False
        self._reset()
        forking.in_child(self, Worker._reset)

    def _reset(self) -> None:
        self._waiting: dict[K, V] = {}
        self._active: dict[K, V] = {}
        self._thread: threading.Thread | None = None

    def __len__(self) -> int:
        with self._changed:
            return len(self._active) + len(self._waiting)

    def pending(self) -> dict[K, V]:
        """The items that are waiting or being handled."""
        with self._changed:
            return self._active | self._waiting

    def add(self, items: Mapping[K, V], delay: float = 0) -> None:
        """An item replaces a waiting one with its key. The queue runs after the shortest delay."""
        with self._changed:
            if self.closed or not items:
                return
            due = time.monotonic() + delay
            self._due = min(self._due, due) if self._waiting else due
            self._waiting.update(items)
            self._changed.notify_all()
            if not self._thread:
                run, name = self._context.copy().run, f"foldline-{self._name}"
                thread = threading.Thread(target=run, args=(self._run,), name=name, daemon=True)
                thread.start()
                self._thread = thread

    def wait(self, seconds: float | None = None) -> None:
        """Block until the items that are pending now are done."""
        keys = set(self.pending())
        with self._changed:
            self._changed.wait_for(lambda: keys.isdisjoint(self._active | self._waiting), seconds)

    def clear(self) -> None:
        with self._changed:
            self._waiting.clear()
            self._changed.notify_all()

    def close(self) -> None:
        """Drop the waiting items, and accept no more."""
        self.closed = True
        self.clear()

    def _run(self) -> None:
        while items := self._next():
            try:
                self._handle(items)
            except Exception as error:
                _report.failure(error, "A later request queues this work again", logging.WARNING)

    def _next(self) -> dict[K, V]:
        with self._changed:
            self._active = {}
            self._changed.notify_all()
            while self._waiting and (delay := self._due - time.monotonic()) > 0:
                self._changed.wait(delay)
            keys = list(islice(self._waiting, self._batch))
            self._active = {key: self._waiting.pop(key) for key in keys}
            if not keys:
                self._thread = None
            return self._active
