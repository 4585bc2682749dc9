"""What was read from texts lately. A fold works from the originals, and has seen most of them.

All kinds share one budget in bytes. With a cache each, those of small results would take hours to
fill, and a server's memory would creep for as long.
"""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from functools import wraps
from itertools import chain
from typing import Any, TypeVar

from foldline._base import forking

T = TypeVar("T")

# Room for what a fold reads of a million tokens of English. Past that, it reads all of them anew.
_BYTES = 96 << 20
_ENTRY_BYTES = 600
_TERM_BYTES = 130


class Memo:
    """A fold asks thousands of times, and a hit in cachetools' LRU takes five times as long."""

    def __init__(self, most_bytes: int) -> None:
        self._free = self._most = most_bytes
        self._lock = forking.lock()
        self._kept: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()

    def get(self, key: Hashable, size: int, make: Callable[..., T], *arguments: Any) -> T:
        """`size` is about how many bytes the result and its key take, if the text is English."""
        key = make, key
        with self._lock:
            if entry := self._kept.get(key):
                self._kept.move_to_end(key)
        if not entry:
            made = make(*arguments)
            entry = made, size + _ENTRY_BYTES + _wide_terms(made)
            self._keep(key, entry)
        value: T = entry[0]
        return value

    def _keep(self, key: Hashable, entry: tuple[Any, int]) -> None:
        with self._lock:
            if entry[1] <= self._most and self._kept.setdefault(key, entry) is entry:
                self._free -= entry[1]
            while self._free < 0:
                _, (_, size) = self._kept.popitem(last=False)
                self._free += size


def _wide_terms(result: Any) -> int:
    """Chinese has a term for each character, which takes many times the room of its text."""
    parts = result if isinstance(result, tuple) else (result,)
    terms = chain.from_iterable(part for part in parts if isinstance(part, frozenset))
    return _TERM_BYTES * sum(isinstance(term, str) and not term.isascii() for term in terms)


get = Memo(_BYTES).get


def by_text(bytes_a_character: int) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """For a function whose first argument is the text."""

    def decorate(make: Callable[..., T]) -> Callable[..., T]:
        @wraps(make)
        def kept(text: str, *rest: Hashable) -> T:
            return get((text, *rest), bytes_a_character * len(text), make, text, *rest)

        return kept

    return decorate
