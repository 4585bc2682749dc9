"""Edits to single messages: cut what is too big, and drop thinking that is no longer valid."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from foldline._base import jsonutil, tokenizer
from foldline._base.history import (
    FRAMING_TOKENS,
    History,
    Size,
    attachment_tokens,
    handle,
    result_handle,
    total,
)
from foldline._base.plan import OWN_TEXT, Edit, size_of
from foldline._fold.excerpt import SMALLEST, excerpt

Edits = dict[int, Edit]

# A cut result keeps at least this much when others of its round are sent whole.
_USEFUL_EXCERPT = 400


class Slot(NamedTuple):
    """One text of one message."""

    message: int
    place: int
    tokens: int
    bytes: int


def revise(history: History, index: int, edit: Edit | None, **changes: Any) -> Edit:
    """An edit with some fields changed and its size worked out afresh."""
    message = history.messages[index]
    edit = replace(edit or Edit(Size()), id=None, **changes)
    added = list(edit.texts.values()) + ([edit.note] if edit.note else [])
    removed = [_text(history, index, place) for place in edit.texts]
    if edit.unsigned:
        removed.append(message.reasoning)
    gone = message.attachments[: edit.detached]
    change = Size(
        tokens=sum(tokenizer.count_each(added))
        + FRAMING_TOKENS * (bool(edit.note) + bool(gone))
        - sum(tokenizer.count_each(removed))
        - sum(map(attachment_tokens, gone)),
        bytes=sum(len(jsonutil.dumps(text)) + 64 for text in added)
        - sum(len(jsonutil.dumps(text)) for text in removed)
        - sum(len(each.data) for each in gone),
        images=-sum(each.is_image for each in gone),
    )
    size = total([history.sizes[index], change])
    if edit.hidden:
        # The hidden rounds replace the whole reply, whose earlier items are already counted.
        size = edit.hidden.size.less(total(history.sizes[i] for i in reply_at(history, index)[:-1]))
    return replace(edit, size=size)


def reply_at(history: History, last: int) -> range:
    first = last
    while first and history.messages[first - 1].role == "assistant":
        first -= 1
    return range(first, last + 1)


def attachments_size(history: History, index: int) -> Size:
    """What a message's attachments take when they are sent without it, each with a label."""
    message, whole = history.messages[index], history.sizes[index]
    texts = len(message.text) + sum(len(result.text) for result in message.results)
    tokens = sum(attachment_tokens(each) + 4 * FRAMING_TOKENS for each in message.attachments)
    return Size(tokens, whole.bytes - texts + 128 * len(message.attachments), whole.images)


def is_signed(history: History, edits: Mapping[int, Edit], index: int) -> bool:
    edit = edits.get(index)
    signed = edit.hidden.signed if edit and edit.hidden else history.messages[index].signed
    return signed and not (edit and edit.unsigned)


def unsign(history: History, edits: Mapping[int, Edit], indexes: Iterable[int]) -> Edits:
    signed = (i for i in indexes if is_signed(history, edits, i))
    return dict(edits) | {i: revise(history, i, edits.get(i), unsigned=True) for i in signed}


def oversized(history: History, indexes: Iterable[int], most: int) -> list[int]:
    return [i for i in indexes if history.sizes[i].tokens > most]


def cut_oversized(
    history: History, edits: Mapping[int, Edit], indexes: Iterable[int], most: int
) -> Edits:
    """A result of over `most` tokens is cut before the model first sees it."""
    edits = dict(edits)
    for i in oversized(history, indexes, most):
        if i not in edits:
            slots = [slot for slot in _slots(history, {}, [i]) if slot.place != OWN_TEXT]
            _cut(history, edits, [s for s in slots if s.tokens > most], most)
    return edits


def squeeze(
    history: History,
    edits: Edits,
    kept: Sequence[int],
    room: Size,
    wish: Size,
    may_cut_request: bool,
) -> Edits | None:
    """Cut the kept messages to fit `room`, or give None. Cuts leave `wish` free if they can."""
    if size_of(history, edits, kept).within(room):
        return edits
    # The model may not have read what it recalled yet, so cut the results first.
    hidden = [i for i in kept if i in edits and edits[i].hidden]
    if hidden and size_of(history, edits, hidden).tokens <= room.tokens // 2:
        cut = _cut_to_fit(history, dict(edits), kept, room, wish, may_cut_request=False)
        if cut is not None:
            return cut
    edits = {i: edit for i, edit in edits.items() if not edit.hidden}
    return _cut_to_fit(history, edits, kept, room, wish, may_cut_request)


def _cut_to_fit(
    history: History,
    edits: Edits,
    kept: Sequence[int],
    room: Size,
    wish: Size,
    may_cut_request: bool,
) -> Edits | None:
    _detach(history, edits, kept, room)
    # Cuts are measured in tokens, so meeting a byte limit may take several passes.
    for share in (1.0, 0.7, 0.4, 0.1):
        if (size := size_of(history, edits, kept)).within(room):
            return edits
        slots = _slots(history, edits, kept)
        tokens = int(_text_room(slots, size.less(room)) * share)
        spare = tokens - int(_text_room(slots, size.less(room.less(wish))) * share)
        asked = [slot for slot in slots if history.messages[slot.message].role != "tool"]
        results = [slot for slot in slots if history.messages[slot.message].role == "tool"]
        least = max(tokens // 8, sum(min(slot.tokens, SMALLEST) for slot in results))
        least = min(least, sum(slot.tokens for slot in results))
        asking = sum(slot.tokens for slot in asked)
        if asking > tokens - least:
            replies = (i for i in kept if history.messages[i].role == "assistant")
            crowded_out = size_of(history, edits, replies).tokens > room.tokens // 2
            if not may_cut_request or crowded_out or tokens < least:
                return None
            # Cut the request with a margin, or the next round would have to cut it again.
            asking = min(tokens - least, max(tokens - spare, tokens // 2) * 2 // 3)
            _share(history, edits, asked, asking)
        left = tokens - asking
        _share(history, edits, results, max(left - spare, left // 2, least))
    return edits if size_of(history, edits, kept).within(room) else None


def _text_room(slots: list[Slot], excess: Size) -> int:
    """The tokens that these texts may keep between them, if an excess is to go."""
    tokens, size = sum(slot.tokens for slot in slots), sum(slot.bytes for slot in slots)
    by_bytes = tokens * (size - excess.bytes) // max(size, 1)
    return min(tokens - excess.tokens, by_bytes) if excess.bytes > 0 else tokens - excess.tokens


def _share(history: History, edits: Edits, slots: list[Slot], tokens: int) -> None:
    """As many as possible stay whole, the smallest first. The others share what is left."""
    floor = max(min(_USEFUL_EXCERPT, tokens // (2 * len(slots) or 1)), SMALLEST)
    waiting = sorted(slots, key=lambda slot: -slot.tokens)
    owed = sum(min(slot.tokens, floor) for slot in waiting)
    while waiting:
        owed -= min(waiting[-1].tokens, floor)
        if waiting[-1].tokens > max(tokens - owed, SMALLEST):
            break
        tokens -= waiting.pop().tokens
    _cut(history, edits, waiting, tokens // max(len(waiting), 1))


def _detach(history: History, edits: Edits, kept: Sequence[int], room: Size) -> None:
    """Leave attachments out, the oldest first, while they alone would break a limit."""
    held = [(i, each) for i in kept for each in history.messages[i].attachments]
    sizes = [Size(attachment_tokens(each), len(each.data), each.is_image) for _, each in held]
    limit = room._replace(tokens=room.tokens * 9 // 10, bytes=room.bytes * 9 // 10)
    size, counts = total(sizes), dict[int, int]()
    for (i, _), own in zip(held, sizes, strict=True):
        if size.within(limit):
            break
        size, counts[i] = size.less(own), counts.get(i, 0) + 1
    for i, count in counts.items():
        note = f"[{count} attached images or files did not fit; the whole is {handle(i)}]"
        edits[i] = revise(history, i, edits.get(i), detached=count, note=note)


def _slots(history: History, edits: Edits, indexes: Iterable[int]) -> list[Slot]:
    """The texts that may be cut, at their present size. An assistant's words never are."""
    slots = []
    for i in indexes:
        message = history.messages[i]
        places = list(range(len(message.results)))
        if message.text and message.role != "assistant" and not message.carried:
            places.append(OWN_TEXT)
        cut = edits[i].texts if i in edits else {}
        for place in places:
            text = cut.get(place, _text(history, i, place))
            slots.append(Slot(i, place, tokenizer.count(text), len(jsonutil.dumps(text))))
    return slots


def _cut(history: History, edits: Edits, slots: list[Slot], tokens: int) -> None:
    texts: dict[int, dict[int, str]] = {}
    for i, place, size, _ in slots:
        if size > tokens:
            name = handle(i) if place == OWN_TEXT else result_handle(history.messages[i], i, place)
            texts.setdefault(i, {})[place] = excerpt(_text(history, i, place), tokens, name)
    for i, cut in texts.items():
        before = edits[i].texts if i in edits else {}
        edits[i] = revise(history, i, edits.get(i), texts={**before, **cut})


def _text(history: History, index: int, place: int) -> str:
    message = history.messages[index]
    return message.text if place == OWN_TEXT else message.results[place].text
