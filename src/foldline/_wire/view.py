"""Write the view that a plan describes, out of the request's own objects."""

from collections.abc import Sequence
from typing import Any

from foldline._base import jsonutil
from foldline._base.history import rounds
from foldline._base.jsonutil import Json
from foldline._base.plan import Edit, Plan
from foldline._wire.base import Wire
from foldline._wire.messages.markers import unmarked
from foldline._wire.request import Request


def write_view(request: Request, plan: Plan, pending: Sequence[Json] = ()) -> Json:
    """`pending` are the `recall` rounds of the reply that is being made."""
    wire, messages, fold = request.wire, request.history.messages, plan.fold
    lineage = request.lineage

    def sent(indexes: Sequence[int]) -> list[Any]:
        edits, restored = plan.edits, lineage.restored
        raws = (
            (i, _copied(messages[i].raw) if i in restored else messages[i].raw)
            for i in indexes
            if i not in lineage.withheld
        )
        items = [_edited(wire, raw, edits[i]) if i in edits else raw for i, raw in raws]
        return [item for item in items if item is not _DROPPED]

    items, start = list(request.system), plan.line
    if fold:
        live = fold.request
        if not live and start < len(messages) and _can_hold_brief(request, start):
            live, start = (start,), start + 1
        items += sent(range(min(lineage.lead, plan.line)))
        items += wire.opening(fold, sent(live), sent(fold.carried), sent(fold.attached))
    if (asides := list(lineage.asides)) or any(edit.hidden for edit in plan.edits.values()):
        for span in rounds(messages, start):
            while asides and asides[0].before <= span.start:
                items.append(asides.pop(0).raw)
            reply = [i for i in span if messages[i].role == "assistant"]
            edit = plan.edits.get(reply[-1]) if reply else None
            if edit and edit.hidden:
                items += _restored(wire, edit, sent(range(reply[-1] + 1, span.stop)))
            else:
                items += sent(span)
        items += [aside.raw for aside in asides]
    else:
        items += sent(range(start, len(messages)))
    changed = bool(fold or plan.edits or pending or lineage.restored)
    return wire.write(request.body, [*items, *pending], fold, changed)


_DROPPED = object()


def _copied(raw: Any) -> Any:
    """A stored message has the cache markers of its first sending, and other requests share it."""
    return unmarked(jsonutil.loads(jsonutil.dumps(raw)))


def _can_hold_brief(request: Request, index: int) -> bool:
    message = request.history.messages[index]
    return message.role == "user" and isinstance(message.raw, dict) and "content" in message.raw


def _edited(wire: Wire, raw: Any, edit: Edit) -> Any:
    if edit.texts or edit.detached or edit.note or edit.images:
        raw = wire.edit(raw, edit)
    return (wire.unsign(raw) or _DROPPED) if edit.unsigned else raw


def _restored(wire: Wire, edit: Edit, results: list[Any]) -> list[Any]:
    assert edit.hidden
    items = edit.hidden.items
    if edit.hidden.answers:
        results = wire.join_answers(items[-1], edit.hidden.answers, results)
    if edit.unsigned:
        items = [item for item in map(wire.unsign, items) if item]
    return [*items, *results]
