"""The whole of each tool output that the toolkit cut, under a handle made from its text."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from foldline._base import jsonutil
from foldline._base.errors import NotFound
from foldline._base.history import History, Message, original
from foldline._store.codec import to_text
from foldline._store.database import Connection
from foldline._store.histories import is_stored, known_length

if TYPE_CHECKING:
    from foldline._store.store import Store

HANDLE = re.compile(r"out-[0-9a-f]{10}")


def handle_of(text: str) -> str:
    return f"out-{jsonutil.content_hash(text)[:10]}"


def save(store: "Store", text: str, point: str, now: float) -> str:
    """Returns the handle. If `point` is stored, the output is erased with its conversation."""
    handle = handle_of(text)
    with store.db.writing(durable=True) as db:
        owner = point if is_stored(db, point) else None
        held = db.execute("SELECT point FROM outputs WHERE handle = ?", (handle,)).fetchall()
        if all(row[0] != owner for row in held):
            row = handle, owner, now, to_text(text)
            db.execute("INSERT INTO outputs VALUES (?, ?, ?, ?)", row)
    return handle


def newly_named(db: Connection, history: History) -> dict[str, str]:
    """The handles in the messages that are not stored yet, each with its first point."""
    if not db.execute("SELECT 1 FROM outputs LIMIT 1").fetchone():
        return {}
    return {
        handle: history.points[i]
        for i in reversed(range(known_length(db, history), len(history)))
        if history.messages[i].role != "assistant"
        for handle in HANDLE.findall(original(history.messages[i]))
    }


def adopt(db: Connection, named: dict[str, str], conversation: str) -> None:
    """Tie outputs to a conversation that names them, so that they last and go as it does."""
    for handle, point in named.items():
        query = "UPDATE outputs SET point = ? WHERE handle = ? AND point IS NULL"
        if not db.execute(query, (point, handle)).rowcount:
            db.execute(
                "INSERT INTO outputs SELECT handle, ?1, time, body FROM outputs WHERE handle = ?2"
                " AND NOT EXISTS (SELECT 1 FROM outputs JOIN points p ON p.id = point"
                " WHERE handle = ?2 AND conversation = ?3) LIMIT 1",
                (point, handle, conversation),
            )


def load(store: "Store", handle: str) -> str:
    if HANDLE.fullmatch(handle):
        query = "SELECT body FROM outputs WHERE handle = ? LIMIT 1"
        if row := store.row(query, (handle,)):
            return str(jsonutil.loads(row[0]))
    raise NotFound(f"No output has the handle {handle[:40]!r}.")


def named_in(store: "Store", messages: Sequence[Message], handle: str) -> str | None:
    """Load an output only if these messages mention it. None if it is no output handle."""
    handle = handle.strip()
    if not HANDLE.fullmatch(handle):
        return None
    told = (message for message in reversed(messages) if message.role != "assistant")
    if not any(handle in original(message) for message in told):
        raise NotFound(f"No output has the handle {handle!r}.")
    return load(store, handle)
