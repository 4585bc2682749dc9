"""Stored histories, kept parsed: a client that trims needs its whole history at every call."""

from cachetools import LRUCache

from foldline._base import forking, jsonutil
from foldline._base.history import History
from foldline._fold.lineage import align
from foldline._store.links import LinkReader
from foldline._wire.base import Wire
from foldline._wire.request import MAX_MESSAGES, read_items

_BUDGET_BYTES = 48 * 2**20
_MESSAGE_BYTES = 600
# How far back to look for a history that is held already.
_STEP = 12


class Ancestors:
    def __init__(self) -> None:
        self._lock = forking.lock()
        # By last point. Only a point that the store still holds is ever asked for.
        self._held: LRUCache[str, History] = LRUCache(_BUDGET_BYTES, _weight)

    def clear(self) -> None:
        with self._lock:
            self._held.clear()

    def up_to(self, reader: LinkReader, wire: Wire, user: str, point: str) -> History | None:
        """None if the history is in another format, or is too long to go on with."""
        with self._lock:
            if (held := self._held.get(point)) is not None:
                return held
        rows = reader.ancestors(point, _STEP)
        with self._lock:
            at = next((i for i in reversed(range(len(rows))) if rows[i][0] in self._held), None)
            start = History([], [], [], [], user) if at is None else self._held.pop(rows[at][0])
        if at is not None:
            rows = rows[at + 1 :]
        elif len(rows) == _STEP:
            rows = reader.ancestors(point, MAX_MESSAGES)
        history = align.appended(start, read_items(wire, [jsonutil.loads(b) for _, b in rows]))
        if history.points[-1:] != [point]:
            return None
        if _weight(history) <= _BUDGET_BYTES:
            with self._lock:
                self._held[point] = history
        return history


def _weight(history: History) -> int:
    return sum(size.bytes for size in history.sizes) + _MESSAGE_BYTES * len(history)
