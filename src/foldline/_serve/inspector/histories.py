"""Load stored histories. The last few are cached, since a reader steps from call to call."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

from cachetools import TTLCache

from foldline._base import forking
from foldline._base.history import History
from foldline._store import Store
from foldline._wire import WIRES
from foldline._wire.base import Wire
from foldline._wire.request import read_items


class StoredHistory(NamedTuple):
    wire: Wire
    history: History
    times: list[float]


_lock = forking.lock()
_kept: WeakKeyDictionary[Store, TTLCache[str, StoredHistory]] = WeakKeyDictionary()


def up_to(store: Store, point: str, length: int) -> StoredHistory:
    """The history of `length` messages that ends at a point."""
    held = store.holds(point)
    with _lock:
        kept = _kept.setdefault(store, TTLCache(3, ttl=300))
        # A forgotten conversation must not be served from the cache.
        candidates = list(kept.values()) if held else []
    for wire, whole, times in candidates:
        if length <= len(whole) and whole.points[length - 1] == point:
            return StoredHistory(wire, whole.first(length), times[:length])
    name, items, times = store.originals(point)
    history = read_items(WIRES[name], items).of_user(store.end_user(point))
    found = StoredHistory(WIRES[name], history, times)
    with _lock:
        kept[point] = found
    return found
