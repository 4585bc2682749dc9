"""Stubs for the results of an idempotent tool's repeated calls."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, NamedTuple

from foldline._base import jsonutil
from foldline._base.history import Call, History, Size
from foldline._base.plan import Edit, Plan
from foldline._fold.lineage.evidence import last_reply
from foldline._store import outputs
from foldline._wire.request import Request
from foldline.toolkit._reading import UNCHANGED
from foldline.toolkit._tools import arguments_of

ERROR = "Error: "
NOT_RUN = "[Not run, or stopped before it finished.]"
SAME = "[The same result as for the same call above; the whole is {}]"
_REPLACED = "[Replaced by a newer result of the same call; the whole is {}]"
_STUBS = (UNCHANGED, SAME.partition(";")[0], _REPLACED.partition(";")[0])
_STORED = re.compile(rf"; the whole is ({outputs.HANDLE.pattern})\]$", re.MULTILINE)


class _PastResult(NamedTuple):
    call: Call
    asked: int
    message: int
    place: int
    text: str


def in_view(call: Call, text: str, history: History, plan: Plan) -> bool:
    """Whether the model can see this very text as the last real result of the same call."""
    key = _key(call)
    same = list(_answered(history, plan.shown(history), [call.name]))
    if last := next((each for each in reversed(same) if _key(each.call) == key), None):
        edit = plan.edits.get(last.message)
        return last.text == text and not (edit and last.place in edit.texts)
    return False


def newest_only(
    request: Request, names: Collection[str], store: Callable[[str, str], str]
) -> list[Any]:
    """The history's items, with a handle for each result that a later one has outdated."""
    history, seen = request.as_sent.history, set()
    points = history.points
    if request.unlinked:
        # The client's own points are not stored, so outputs belong to its previous request.
        points = [request.history.points[max(last_reply(request.history) - 1, 0)]] * len(history)
    items = [message.raw for message in history.messages]
    for old in reversed(list(_answered(history, range(len(history)), names))):
        if (key := _key(old.call)) in seen and len(old.text) > 2 * len(_REPLACED):
            stored = _STORED.findall(old.text)
            handle = stored[-1] if stored else store(old.text, points[old.asked])
            edit = Edit(Size(), {old.place: _REPLACED.format(handle)})
            items[old.message] = request.wire.edit(items[old.message], edit)
        seen.add(key)
    return items


def _answered(
    history: History, indexes: Iterable[int], names: Collection[str]
) -> Iterator[_PastResult]:
    calls: dict[str, tuple[Call, int]] = {}
    for i in indexes:
        calls |= {call.id: (call, i) for call in history.messages[i].calls}
        for place, result in enumerate(history.messages[i].results):
            found = calls.get(result.call_id)
            real = not result.failed and not result.text.startswith((ERROR, NOT_RUN, *_STUBS))
            if found and found[0].name in names and real:
                yield _PastResult(*found, i, place, result.text)


def _key(call: Call) -> tuple[str, str]:
    return call.name, jsonutil.content_hash(arguments_of(call.arguments))
