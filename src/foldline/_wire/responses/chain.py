"""OpenAI Responses: a request that sends only what follows `previous_response_id`."""

from collections.abc import Collection, Sequence
from typing import Any

from foldline._base.jsonutil import Json, as_text
from foldline._wire.responses.items import kind_of, listed, read, without_id

_FIELD = "previous_response_id"


def previous_id(body: Json) -> str:
    """The reply that a request follows. A malformed request is left for the server to refuse."""
    is_sound = isinstance(body.get("input", []), str | list | None) and not body.get("conversation")
    return as_text(body.get(_FIELD)) if is_sound else ""


def whole(body: Json, earlier: Sequence[Any]) -> Json:
    """The request with its history in full. Only items are inherited, not instructions or tools."""
    fields = {name: value for name, value in body.items() if name != _FIELD}
    return fields | {"input": [*earlier, *listed(body)]}


def continued(body: Json, id: str, items: list[Any], asked: Json) -> Json:
    """`body` as `items` after the reply `id`. If `asked` has just those, its spelling is kept."""
    fields = {name: value for name, value in body.items() if name != "input"} | {_FIELD: id}
    if items != listed(asked):
        return fields | {"input": items}
    return fields | ({"input": asked["input"]} if "input" in asked else {})


def replayable(output: Sequence[Json], hidden: Collection[str] = ()) -> list[Json]:
    """One round's items without the calls of `hidden` tools, in a form that is valid as input.

    Reasoning needs the item that followed it, which a hidden call or an output limit takes away.
    """
    kept: list[Json] = []
    thoughts: list[Json] = []
    orphaned = False
    for item in output:
        if kind_of(item) == "reasoning":
            thoughts.append(item)
        elif any(call.name in hidden for call in read(item).calls):
            thoughts, orphaned = [], orphaned or bool(thoughts)
        else:
            orphaned = orphaned and not thoughts
            kept += [*thoughts, without_id(item) if orphaned else item]
            thoughts = []
    return kept
