"""One LRU cache, with one byte budget, for all that the process derives from messages.

A client resends its whole history on every call, and a fold or a search reads the originals again.
With a cache for each kind of result, those with small entries would take hours to fill, and a
server's memory would creep for as long.
"""

from collections.abc import Callable, Hashable
from functools import wraps
from itertools import chain
from typing import Any, Generic, NamedTuple, TypeVar

from cachetools import LRUCache

from foldline._base import forking

K = TypeVar("K")
T = TypeVar("T")

BUDGET_BYTES = 272 * 2**20
# Images expire, so `Images` holds them itself, within this share of the budget.
IMAGE_BYTES = 64 * 2**20
# A restored history is replaced as it grows, so `Ancestors` holds those, within this share.
HISTORY_BYTES = 48 * 2**20
_ENTRY_BYTES = 600
_TERM_BYTES = 130


class Recent(Generic[K, T]):
    """A bounded map that threads may share. It drops what was used longest ago."""

    def __init__(self, most: int, weight: Callable[[T], int] | None = None) -> None:
        self._lock = forking.lock()
        self._items: LRUCache[K, T] = LRUCache(most, weight)

    def __setitem__(self, key: K, value: T) -> None:
        with self._lock:
            self._items[key] = value

    def get(self, key: K) -> T | None:
        with self._lock:
            return self._items.get(key)

    def keys(self) -> list[K]:
        with self._lock:
            return list(self._items)

    def clear(self) -> None:
        with self._lock:
            self._items.clear()


class _Entry(NamedTuple):
    value: Any
    size: int


class ResultCache:
    def __init__(self, max_bytes: int) -> None:
        self._lock = forking.lock()
        self._entries: LRUCache[tuple[bool, object, Hashable], _Entry] = LRUCache(
            max_bytes, getsizeof=lambda entry: entry.size
        )

    def get(
        self, key: Hashable, size: int | Callable[[T], int], make: Callable[..., T], *arguments: Any
    ) -> T:
        """The result of `make(*arguments)`, which `key` must identify.

        `size` estimates the bytes of the key and the result, or is a function of the result that
        does. It is 0 if they hold only hashes and counts, and no text.
        """
        slot = bool(size), make, key
        with self._lock:
            entry = self._entries.get(slot)
        if entry is None:
            made = make(*arguments)
            estimate = size(made) if callable(size) else size + _non_ascii_term_bytes(made)
            entry = _Entry(made, estimate + _ENTRY_BYTES)
            if entry.size <= self._entries.maxsize:
                with self._lock:
                    self._entries[slot] = entry
        value: T = entry.value
        return value

    def drop_text(self) -> None:
        """Evict every entry that holds text. Entries do not record whose conversation it is."""
        with self._lock:
            for slot in [slot for slot in self._entries if slot[0]]:
                del self._entries[slot]


def _non_ascii_term_bytes(result: Any) -> int:
    """Estimates assume English. Chinese has a term for each character, and takes far more room."""
    parts = result if isinstance(result, tuple) else (result,)
    terms = chain.from_iterable(part for part in parts if isinstance(part, frozenset))
    return _TERM_BYTES * sum(isinstance(term, str) and not term.isascii() for term in terms)


_shared = ResultCache(BUDGET_BYTES - IMAGE_BYTES - HISTORY_BYTES)
get, drop_text = _shared.get, _shared.drop_text


def by_text(bytes_per_character: int) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """Cache a function whose first argument is a text."""

    def decorate(make: Callable[..., T]) -> Callable[..., T]:
        @wraps(make)
        def cached(text: str, *rest: Hashable) -> T:
            return get((text, *rest), bytes_per_character * len(text), make, text, *rest)

        return cached

    return decorate
