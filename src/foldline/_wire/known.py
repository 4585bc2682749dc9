"""The histories read lately. A client resends all that it sent before; only the rest is read."""

import sys
from bisect import bisect_left
from collections.abc import Callable, Hashable, Sequence
from dataclasses import fields, replace
from itertools import accumulate
from operator import attrgetter
from typing import Any, NamedTuple

from cachetools import LRUCache

from foldline._base import forking, jsonutil
from foldline._base.history import History, Message, Size, chain
from foldline._wire.base import Wire

# An item as a message, with its key and its size.
Reader = Callable[[Any], tuple[Message, str, Size]]

_CACHE_BYTES = 96 * 2**20
MOST_BYTES = _CACHE_BYTES // 6
_HASHES_BYTES = 200
# A history is found again by this many of its first items, and a shorter one is quick to read.
OPENING = 4
_PARTING_BYTES = (256, 2048, 16384)
_read_fields = attrgetter(*(field.name for field in fields(Message) if field.name != "raw"))


class Known(NamedTuple):
    # The bytes of its items, and where each of them ends there.
    packed: bytes = b""
    ends: Sequence[int] = ()
    history: History = History((), (), (), ())
    # The memory that each of its messages takes.
    weights: Sequence[int] = ()

    def shared_with(self, data: bytes, start: int = 0) -> int:
        """How many of its items `data` repeats from `start` on."""
        own = memoryview(self.packed)
        if data.startswith(own, start):
            return len(self.ends)
        return bisect_left(self.ends, True, key=lambda end: not data.startswith(own[:end], start))

    def grown(self, shared: int, packed: bytes, ends: Sequence[int], history: History) -> "Known":
        """A history that starts with the first `shared` items of this one."""
        weights = [*self.weights[:shared], *map(_memory, history.messages[shared:])]
        return Known(packed, ends, history, weights)


def _memory(message: Message) -> int:
    """Its bytes are no measure: parsed, the three of "{}," take seventy."""
    size, counted, values = _HASHES_BYTES, set(), [message.raw, *_read_fields(message)]
    while values:
        value = values.pop()
        if isinstance(value, dict):
            values += (*value, *value.values())
        elif isinstance(value, list | tuple):
            values += value
        elif id(value) in counted:
            continue
        else:
            counted.add(id(value))
        size += sys.getsizeof(value)
    return size


def _weight(known: Known) -> int:
    return len(known.packed) + sum(known.weights)


_lock = forking.lock()
_known: LRUCache[Hashable, Known] = LRUCache(_CACHE_BYTES, _weight)


def find(name: Hashable, data: bytes, start: int = 0) -> tuple[Hashable, Known, int]:
    """The name to keep a history under, the nearest known one, and how many items they share.

    One that parts early from its namesake is another conversation, as behind the same examples.
    Its name also takes in the bytes at which they part, so that neither displaces the other.
    """
    nearest, most = Known(), 0
    for width in (*_PARTING_BYTES, 0):
        with _lock:
            known = _known.get(name) or Known()
        if (shared := known.shared_with(data, start)) >= most:
            nearest, most = known, shared
        if not (width and 0 < 2 * shared < len(known.ends)):
            break
        at = start + known.ends[shared - 1]
        name = name, hash(data[at : at + width])
    return name, nearest, most


def keep(name: Hashable, known: Known) -> None:
    if _weight(known) < 2 * MOST_BYTES:
        with _lock:
            _known[name] = known


def extended(history: History, items: Sequence[Any], reader: Reader) -> History:
    messages, keys, sizes = zip(*map(reader, items), strict=True) if items else ((), (), ())
    return History(
        [*history.messages, *messages],
        [*history.keys, *keys],
        [*history.sizes, *sizes],
        [*history.points, *chain(keys, history.points[-1] if history.points else "")],
    )


def read(wire: Wire, items: Sequence[Any], reader: Reader) -> History:
    """The items are the caller's, who may change them later, so none of them is kept."""
    if len(items) <= OPENING:
        return extended(Known().history, items, reader)
    packed = jsonutil.packed(items)
    name, known, shared = find((wire.name, jsonutil.fingerprint(items[:OPENING])), packed)
    start = known.history.first(shared)
    again = [Message(raw, *_read_fields(m)) for raw, m in zip(items, start.messages, strict=False)]
    history = extended(replace(start, messages=again), items[shared:], reader)
    if shared < len(items):
        lengths = (len(jsonutil.packed([raw])) for raw in items[shared:])
        _, *ends = accumulate(lengths, initial=known.ends[shared - 1] if shared else 0)
        bare = [*start.messages, *(replace(m, raw=None) for m in history.messages[shared:])]
        ends = [*known.ends[:shared], *ends]
        keep(name, known.grown(shared, packed, ends, replace(history, messages=bare)))
    return history
