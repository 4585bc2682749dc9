"""Read-only queries across conversations, for the inspector."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from foldline._base import jsonutil
from foldline._store import histories
from foldline._store.store import Store


class Branch(NamedTuple):
    id: str
    parent: str | None
    # The conversation that launched it, if it is a subagent's.
    launcher: str | None
    updated: float

    @property
    def above(self) -> str | None:
        return self.launcher or self.parent


class Overview(NamedTuple):
    id: str
    parent: str | None
    launcher: str | None
    wire: str
    model: str
    agent: str | None
    started: float
    updated: float
    length: int
    head: str
    # Its first user message, as JSON.
    opening: str
    # The last point of its first call's history, and the message there, as JSON.
    first_point: str | None
    first_request: str | None


class Matches(NamedTuple):
    wire: str
    head: str
    # The index of each point of the conversation's history.
    indexes: dict[str, int]
    # The index and the JSON of each message that may match, the newest first.
    messages: list[tuple[int, str]]


def fingerprint(store: Store) -> str:
    """A hash that changes with any conversation, call or job. Pages poll it: keep it cheap."""
    with store.db.reading() as db:
        calls = db.execute(
            "SELECT (SELECT max(id) FROM calls), count(*), max(updated) FROM conversations"
        ).fetchone()
        jobs = db.execute("SELECT state, count(*), sum(tries) FROM jobs GROUP BY state").fetchall()
    return jsonutil.content_hash(repr([calls, sorted(jobs)]))


def branches(store: Store) -> list[Branch]:
    """Every conversation, the newest first."""
    rows = store.rows(
        "SELECT id, parent, launcher, updated FROM conversations"
        " LEFT JOIN labels ON conversation = id"
    )
    return sorted(map(Branch._make, rows), key=lambda branch: -branch.updated)


def overviews(store: Store, ids: Sequence[str]) -> list[Overview]:
    rows = store.rows(
        "SELECT c.id, c.parent, launcher, wire, c.model, agent, started, updated, c.length,"
        " head, opening.body, p.id, asked.body FROM conversations c"
        " JOIN messages opening ON opening.key = c.opening"
        " LEFT JOIN labels ON labels.conversation = c.id"
        " LEFT JOIN calls one ON one.id ="
        "  (SELECT min(id) FROM calls WHERE conversation = c.id)"
        " LEFT JOIN points p ON p.id = one.point"
        " LEFT JOIN messages asked ON asked.key = p.message"
        " WHERE c.id = ANY(?)",
        (list(ids),),
    )
    return list(map(Overview._make, rows))


def messages_at(store: Store, points: Sequence[str]) -> dict[str, Any]:
    query = "SELECT id, body FROM points JOIN messages ON key = message WHERE id = ANY(?)"
    rows = store.rows(query, (list(points),))
    return {point: jsonutil.loads(body) for point, body in rows}


def matches(store: Store, conversation: str, terms: Sequence[str]) -> Matches | None:
    """A prefilter: the messages whose stored JSON seems to contain every term."""
    # SQLite lowercases only ASCII, so other scripts are tried in their usual cases.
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
        chain = db.execute(histories.ANCESTORS + "SELECT id, back FROM chain", (head,))
        indexes = {id: length - 1 - back for id, back in chain}
    messages = sorted(((indexes[id], body) for id, body in rows if id in indexes), reverse=True)
    return Matches(wire, head, indexes, messages)


def _like(term: str) -> str:
    """A LIKE pattern. What JSON escapes becomes a wildcard, as tool arguments are escaped twice."""
    pieces = re.split(r'["\\\x00-\x1f]', term.lower() if term.isascii() else term)
    return "%".join(["", *(re.sub(r"[!%_]", r"!\g<0>", piece) for piece in pieces), ""])
