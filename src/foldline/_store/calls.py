"""One row for each model call, and each conversation's client and launching parent."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from foldline._base import jsonutil
from foldline._base.history import History
from foldline._base.jsonutil import Json
from foldline._base.plan import Plan
from foldline._store import plans, projects
from foldline._store.codec import to_name
from foldline._store.database import Connection
from foldline._store.store import Store, grow
from foldline._wire.request import Request

# Side requests, with another model or prompt, may come between two calls of the main conversation.
_RECENT = 6
# Search a few points back first, which covers a client's temporary block; then the whole chain.
_DEPTHS = (4, 10**9)
_LISTED = (
    "id, time, seconds, kind, model, point, length, window_tokens, measured, prompt, cached,"
    " output, cost, price, fold, broke, plain_prompt, plain_cached, plain_cost, report,"
    " alone_prompt, alone_cached, alone_cost, alone_event, error, lineage"
)
_JSON_COLUMNS = ("broke", "error", "lineage")


class EarlierCall(NamedTuple):
    id: int
    conversation: str
    time: float
    model: str
    setup: str
    point: str
    length: int
    line: int
    prompt: int
    output: int
    broke: str | None
    alone_line: int
    alone_spared: int


class CallWriter:
    """The reads and writes that record one call, in one transaction."""

    def __init__(self, db: Connection) -> None:
        self._db = db

    def recent(self, conversation: str) -> list[EarlierCall]:
        """Those that were answered, the newest first."""
        rows = self._db.execute(
            f"SELECT {', '.join(EarlierCall._fields)} FROM calls"
            " WHERE conversation = ? AND point IS NOT NULL AND error IS NULL"
            f" ORDER BY id DESC LIMIT {_RECENT}",
            (conversation,),
        )
        return [EarlierCall(*row) for row in rows]

    def parent_of(self, conversation: str) -> str | None:
        """Empty if the conversation is no fork, and None if it has been forgotten."""
        query = "SELECT parent FROM conversations WHERE id = ?"
        row = self._db.execute(query, (conversation,)).fetchone()
        return (row[0] or "") if row else None

    def shared_length(self, history: History, earlier: EarlierCall) -> int:
        """How many messages a history shares with that of an earlier call."""

        def holds(point: str, length: int) -> bool:
            return 0 < length <= len(history) and history.points[length - 1] == point

        if holds(earlier.point, earlier.length):
            return earlier.length
        for depth in _DEPTHS:
            rows = self._db.execute(
                "WITH RECURSIVE chain (id, parent, back) AS ("
                " SELECT id, parent, 0 FROM points WHERE id = ? UNION ALL"
                " SELECT p.id, p.parent, back + 1 FROM points p JOIN chain ON p.id = chain.parent"
                " WHERE back < ?) SELECT id, back FROM chain",
                (earlier.point, depth),
            )
            if backs := [back for id, back in rows if holds(id, earlier.length - back)]:
                return earlier.length - int(min(backs))
        return 0

    def decisions(self, point: str, frame: str, reserve: int) -> str | None:
        """A plan's decision ids. A call keeps a copy, since a later round may replace the plan."""
        row = self._db.execute(
            "SELECT decisions FROM plans WHERE point = ? AND frame = ? AND reserve = ?"
            " ORDER BY time DESC LIMIT 1",
            (point, frame, reserve),
        ).fetchone()
        return row[0] if row else None

    def store_unsent(self, request: Request, now: float) -> str:
        """Store a history for which no view could be made, and return its conversation."""
        about = request.wire.name, request.model, now, request.person
        return grow(self._db, request.history, request.lineage, *about).conversation

    def add(self, **row: Any) -> None:
        query = f"INSERT INTO calls ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
        self._db.execute(query, tuple(row.values()))

    def label(self, conversation: str, agent: str) -> None:
        query = "INSERT INTO labels VALUES (?, ?, NULL) ON CONFLICT DO NOTHING"
        self._db.execute(query, (conversation, to_name(agent[:200])))

    def link(self, parent: str, child: str) -> None:
        """Mark `child` as a subagent. The parent must be older, which rules out cycles."""
        self._db.execute(
            "UPDATE labels SET launcher = ?1 WHERE conversation = ?2 AND launcher IS NULL"
            " AND (SELECT started FROM conversations WHERE id = ?1)"
            " < (SELECT started FROM conversations WHERE id = ?2)",
            (parent, child),
        )

    def add_project(self, folder: str, conversation: str, history: History, now: float) -> None:
        projects.record(self._db, folder, conversation, history, now)


@contextmanager
def writing(store: Store) -> Iterator[CallWriter]:
    with store.db.writing() as db:
        yield CallWriter(db)


def calls_of(store: Store, conversation: str) -> list[Json]:
    """In order. Helper calls have no point; the others are numbered from 1."""
    query = f"SELECT {_LISTED} FROM calls WHERE conversation = ? ORDER BY id"
    found = store.rows(query, (conversation,))
    rows = [dict(zip(_LISTED.split(", "), row, strict=True)) for row in found]
    for row in rows:
        row |= {name: jsonutil.loads(row[name]) for name in _JSON_COLUMNS if row[name]}
    return rows


def plan_of(store: Store, call: int, history: History) -> Plan:
    with store.db.reading() as db:
        row = db.execute("SELECT decisions FROM calls WHERE id = ?", (call,)).fetchone()
        return plans.load(db, history, row[0]) if row and row[0] else Plan()


def end_of(store: Store, call: int) -> str | None:
    """The last point of a call's history, if that is still stored."""
    query = "SELECT c.point FROM calls c JOIN points p ON p.id = c.point WHERE c.id = ?"
    return row[0] if (row := store.row(query, (call,))) else None
