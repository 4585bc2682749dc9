"""What a history or a name stands for, before anything is recorded."""

from foldline._base.history import History
from foldline._store import tree
from foldline._store.database import Connection
from foldline._store.store import Store


def is_stored(db: Connection, point: str) -> bool:
    return db.execute("SELECT 1 FROM points WHERE id = ?", (point,)).fetchone() is not None


def conversation_of(store: Store, history: History) -> str:
    """The one that it continues. Empty for an opening, which many may share."""
    with store.db.reading() as db:
        known = tree.known_length(db, history)
        if not any(message.role == "assistant" for message in history.messages[: known + 1]):
            return ""
        return tree.resolve(db, history.points[known - 1])[0] if known else ""


def model_of(store: Store, name: str) -> str:
    with store.db.reading() as db:
        query = "SELECT model FROM conversations WHERE id = ?"
        return str(db.execute(query, (tree.resolve(db, name)[0],)).fetchone()[0])


def remembered_by(store: Store, name: str) -> list[str]:
    """The people whose memory it wrote to in idle time. The store does not know the folder."""
    with store.db.reading() as db:
        rows = db.execute(
            "SELECT DISTINCT person FROM points p JOIN jobs ON point = p.id"
            " WHERE p.conversation = ? AND kind = ANY(?)",
            (tree.resolve(db, name)[0], ["flush", "reflection", "thread"]),
        )
        return [person for (person,) in rows]
