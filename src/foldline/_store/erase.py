"""Erase conversations, on request or by age."""

from foldline._store import tree
from foldline._store.database import Connection
from foldline._store.store import Store


def forget(store: Store, name: str) -> tuple[str, int, list[str]]:
    """Returns its id, how many messages were its alone, and who shares its start."""
    with store.db.writing(durable=True) as db:
        conversation, _ = tree.resolve(db, name)
        sharers = _sharers(db, conversation)
        _remove(db, conversation)
        removed = _sweep(db)
    store.db.purge()
    return conversation, removed, sharers


def idle(store: Store, since: float) -> list[str]:
    """The conversations that have made no call since then, the oldest first."""
    with store.db.reading() as db:
        query = "SELECT id FROM conversations WHERE updated < ? ORDER BY updated"
        return [id for (id,) in db.execute(query, (since,))]


def expire(store: Store, since: float) -> tuple[int, int]:
    """Forget the idle conversations. Counts them, and the messages that they alone held."""
    gone = 0
    # Each in a transaction of its own, so that live calls wait for one at most.
    for id in idle(store, since):
        with store.db.writing() as db:
            query = "SELECT 1 FROM conversations WHERE id = ? AND updated < ?"
            if db.execute(query, (id, since)).fetchone():
                _remove(db, id)
                gone += 1
    with store.db.writing(durable=True) as db:
        removed = _sweep(db)
        # The others went with their conversations.
        outputs = db.execute("DELETE FROM outputs WHERE point IS NULL AND time < ?", (since,))
        freed = gone or removed or outputs.rowcount
    if freed:
        store.db.purge()
    return gone, removed


def _sharers(db: Connection, conversation: str) -> list[str]:
    """The conversations that it branches from, and those that branch from it."""
    rows = db.execute(
        "SELECT child.conversation FROM points own JOIN points child ON child.parent = own.id"
        " WHERE own.conversation = ?1"
        " UNION SELECT up.conversation FROM points own JOIN points up ON up.id = own.parent"
        " WHERE own.conversation = ?1",
        (conversation,),
    )
    return sorted(id for (id,) in rows if id != conversation)


def _remove(db: Connection, conversation: str) -> None:
    """Delete a conversation but for the start that its forks share. `sweep` comes next."""
    forks = db.execute(
        "SELECT child.conversation, child.parent FROM points own"
        " JOIN points child ON child.parent = own.id"
        " JOIN conversations c ON c.id = child.conversation"
        " WHERE own.conversation = ?1 AND child.conversation != ?1 ORDER BY c.started",
        (conversation,),
    ).fetchall()
    for heir, point in forks:
        db.execute(
            tree.ANCESTORS + "UPDATE points SET conversation = ?"
            " WHERE id IN (SELECT id FROM chain WHERE conversation = ?)",
            (point, heir, conversation),
        )
    db.execute("DELETE FROM hidden WHERE conversation = ?", (conversation,))
    db.execute("DELETE FROM points WHERE conversation = ?", (conversation,))
    db.execute(
        "UPDATE conversations SET parent = (SELECT parent FROM conversations WHERE id = ?1)"
        " WHERE parent = ?1",
        (conversation,),
    )
    db.execute("DELETE FROM conversations WHERE id = ?", (conversation,))


def _sweep(db: Connection) -> int:
    """Delete the messages that no point holds, and count them."""
    # Not NOT IN, which PostgreSQL makes quadratic once the points outgrow its working memory.
    unheld = "SELECT key FROM messages EXCEPT SELECT message FROM points"
    return db.execute(f"DELETE FROM messages WHERE key IN ({unheld})").rowcount
