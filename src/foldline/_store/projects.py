"""Which histories were sent from which project folder."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from foldline._base import jsonutil
from foldline._base.history import History
from foldline._store import histories
from foldline._store.codec import to_name
from foldline._store.database import Connection
from foldline._store.store import Store


class ProjectConversation(NamedTuple):
    """A conversation, up to the last point that was sent from one project."""

    conversation: str
    point: str
    length: int
    updated: float
    wire: str
    # Its first user message, as the client sent it.
    opening: Any


def record(db: Connection, folder: str, conversation: str, history: History, now: float) -> None:
    """Keep the longest history: a shorter one is a new conversation with the same opening."""
    asks = (i for i, message in enumerate(history.messages) if message.role == "user")
    opening = history.keys[next(asks, 0)]
    db.execute(
        "INSERT INTO projects SELECT ?, ?, id, ?, ?, ? FROM points WHERE id = ?"
        " ON CONFLICT (folder, conversation) DO UPDATE SET point = excluded.point,"
        " length = excluded.length, opening = excluded.opening, updated = excluded.updated"
        " WHERE excluded.length >= projects.length",
        (to_name(folder), conversation, len(history), opening, now, history.points[-1]),
    )


def folders(store: Store) -> list[str]:
    return [folder for (folder,) in store.rows("SELECT DISTINCT folder FROM projects")]


def newest(store: Store, folders: Sequence[str], most: int) -> list[ProjectConversation]:
    rows = store.rows(
        "SELECT conversation, point, p.length, p.updated, wire, body FROM projects p"
        " JOIN conversations c ON c.id = conversation JOIN messages ON key = p.opening"
        " WHERE folder = ANY(?) ORDER BY p.updated DESC LIMIT ?",
        (list(folders), most),
    )
    return [
        row._replace(opening=jsonutil.loads(row.opening))
        for row in map(ProjectConversation._make, rows)
    ]


def point_of(store: Store, folders: Sequence[str], name: str) -> str | None:
    """The point that a conversation's id or a point stands for, if these folders sent it."""
    name = name.strip().lower()
    if not name.isalnum():
        return None
    with store.db.reading() as db:
        query = "SELECT conversation, point FROM projects WHERE folder = ANY(?) ORDER BY length"
        heads = db.execute(query, (list(folders),)).fetchall()
        if point := dict(heads).get(name):
            return str(point)
        if not histories.is_stored(db, name):
            return None
        query = histories.ANCESTORS + "SELECT 1 FROM chain WHERE id = ?"
        held = any(db.execute(query, (head, name)).fetchone() for _, head in heads)
        return name if held else None
