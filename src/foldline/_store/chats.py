"""The chats of Foldline's own agent: a stored point, and the messages that follow it."""

from pathlib import Path
from typing import NamedTuple

from foldline._base import jsonutil
from foldline._base.history import History
from foldline._base.jsonutil import Json
from foldline._base.markup import one_line
from foldline._store import histories
from foldline._store.codec import to_name, to_text
from foldline._store.store import Store


class ListedChat(NamedTuple):
    id: str
    folder: str
    title: str
    updated: float


def save(store: Store, id: str, folder: Path, history: History, now: float) -> bool:
    """False until one of the chat's requests is stored: `forget` could not find it before that."""
    with store.db.writing() as db:
        if not (known := histories.known_length(db, history)):
            return False
        title = to_name(one_line(history.messages[0].text.replace("\0", " "), 60))
        rest = to_text([message.raw for message in history.messages[known:]])
        db.execute(
            "INSERT INTO chats VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET"
            " point = excluded.point, rest = excluded.rest, folder = excluded.folder,"
            " title = excluded.title, updated = excluded.updated",
            (id, history.points[known - 1], rest, to_name(str(folder)), title, now),
        )
    return True


def recent_chats(store: Store, folder: Path | None, most: int) -> list[ListedChat]:
    """The newest first."""
    where, values = ("WHERE folder = ?", [to_name(str(folder))]) if folder else ("", [])
    query = f"SELECT id, folder, title, updated FROM chats {where} ORDER BY updated DESC LIMIT ?"
    return list(map(ListedChat._make, store.rows(query, (*values, most))))


def find(store: Store, name: str) -> tuple[str, str, list[Json]] | None:
    """A chat's id, its point and the messages after that, by its own id or its conversation's."""
    row = store.row(
        "SELECT chats.id, point, rest FROM chats JOIN points ON points.id = point"
        " WHERE chats.id = ?1 OR conversation = ?1 ORDER BY updated DESC",
        (to_name(name),),
    )
    return (row[0], row[1], jsonutil.loads(row[2])) if row else None
