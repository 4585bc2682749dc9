"""Parse a request's bytes, but for the items that an earlier request spelt in the same bytes."""

import hashlib
import json
import re
import secrets
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from foldline._base import jsonutil
from foldline._base.errors import FoldlineError
from foldline._wire import known
from foldline._wire.base import Wire
from foldline._wire.request import MAX_MESSAGES, ReadItems, extended, is_system

_MOST_SYSTEM_ITEMS = 32
_STAND_IN = secrets.token_hex()
_SPACE = rb"[ \t\r\n]*"
_NEXT = re.compile(rb"%b(?:,%b|(]))" % (_SPACE, _SPACE))
# Most openings fit in this, and so does what most requests add. More is decoded if need be.
_NEAR_BYTES = 2**14
_skip = json.JSONDecoder().raw_decode


def loads(wire: Wire, data: bytes) -> Any:
    """As `jsonutil.loads`. Requests share the items of the result, so nothing may change those."""
    # The plain parser has the last word on whatever is short, unusual or wrong.
    with suppress(ValueError, RecursionError, FoldlineError):
        if len(data) < known.MOST_BYTES and (body := _spliced(wire, data)):
            return body
    return jsonutil.loads(data)


def _spliced(wire: Wire, data: bytes) -> jsonutil.Json | None:
    space = (_SPACE,) * 3
    field = re.search(rb'"%b"%b:%b\[%b' % (wire.history_field.encode(), *space), data)
    if not field:
        return None
    spans = _items(data, field.end())
    system, opening = _start(wire, data, spans)
    if len(opening) < known.OPENING:
        return None
    start = opening[0].start
    digest = hashlib.sha256(data[start : opening[-1].stop]).digest()

    name, before, shared = known.find((wire.name, "sent", digest), data, start)
    if shared:
        spans = _items(data, _after(data, start + before.ends[shared - 1]))
    new = list(islice(spans if shared else chain(opening, spans), MAX_MESSAGES))
    ends = [*before.ends[:shared], *(span.stop - start for span in new)]
    if len(system) + len(ends) >= MAX_MESSAGES:
        return None

    # The name may have been found anywhere. Where the stand-in turns up shows whose list it was.
    stop = start + ends[-1]
    body = jsonutil.loads(b'%b"%b"%b' % (data[: field.end()], _STAND_IN.encode(), data[stop:]))
    if jsonutil.as_dict(body).get(wire.history_field) != [_STAND_IN] or wire.is_relayed(body):
        return None

    items = [jsonutil.loads(data[span]) for span in new]
    history = extended(before.history.first(shared), wire, items)

    def keep() -> None:
        known.keep(name, before.grown(shared, data[start:stop], ends, history))

    return {**body, wire.history_field: ReadItems(system, history, keep if new else None)}


def _start(wire: Wire, data: bytes, spans: Iterator[slice]) -> tuple[list[Any], list[slice]]:
    """The leading system items, which may change from call to call, and the history's opening."""
    system: list[Any] = []
    for span in islice(spans, _MOST_SYSTEM_ITEMS):
        if not is_system(wire, item := jsonutil.loads(data[span])):
            return system, [span, *islice(spans, known.OPENING - 1)]
        system.append(item)
    return system, []


def _items(data: bytes, at: int | None) -> Iterator[slice]:
    """Where each item of a list lies, from the one that starts `at`."""
    if (start := at) is None:
        return
    for end in (start + _NEAR_BYTES, len(data)):
        # One character for each byte, so that the offsets are those of `data`.
        text = data[start:end].decode("latin-1")
        try:
            while at is not None:
                stop = start + _skip(text, at - start)[1]
                following = _after(data, stop)
                yield slice(at, stop)
                at = following
            return
        except ValueError:
            if end >= len(data):
                raise


def _after(data: bytes, stop: int) -> int | None:
    """Where the next item starts, if there is one."""
    if not (found := _NEXT.match(data, stop)):
        raise ValueError("An item is followed by neither a comma nor a bracket.")
    return None if found[1] else found.end()
