"""Find words in every conversation's originals, newest first.

The store keeps no index, so this scans. It reads one conversation per transaction, so as not to
block the proxy's writes, and stops at a page of hits or at a time limit.
"""

import re
import time

from foldline._base import jsonutil
from foldline._base.errors import FoldlineError
from foldline._base.history import Message, handle, original
from foldline._base.jsonutil import Json
from foldline._engine import Core
from foldline._serve.inspector import listing
from foldline._serve.inspector.query import Query
from foldline._store import Store, browse
from foldline._store.calls import calls_of
from foldline._wire import WIRES

# Phones and Chinese keyboards type curly quotes.
_TERM = re.compile(r'["“]([^"”]+)["”]|(\S+)')
# A call's arguments may hold a program, which holds JSON.
_MOST_ESCAPINGS = 3
_CONVERSATIONS, _SECONDS = 20, 2
_HITS_EACH, _HITS_IN_ONE = 4, 200
_BEFORE, _AFTER = 70, 170


def search(core: Core, query: Query) -> Json:
    """Every word or "quoted phrase" must be in one message. `next` is the next page's cursor."""
    if not (terms := [a or b for a, b in _TERM.findall(query.text("q")) if (a or b).strip()]):
        raise FoldlineError("Give a word or a quoted phrase.")
    store, only, at = core.store, query.text("id"), query.number("from")
    ids = [branch.id for branch in browse.branches(store) if not only or branch.id == only]
    found: dict[str, Json] = {}
    deadline = time.monotonic() + _SECONDS
    while at < len(ids) and len(found) < _CONVERSATIONS and time.monotonic() < deadline:
        if hits := _hits(store, ids[at], terms, _HITS_IN_ONE if only else _HITS_EACH):
            found[ids[at]] = hits
        at += 1
    about = listing.describe(store, list(found))
    return {
        "results": [about[id] | hits for id, hits in found.items() if id in about],
        "next": at if at < len(ids) else None,
    }


def _hits(store: Store, conversation: str, terms: list[str], most: int) -> Json | None:
    if not (found := browse.matches(store, conversation, terms)):
        return None
    patterns = [re.compile(r"\s+".join(map(re.escape, t.split())), re.IGNORECASE) for t in terms]
    # Skip calls on other branches, where the same handle may name another message.
    points = (row["point"] for row in calls_of(store, conversation))
    ends = [found.indexes.get(point, -1) for point in points if point]
    hits: list[Json] = []
    for index, body in found.messages:
        message = WIRES[found.wire].read(jsonutil.loads(body))
        texts = _readings(message)
        if all(any(map(pattern.search, texts)) for pattern in patterns):
            if len(hits) == most:
                return {"hits": hits, "more": True, "point": found.head}
            call = next((n for n, end in enumerate(ends, 1) if end >= index), 0)
            place = {"handle": handle(index), "call": call}
            hits.append(place | {"role": message.role, "parts": _snippet(texts, patterns)})
    return {"hits": hits, "more": False, "point": found.head} if hits else None


def _readings(message: Message) -> list[str]:
    """A message's text as it is, and with each level of JSON escapes decoded."""
    texts = [original(message)]
    while len(texts) <= _MOST_ESCAPINGS and (text := jsonutil.unescaped(texts[-1])) != texts[-1]:
        texts.append(text)
    # Arguments are JSON for certain. Elsewhere a backslash may be part of a path.
    return [*texts[1:], texts[0]] if message.calls else texts


def _snippet(texts: list[str], patterns: list[re.Pattern[str]]) -> list[str]:
    """The text around the first term, in parts. Every second part is a match."""
    match = next(filter(None, map(patterns[0].search, texts)))
    text = match.string
    start, stop = max(match.start() - _BEFORE, 0), match.end() + _AFTER
    near = "…" * bool(start) + " ".join(text[start:stop].split()) + "…" * (stop < len(text))
    return re.split(f"({'|'.join(p.pattern for p in patterns)})", near, flags=re.IGNORECASE)
