"""Anthropic's `cache_control` markers, placed afresh on a view that differs from the history.

The prompt cache has entries only where a marker was, and looks back 20 blocks from a marker.
Markers are never stored: each view takes them, and their lifetime, from its own request.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

from foldline._base.jsonutil import Json, as_dict, as_text
from foldline._base.markup import FOR_THIS_TURN
from foldline._base.plan import Fold
from foldline._wire import content

_KEY = "cache_control"
_MAX_MARKERS = 4
_LOOK_BACK = 20
_UNMARKABLE = ("thinking", "redacted_thinking")
_FIXED = ("tools", "system")


class _PromptBlock(NamedTuple):
    # The field that holds it, or the index of its message.
    holder: str | int
    position: int
    value: Any
    marker: Json


def asks_for_an_hour(body: Json) -> bool:
    """Whether the last marker, which covers the history, has a lifetime of one hour."""
    return _is_long(_last_marker(body))


def unmarked(block: Any) -> Any:
    if not isinstance(block, dict):
        return block
    block = {key: value for key, value in block.items() if key != _KEY}
    if isinstance(block.get("content"), list):
        block["content"] = [unmarked(inner) for inner in block["content"]]
    if isinstance(block.get("source"), dict):
        block["source"] = unmarked(block["source"])
    return block


def place(request: Json, view: Json, fold: Fold | None) -> Json:
    if not (following := _last_marker(request)):
        return view
    blocks, automatic = list(_backwards(view))[::-1], bool(as_dict(request.get(_KEY)))
    places = _places(request, blocks, view["messages"], fold, automatic)

    # A new marker takes the lifetime of the next, and no short one may come before a long one.
    chosen: dict[int, Json] = {}
    for at in sorted(places[: _MAX_MARKERS - automatic], reverse=True):
        own = blocks[at].marker
        if not own or (_is_long(following) and not _is_long(own)):
            own = {key: following[key] for key in ("type", "ttl") if key in following}
        chosen[at] = following = own

    view = view | {"messages": list(view["messages"])}
    for at, block in enumerate(blocks):
        if block.marker or at in chosen:
            _put(view, block, unmarked(block.value) | ({_KEY: chosen[at]} if at in chosen else {}))
    return view


def _places(
    request: Json, blocks: list[_PromptBlock], messages: list[Any], fold: Fold | None, auto: bool
) -> list[int]:
    """The indexes of the blocks to mark, the most useful first."""
    free = [at for at, block in enumerate(blocks) if _in_history(block)]
    kept = [at for at in reversed(free) if blocks[at].marker]
    fixed = [at for at, b in enumerate(blocks) if b.marker and b.holder in _FIXED][::-1]

    def behind(parts: int) -> list[int]:
        text = fold.brief[parts - 1] if fold and parts else None
        found = (at for at in free if blocks[at].value.get("text") == text)
        return list(islice(found, 1)) if text else []

    # The last one stays as far from the end as the client put it, whatever was added or folded.
    theirs = enumerate(filter(_in_history, _backwards(request)))
    back = next((count for count, block in theirs if block.marker), None)
    last = []
    if back is not None and free:
        at = free[max(len(free) - 1 - back, 0)]
        last = [max([at, *behind(len(fold.brief) if fold else 0)])]

    # The request before this one ended where the last reply starts, and left its entry there.
    indexes = reversed(range(len(messages)))
    reply = next((i for i in indexes if as_dict(messages[i]).get("role") == "assistant"), 0)
    earlier = islice((at for at in reversed(free) if int(blocks[at].holder) < reply), 1)
    end = len(blocks) - 1 if auto else max(last, default=0)
    bridge = [at for at in earlier if end - at >= _LOOK_BACK]

    # A chat's passages leave at the next turn, which can read only an entry that ends before them.
    if len(free) > 1 and as_text(blocks[free[-1]].value.get("text")).startswith(FOR_THIS_TURN):
        last = [min(at, free[-2]) for at in (free[-1:] if auto else last)]

    stable = behind(fold.stable if fold else 0)
    return list(dict.fromkeys([*last, *fixed[:1], *bridge, *stable, *fixed, *kept]))


def _last_marker(body: Json) -> Json:
    """The top-level marker, which the server puts on the last block, or else the last one set."""
    return as_dict(body.get(_KEY)) or next((b.marker for b in _backwards(body) if b.marker), {})


def _backwards(body: Json) -> Iterator[_PromptBlock]:
    """The prompt's blocks in reverse, so that a search seldom walks the whole history."""
    messages = body["messages"] if isinstance(body.get("messages"), list) else []
    holders: Iterable[str | int] = chain(reversed(range(len(messages))), reversed(_FIXED))
    for holder in holders:
        held = body.get(holder) if isinstance(holder, str) else _content(messages[holder])
        parts = content.parts(held)
        for position in reversed(range(len(parts))):
            yield _PromptBlock(holder, position, parts[position], _marker(parts[position]))


def _content(holder: Any) -> Any:
    return holder.get("content") if isinstance(holder, dict) else None


def _marker(block: Any) -> Json:
    """A block's own marker, or else the last one nested in it."""
    if not isinstance(block, dict):
        return {}
    if isinstance(own := block.get(_KEY), dict) and own:
        return own
    inside = block.get("content") or _content(block.get("source"))
    if not isinstance(inside, list):
        return {}
    return next(filter(None, map(_marker, reversed(inside))), {})


def _in_history(block: _PromptBlock) -> bool:
    """Whether it is a message's block, of a kind that may be marked."""
    if block.holder in _FIXED or not isinstance(block.value, dict):
        return False
    kind = block.value.get("type")
    blank = kind == "text" and not as_text(block.value.get("text")).strip()
    return kind not in _UNMARKABLE and not blank


def _is_long(marker: Json) -> bool:
    return marker.get("ttl") == "1h"


def _put(view: Json, block: _PromptBlock, value: Json) -> None:
    if value == block.value:
        return
    if isinstance(block.holder, str):
        holder, name = view, block.holder
    else:
        holder, name = dict(view["messages"][block.holder]), "content"
        view["messages"][block.holder] = holder
    holder[name] = list(content.parts(holder[name]))
    holder[name][block.position] = value
