"""Write a view as bytes. It extends its conversation's last view, so only the rest is written."""

import secrets
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from cachetools import LRUCache

from foldline._base import forking, jsonutil
from foldline._base.jsonutil import Json
from foldline._wire.request import Request

_CACHE_BYTES = 24 * 2**20
_VALUE_BYTES = 70
_STAND_IN = secrets.token_hex()


class _Item(NamedTuple):
    value: Any
    data: bytes
    # Roughly the memory that the two take.
    weight: int


def _weight(items: Sequence[_Item]) -> int:
    return sum(map(attrgetter("weight"), items))


_lock = forking.lock()
_last: LRUCache[str, list[_Item]] = LRUCache(_CACHE_BYTES, _weight)


def dumps(request: Request, view: Json, conversation: str) -> bytes:
    field = request.wire.history_field
    if not (request.parsed and conversation):
        return jsonutil.body(view)
    with _lock:
        last = _last.get(conversation, ())
    items = [
        old if old.value is value or _same(old.value, value) else _item(value)
        for value, old in zip(view[field], last, strict=False)
    ]
    items += map(_item, view[field][len(items) :])
    if _weight(items) < _CACHE_BYTES // 2:
        with _lock:
            _last[conversation] = items
    head, _, tail = jsonutil.body(view | {field: [_STAND_IN]}).partition(f'"{_STAND_IN}"'.encode())
    pieces = [b","] * (2 * len(items) - 1)
    pieces[::2] = map(attrgetter("data"), items)
    return b"".join([head, *pieces, tail])


def _item(value: Any) -> _Item:
    data = jsonutil.body(value)
    # One emoji makes each character of its string take four bytes.
    texts = len(data) * (1 if data.isascii() else 4)
    return _Item(value, data, len(data) + texts + _VALUE_BYTES * jsonutil.marks(data))


def _same(one: Any, other: Any) -> bool:
    """Whether they are surely written alike. `==` overlooks the order of keys, and 1 for true."""
    if isinstance(one, dict) and isinstance(other, dict):
        return [*one] == [*other] and all(map(_same, one.values(), other.values()))
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_same, one, other))
    return one is other or (isinstance(one, str) and one == other)
