"""The recorder's SQL."""

from typing import Any, NamedTuple

from foldline._base.history import History
from foldline._store import Connection
from foldline._store.codec import to_name

# Side requests, with another model or prompt, may come between two calls of the main line.
_RECENT = 6
# A client's temporary block is within the first depth, and a rewind within any.
_DEPTHS = (4, 10**9)


class Earlier(NamedTuple):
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


def recent(db: Connection, conversation: str) -> list[Earlier]:
    """The newest first."""
    rows = db.execute(
        f"SELECT {', '.join(Earlier._fields)} FROM calls"
        f" WHERE conversation = ? AND point IS NOT NULL ORDER BY id DESC LIMIT {_RECENT}",
        (conversation,),
    )
    return [Earlier(*row) for row in rows]


def parent_of(db: Connection, conversation: str) -> str | None:
    """Empty if it is no fork, and None if it has been forgotten."""
    row = db.execute("SELECT parent FROM conversations WHERE id = ?", (conversation,)).fetchone()
    return (row[0] or "") if row else None


def shared_length(db: Connection, history: History, earlier: Earlier) -> int:
    """How many messages a history shares with that of an earlier call."""

    def holds(point: str, length: int) -> bool:
        return 0 < length <= len(history) and history.points[length - 1] == point

    if holds(earlier.point, earlier.length):
        return earlier.length
    for depth in _DEPTHS:
        rows = db.execute(
            "WITH RECURSIVE chain (id, parent, back) AS ("
            " SELECT id, parent, 0 FROM points WHERE id = ? UNION ALL"
            " SELECT p.id, p.parent, back + 1 FROM points p JOIN chain ON p.id = chain.parent"
            " WHERE back < ?) SELECT id, back FROM chain",
            (earlier.point, depth),
        )
        if held := [earlier.length - back for id, back in rows if holds(id, earlier.length - back)]:
            return int(max(held))
    return 0


def decisions(db: Connection, point: str, frame: str, reserve: int) -> str | None:
    """Copied, since a later round of the same reply may replace the request's plan."""
    row = db.execute(
        "SELECT decisions FROM plans WHERE point = ? AND frame = ? AND reserve = ?"
        " ORDER BY time DESC LIMIT 1",
        (point, frame, reserve),
    ).fetchone()
    return row[0] if row else None


def add(db: Connection, **row: Any) -> None:
    marks = ", ".join("?" * len(row))
    db.execute(f"INSERT INTO calls ({', '.join(row)}) VALUES ({marks})", tuple(row.values()))


def label(db: Connection, conversation: str, agent: str) -> None:
    db.execute(
        "INSERT INTO labels VALUES (?, ?, NULL) ON CONFLICT DO NOTHING",
        (conversation, to_name(agent[:200])),
    )


def link(db: Connection, parent: str, child: str) -> None:
    """A parent is older than its subagent, so the links hold no cycle."""
    db.execute(
        "UPDATE labels SET launcher = ? WHERE conversation = ? AND launcher IS NULL"
        " AND (SELECT started FROM conversations WHERE id = ?)"
        " < (SELECT started FROM conversations WHERE id = ?)",
        (parent, child, parent, child),
    )
