"""Lay a client's history over a stored one, allowing for what clients do as a routine.

The match ends at the first other difference. So what a user edited, deleted or rewound, and all
that was stored after it, is never restored.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from foldline._base.history import History, Message, Result, chain
from foldline._base.lineage import Aside

_LONGEST_BLANK = 300
# What clients leave in place of an old result.
_BLANK = re.compile(
    r"\b(?:clear|omitt|elid|prun|truncat|trimm|compact|remov|mask|dropp|expir|blank)ed\b"
    r"|\bhidden\b|已(?:清除|省略|截断|移除)|^\W*$",
    re.IGNORECASE,
)
# A redaction is the user's edit, and is no blank.
_REDACTED = re.compile(
    r"redact|censor|secret|password|credential|sensitive|confidential|privacy|\*{3}|█|脱敏",
    re.IGNORECASE,
)
# Only a blank in these words may keep some of the result.
_SHORTENED = re.compile(r"truncat|trimm|omitt|elid|省略|截断", re.IGNORECASE)
_KEPT_CHARACTERS = 4
# A repetitive history may fit in many places. The latest are tried.
_MOST_STARTS = 16


@dataclass(slots=True)
class Alignment:
    """Indexes are into the stored history, except where they are said to be the client's."""

    # What the client left out in one piece.
    cut: range = range(0)
    # The client's index of each stored message that it still sends.
    pairs: dict[int, int] = field(default_factory=dict)
    blanked: list[int] = field(default_factory=list)
    # Replies that the client now sends without their reasoning.
    stripped: list[int] = field(default_factory=list)
    # Notes that have left their place.
    dropped: list[int] = field(default_factory=list)
    # Notes in a new place: the index that each precedes, and the client's index of it.
    moved: list[tuple[int, int]] = field(default_factory=list)
    # Where the match ends, in the stored history and in the client's.
    stop: int = 0
    sent_stop: int = 0

    @property
    def restored(self) -> list[int]:
        return [*self.cut, *self.blanked, *self.dropped]


def is_blank(result: Result) -> bool:
    text = result.text
    return len(text) <= _LONGEST_BLANK and bool(_BLANK.search(text)) and not _REDACTED.search(text)


def may_be_note(history: History, index: int) -> bool:
    """A system message, or a user message beside another: the dialogue is whole without it."""
    message = history.messages[index]
    if message.role != "user":
        return message.role == "system" and not message.carried
    beside = (i for i in (index - 1, index + 1) if 0 <= i < len(history))
    return any(history.messages[i].role in ("user", "tool") for i in beside)


def from_start(sent: History, stored: History) -> Alignment:
    return _walk(sent, stored, Alignment(), 0, 0)


def after_cut(sent: History, stored: History, kept: int, first: int) -> Alignment | None:
    """The longest match of the client's messages from `first` on, after `kept` common ones."""
    while first < len(sent) and sent.messages[first].role == "system":
        first += 1
    if first >= len(sent):
        return None
    starts = (j for j in range(len(stored) - 1, kept, -1) if _relation(sent, first, stored, j))
    found = (
        _walk(sent, stored, Alignment(range(kept, j), {i: i for i in range(kept)}), first, j)
        for _, j in zip(range(_MOST_STARTS), starts, strict=False)
    )
    # Of equal matches, the earliest restores the least.
    return max(found, key=lambda each: (len(each.pairs), -each.cut.stop), default=None)


def trimmed(sent: History, stored: History) -> Iterator[Alignment]:
    """The ways to read a history as trimmed: at its start, or after an opening that it keeps."""
    pairs = zip(sent.keys, stored.keys, strict=False)
    common = next((i for i, (own, other) in enumerate(pairs) if own != other), 0)
    for kept in dict.fromkeys((0, common)):
        if found := after_cut(sent, stored, kept, kept):
            first = found.pairs[found.cut.stop]
            found.moved[:0] = [(found.cut.stop, i) for i in range(kept, first)]
            yield found


def joined(sent: History, stored: History, found: Alignment) -> tuple[History, tuple[Aside, ...]]:
    """The whole history, which is the stored one as far as it matches and then what is new."""
    stop, moved = found.stop, list(found.moved)
    messages, sizes = list(stored.messages[:stop]), list(stored.sizes[:stop])
    blanked = set(found.blanked)
    for j, i in found.pairs.items():
        if j not in blanked:
            messages[j], sizes[j] = sent.messages[i], sent.sizes[i]
    left, keys = {stored.keys[j] for j in found.dropped}, []
    for i in range(found.sent_stop, len(sent)):
        if i < sent.anchor and sent.keys[i] in left and may_be_note(sent, i):
            moved.append((len(messages), i))
        else:
            messages.append(sent.messages[i])
            sizes.append(sent.sizes[i])
            keys.append(sent.keys[i])
    points = [*stored.points[:stop], *chain(keys, stored.points[stop - 1] if stop else sent.user)]
    whole = History(messages, [*stored.keys[:stop], *keys], sizes, points, sent.user)
    return whole, tuple(Aside(at, sent.messages[i].raw, sent.sizes[i]) for at, i in moved)


def appended(base: History, more: History) -> History:
    return History(
        [*base.messages, *more.messages],
        [*base.keys, *more.keys],
        [*base.sizes, *more.sizes],
        [*base.points, *chain(more.keys, base.points[-1] if base.points else base.user)],
        base.user,
    )


def _walk(sent: History, stored: History, found: Alignment, i: int, j: int) -> Alignment:
    """Notes that are passed over count only once a later message matches."""
    dropped: list[int] = []
    moved: list[int] = []
    while i < len(sent) and j < len(stored):
        if relation := _relation(sent, i, stored, j):
            found.pairs[j] = i
            if relation != "same":
                (found.blanked if relation == "blanked" else found.stripped).append(j)
            found.dropped += dropped
            found.moved += [(j, at) for at in moved]
            dropped, moved = [], []
            found.sent_stop, found.stop = i, j = i + 1, j + 1
        elif _left_its_place(sent, i, stored, j):
            dropped.append(j)
            j += 1
        elif may_be_note(sent, i) and (
            sent.messages[i].role == "system"
            or any(sent.keys[i] == stored.keys[at] for at in (*found.dropped, *dropped))
        ):
            moved.append(i)
            i += 1
        else:
            break
    return found


def _left_its_place(sent: History, i: int, stored: History, j: int) -> bool:
    """A user message that is simply gone was deleted. One that comes again later is a note."""
    if not may_be_note(stored, j):
        return False
    if stored.messages[j].role == "system":
        return True
    key = stored.keys[j]
    return any(sent.keys[at] == key and may_be_note(sent, at) for at in range(i + 1, len(sent)))


def _relation(sent: History, i: int, stored: History, j: int) -> str | None:
    if sent.keys[i] == stored.keys[j]:
        return "same"
    now, was = sent.messages[i], stored.messages[j]
    if now.role != was.role or now.text != was.text or now.calls != was.calls:
        return None
    if now.role == "tool":
        return "blanked" if _blanks(now, was) else None
    thought = was.reasoning or was.signed
    same = now.attachments == was.attachments and now.other == was.other
    return "stripped" if thought and same and not (now.reasoning or now.signed) else None


def _blanks(now: Message, was: Message) -> bool:
    if [each.call_id for each in now.results] != [each.call_id for each in was.results]:
        return False
    pairs = zip(now.results, was.results, strict=True)
    changed = [(new, old) for new, old in pairs if new.text != old.text]
    return bool(changed) and all(is_blank(new) and not _masks(new, old) for new, old in changed)


def _masks(new: Result, old: Result) -> bool:
    """Whether a part was taken out of a result, as in `KEY=[removed]`."""
    start, end = old.text[:_KEPT_CHARACTERS], old.text[-_KEPT_CHARACTERS:]
    keeps = bool(old.text) and (new.text.startswith(start) or new.text.endswith(end))
    return keeps and not _SHORTENED.search(new.text)
