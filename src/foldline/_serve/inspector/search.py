"""Find words in every conversation's originals, newest first.

The store keeps no index, so this scans. It reads one conversation at a time, which lets the
proxy's writes through, and it stops at a page of hits or after a moment.
"""

import re
import time

from foldline._base import jsonutil
from foldline._base.errors import FoldlineError
from foldline._base.history import handle, original
from foldline._base.jsonutil import Json
from foldline._engine import Core
from foldline._serve.inspector import listing
from foldline._serve.inspector.conversation import calls_of
from foldline._serve.inspector.query import Query
from foldline._store import Store, tree
from foldline._wire import WIRES

# Phones and Chinese keyboards type curly quotes.
_TERM = re.compile(r'["“]([^"”]+)["”]|(\S+)')
_MOST_TERMS = 8
_CONVERSATIONS, _SECONDS = 20, 2
_HITS_EACH, _HITS_IN_ONE = 4, 200
_BEFORE, _AFTER = 70, 170


def search(core: Core, query: Query) -> Json:
    """Every word or "quoted phrase" must be in one message. `next` is where to go on from."""
    terms = [a or b for a, b in _TERM.findall(query.text("q"))]
    if not 1 <= len(terms) <= _MOST_TERMS:
        raise FoldlineError(f"Give from 1 to {_MOST_TERMS} words or quoted phrases.")
    store, only, at = core.store, query.text("id"), query.number("from")
    newest = sorted(listing.branches(store), key=lambda branch: -branch.updated)
    ids = [branch.id for branch in newest if not only or branch.id == only]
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
    # SQLite lowers only ASCII, so other scripts are tried in their usual cases.
    cases = [{_like(case(t)) for case in (str, str.lower, str.upper, str.title)} for t in terms]
    like = "lower(body) LIKE lower(?) ESCAPE '!'"
    where = " AND ".join(f"({' OR '.join([like] * len(each))})" for each in cases)
    with store.db.reading() as db:
        rows = db.execute(
            "SELECT p.id, body FROM points p JOIN messages ON key = message"
            f" WHERE conversation = ? AND {where}",
            (conversation, *(pattern for each in cases for pattern in each)),
        ).fetchall()
        if not rows:
            return None
        query = "SELECT wire, head, length FROM conversations WHERE id = ?"
        wire, head, length = db.execute(query, (conversation,)).fetchone()
        chain = db.execute(tree.ANCESTORS + "SELECT id, back FROM chain", (head,))
        places = {id: length - 1 - back for id, back in chain}

    patterns = [re.compile(re.escape(term), re.IGNORECASE) for term in terms]
    # A call that is off this chain may hold another message under the same handle.
    ends = [places.get(row["point"], -1) for row in calls_of(store, conversation) if row["point"]]
    hits: list[Json] = []
    for index, body in sorted(((places[id], b) for id, b in rows if id in places), reverse=True):
        message = WIRES[wire].read(jsonutil.loads(body))
        text = original(message)
        if all(pattern.search(text) for pattern in patterns):
            if len(hits) == most:
                return {"hits": hits, "more": True, "point": head}
            call = next((n for n, end in enumerate(ends, 1) if end >= index), 0)
            place = {"handle": handle(index), "call": call}
            hits.append(place | {"role": message.role, "parts": _snippet(text, patterns)})
    return {"hits": hits, "more": False, "point": head} if hits else None


def _like(term: str) -> str:
    """As it stands in stored JSON, where a call's arguments are escaped twice."""
    pieces = re.split(r'["\\\x00-\x1f]', term.lower() if term.isascii() else term)
    return "%".join(["", *(re.sub(r"[!%_]", r"!\g<0>", piece) for piece in pieces), ""])


def _snippet(text: str, patterns: list[re.Pattern[str]]) -> list[str]:
    """The text around the first term, in parts. Every second part is a match."""
    match = patterns[0].search(text)
    assert match
    start, stop = max(match.start() - _BEFORE, 0), match.end() + _AFTER
    near = "…" * bool(start) + " ".join(text[start:stop].split()) + "…" * (stop < len(text))
    return re.split(f"({'|'.join(p.pattern for p in patterns)})", near, flags=re.IGNORECASE)
