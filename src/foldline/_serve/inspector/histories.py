"""Stored histories, read back. The last few are kept, since a reader steps from call to call."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

from cachetools import TTLCache

from foldline._base import forking
from foldline._base.history import History
from foldline._store import Store
from foldline._store.names import is_stored
from foldline._wire import WIRES
from foldline._wire.base import Wire
from foldline._wire.request import read_items


class Stored(NamedTuple):
    wire: Wire
    history: History
    times: list[float]


_lock = forking.lock()
_kept: WeakKeyDictionary[Store, TTLCache[str, Stored]] = WeakKeyDictionary()


def up_to(store: Store, point: str, length: int) -> Stored:
    """The history of `length` messages that ends at a point."""
    with store.db.reading() as db:
        held = is_stored(db, point)
    with _lock:
        kept = _kept.setdefault(store, TTLCache(3, ttl=300))
        # What has been forgotten must not be served from memory.
        candidates = list(kept.values()) if held else []
    for wire, whole, times in candidates:
        if length <= len(whole) and whole.points[length - 1] == point:
            n = length
            return Stored(wire, whole.first(n), times[:n])
    name, items, times = store.originals(point)
    history = read_items(WIRES[name], items).of_user(store.end_user(point))
    found = Stored(WIRES[name], history, times)
    with _lock:
        kept[point] = found
    return found
