"""Whether an overlap is one that strangers would not share.

Few-shot examples and stock greetings arrive all at once, or are held by many conversations. So a
message counts only if it is rare in the store, and came after a request of the same person's that
Foldline served.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from foldline._base.history import History, Message
from foldline._fold.lineage.align import Alignment, is_blank

# A message that is stored in more places than this is common.
MOST_PLACES = 8
_PROBES, _MOST_EDITS = 24, 2
# No single message is enough, since a long one may be a canned answer.
_ENOUGH_TOKENS, _MOST_A_MESSAGE, _ENOUGH_REPLIES = 64, 24, 2
_RANDOM_ID_CHARACTERS = 12


class Place(NamedTuple):
    """Where the store holds a message."""

    conversation: str
    # A request of this person's ended here, or had it as its last reply.
    served: bool


# By the index of the client's message. Common messages are left out.
Places = Mapping[int, Sequence[Place]]


def last_reply(history: History) -> int:
    """Where the last reply starts: all before it was in the previous request."""
    start = max(history.anchor, 0)
    while start and history.messages[start - 1].role == "assistant":
        start -= 1
    return start


def probes(history: History) -> list[int]:
    """The messages to look up."""
    stop = last_reply(history)
    span = range(max(stop - _PROBES, 0), stop)
    return [i for i in span if history.messages[i].role != "system"]


def rarest(history: History, places: Places) -> int | None:
    """The message whose places are the candidates. A reply is best: clients seldom change one."""
    return min(
        (i for i in places if places[i]),
        key=lambda i: (history.messages[i].role != "assistant", len(places[i]), -i),
        default=None,
    )


def suffices(
    sent: History, stored: History, found: Alignment, places: Places, *, summarised: bool = False
) -> bool:
    """With `summarised`, the history also opens with a summary that Foldline saw written."""
    served = [i for i in places if any(place.served for place in places[i])]
    if not served:
        return False
    # What follows an edited message is not restored, but still shows whose history this is.
    held, matched = set(stored.keys[found.cut.stop :]), set(found.pairs.values())
    # A history that holds a rare message of the cut was matched in the wrong place.
    cut = set(stored.keys[found.cut.start : found.cut.stop]) - held
    others = [i for i in places if i > min(matched, default=0) and i not in matched]
    if any(sent.keys[i] in cut for i in others):
        return False
    # A user edits a message or two at a time. More differences make it another's history.
    changed = [sent.messages[i] for i in others if sent.keys[i] not in held]
    if sum(not any(map(is_blank, each.results)) for each in changed) > _MOST_EDITS:
        return False
    later = (i for i in places if i > min(served) - summarised)
    shared = [i for i in later if i in matched or sent.keys[i] in held]
    return bool(shared) if summarised else is_distinctive(sent, shared)


def is_distinctive(history: History, indexes: Iterable[int]) -> bool:
    distinct = {history.keys[i]: i for i in indexes}.values()
    replies = [history.messages[i] for i in distinct if history.messages[i].role == "assistant"]
    tokens = sum(min(history.sizes[i].tokens - 5, _MOST_A_MESSAGE) for i in distinct)
    enough = tokens >= _ENOUGH_TOKENS and sum(map(_speaks, replies)) >= _ENOUGH_REPLIES
    return enough or any(map(_has_random_id, replies))


def _speaks(reply: Message) -> bool:
    return bool(reply.text or reply.calls)


def _has_random_id(reply: Message) -> bool:
    """Providers draw call ids at random. Some servers count, or repeat the tool's name."""
    ids = (call.id.replace(call.name, "").rpartition("_")[2] for call in reply.calls)
    return any(len(id) >= 20 and len(set(id)) >= _RANDOM_ID_CHARACTERS for id in ids)
