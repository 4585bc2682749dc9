"""Find words in every conversation's originals, newest first.

The store keeps no index, so this scans. It reads one conversation per transaction, so as not to
block the proxy's writes, and stops at a page of hits or at a time limit.
"""

import time

from foldline._base import jsonutil
from foldline._base.errors import FoldlineError
from foldline._base.history import Message, handle, original
from foldline._base.jsonutil import Json
from foldline._engine import Core
from foldline._serve.inspector import listing
from foldline._serve.inspector.query import Query
from foldline._serve.inspector.words import Words
from foldline._store import Store, browse
from foldline._store.calls import calls_of
from foldline._wire import WIRES

_CONVERSATIONS, _SECONDS = 20, 2
_HITS_EACH, _HITS_IN_ONE = 4, 200
_BEFORE, _AFTER = 70, 170


def search(core: Core, query: Query) -> Json:
    """Every word or "quoted phrase" must be in one message. `next` is the next page's cursor."""
    if not (words := Words(query.text("q"))).terms:
        raise FoldlineError("Give a word or a quoted phrase.")
    store, only, at = core.store, query.text("id"), query.number("from")
    ids = [branch.id for branch in browse.branches(store) if not only or branch.id == only]
    found: dict[str, Json] = {}
    deadline = time.monotonic() + _SECONDS
    while at < len(ids) and len(found) < _CONVERSATIONS and time.monotonic() < deadline:
        if hits := _hits(store, ids[at], words, _HITS_IN_ONE if only else _HITS_EACH):
            found[ids[at]] = hits
        at += 1
    about = listing.describe(store, list(found))
    return {
        "results": [about[id] | hits for id, hits in found.items() if id in about],
        "next": at if at < len(ids) else None,
    }


def _hits(store: Store, conversation: str, words: Words, most: int) -> Json | None:
    if not (found := browse.matches(store, conversation, words.terms)):
        return None
    # Skip calls on other branches, where the same handle may name another message.
    points = (row["point"] for row in calls_of(store, conversation))
    ends = [found.indexes.get(point, -1) for point in points if point]
    hits: list[Json] = []
    for index, body in found.messages:
        message = WIRES[found.wire].read(jsonutil.loads(body))
        if words.all_in([original(message)]):
            if len(hits) == most:
                return {"hits": hits, "more": True, "point": found.head}
            call = next((n for n, end in enumerate(ends, 1) if end >= index), 0)
            place = {"handle": handle(index), "call": call}
            hits.append(place | {"role": message.role, "parts": _snippet(message, words)})
    return {"hits": hits, "more": False, "point": found.head} if hits else None


def _snippet(message: Message, words: Words) -> list[str]:
    """The text around the first term, on one line."""
    # Arguments are JSON for certain. Elsewhere a backslash may be part of a path.
    text, match = words.find(original(message), decoded_first=bool(message.calls))
    start, stop = max(match.start - _BEFORE, 0), match.stop + _AFTER
    near = "…" * bool(start) + " ".join(text[start:stop].split()) + "…" * (stop < len(text))
    return words.marked(near)
