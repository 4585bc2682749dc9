"""Stored histories, kept parsed: a client that trims needs its whole history at every call."""

from cachetools import LRUCache

from foldline._base import forking, jsonutil
from foldline._base.cache import HISTORY_BYTES
from foldline._base.history import History
from foldline._fold.lineage import align
from foldline._store.links import LinkReader
from foldline._wire.base import Wire
from foldline._wire.request import MAX_MESSAGES, read_items

_MESSAGE_BYTES = 600
# How far back to look for a history that is held already.
_STEP = 12


def _weight(history: History) -> int:
    return sum(size.bytes for size in history.sizes) + _MESSAGE_BYTES * len(history)


# One for the process, so that memory does not grow with the number of tenants. The key is a
# store's token and a last point. Only a point that the store still holds is ever asked for.
_held: LRUCache[tuple[object, str], History] = LRUCache(HISTORY_BYTES, _weight)
_lock = forking.lock()


class Ancestors:
    def __init__(self) -> None:
        self._token = object()

    def clear(self) -> None:
        with _lock:
            for key in [key for key in _held if key[0] is self._token]:
                del _held[key]

    def up_to(self, reader: LinkReader, wire: Wire, user: str, point: str) -> History | None:
        """None if the history is in another format, or is too long to go on with."""
        with _lock:
            if (held := _held.get((self._token, point))) is not None:
                return held
        rows = reader.ancestors(point, _STEP)
        keys = [(self._token, each) for each, _ in rows]
        with _lock:
            at = next((i for i in reversed(range(len(rows))) if keys[i] in _held), None)
            start = History([], [], [], [], user) if at is None else _held.pop(keys[at])
        if at is not None:
            rows = rows[at + 1 :]
        elif len(rows) == _STEP:
            rows = reader.ancestors(point, MAX_MESSAGES)
        history = align.appended(start, read_items(wire, [jsonutil.loads(b) for _, b in rows]))
        if history.points[-1:] != [point]:
            return None
        if _weight(history) <= HISTORY_BYTES:
            with _lock:
                _held[self._token, point] = history
        return history
