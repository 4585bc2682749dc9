"""Which requests go through an exchange."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

from cachetools import LRUCache

from foldline import _fork
from foldline._engine import Core
from foldline._json import Json
from foldline._wire import WIRES
from foldline._wire.base import Wire
from foldline._wire.responses import Compaction

_ROUTED = (*WIRES.values(), Compaction())

_lock = _fork.lock()
# For a reply that the server keeps and that took hidden rounds: by the id that the client knows,
# the id of its last round, and our answers to the `recall` calls that are open there.
_sequels: WeakKeyDictionary[Core, LRUCache[str, tuple[str, Sequence[Json]]]] = WeakKeyDictionary()


def route(path: str) -> tuple[Wire, bool] | None:
    """The wire that a URL's path belongs to, and whether it asks only for a count of tokens."""
    for wire in _ROUTED:
        if wire.counting_path and path.endswith(wire.counting_path):
            return wire, True
        if wire.serves(path):
            return wire, False
    return None


def is_relayed(core: Core, wire: Wire, body: Json) -> bool:
    return wire.is_relayed(body) and redirected(core, wire, body) is None


def redirect(core: Core, known_as: str, last: str, answers: Sequence[Json]) -> None:
    with _lock:
        _sequels.setdefault(core, LRUCache(1000))[known_as] = last, answers


def redirected(core: Core, wire: Wire, body: Json) -> Json | None:
    """A request that follows such a reply, as the server needs it. Otherwise None."""
    with _lock:
        sequel = _sequels[core].get(wire.continues(body)) if core in _sequels else None
    return wire.continued(body, *sequel) if sequel else None
