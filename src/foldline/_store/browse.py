"""Read-only queries across conversations, for the inspector."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from foldline._base import jsonutil
from foldline._store import histories
from foldline._store.store import Store

# The longest few words of a query rule out nearly every message.
_MOST_WORDS = 8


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
    failed_calls: int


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
        " head, opening.body, p.id, asked.body,"
        " (SELECT count(*) FROM calls WHERE conversation = c.id AND error IS NOT NULL)"
        " FROM conversations c JOIN messages opening ON opening.key = c.opening"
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
    """A prefilter: the messages of a history, inherited or its own, that may contain every term."""
    # The databases ignore case only in ASCII, and JSON escapes only what is no letter or digit.
    safe = (c if c.isascii() or c.lower() == c.upper() else " " for c in " ".join(terms))
    words = sorted(re.findall(r"[^\W_]+", "".join(safe).lower()), key=len)[-_MOST_WORDS:]
    holds_all = " AND ".join(["lower(body) LIKE ?"] * len(words)) or "TRUE"
    with store.db.reading() as db:
        query = "SELECT wire, head, length FROM conversations WHERE id = ?"
        if not (row := db.execute(query, (conversation,)).fetchone()):
            return None
        wire, head, length = row
        chain = db.execute(
            # But JSON inside a message, such as a call's arguments, may escape any character.
            f"{histories.ANCESTORS} SELECT id, back, (SELECT body FROM messages WHERE key = message"
            f" AND ({holds_all} OR body LIKE ? ESCAPE '!')) FROM chain ORDER BY back",
            (head, *(f"%{word}%" for word in words), r"%\\u%"),
        ).fetchall()
    messages = [(length - 1 - back, body) for _, back, body in chain if body]
    indexes = {id: length - 1 - back for id, back, _ in chain}
    return Matches(wire, head, indexes, messages) if messages else None
