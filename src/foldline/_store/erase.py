"""Erase conversations, on request or by age. The work is proportional to what is erased."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from foldline._base import jsonutil
from foldline._base.markup import MEMORY_LINES, MEMORY_OPENS, MEMORY_THREAD
from foldline._store import codec, histories, replies
from foldline._store.database import Connection
from foldline._store.store import Store

_BATCH_OUTPUTS = 50
_ERASED = "The message was erased along with a fork of this conversation."


def forget(store: Store, name: str, relatives: Sequence[str] = ()) -> tuple[str, int, list[str]]:
    """Returns its id, the count of deleted messages, and the conversations sharing its start."""
    with store.db.writing(durable=True) as db:
        conversation, _ = histories.resolve(db, name)
        ids = dict.fromkeys([*relatives, conversation])
        sharers = {other for id in ids for other in _sharers(db, id)}.difference(ids)
        removed = sum(_remove(db, id) for id in ids)
    store.db.purge()
    return conversation, removed, sorted(sharers)


def forget_all(store: Store, ids: Iterable[str]) -> int:
    """Returns the count of deleted messages. Unknown ids are skipped."""
    with store.db.reading() as db:
        # Delete forks before parents, or each fork in turn would inherit the shared points.
        query = "SELECT id FROM conversations WHERE id = ANY(?) ORDER BY started DESC"
        known = db.execute(query, (list(ids),)).fetchall()
    removed = 0
    for (id,) in known:
        with _yielding_write(store) as db:
            removed += _remove(db, id)
    store.db.purge()
    return removed


def idle(store: Store, since: float) -> list[str]:
    """The conversations that have made no call since then, the newest first."""
    with store.db.reading() as db:
        query = "SELECT id FROM conversations WHERE updated < ? ORDER BY updated DESC"
        return [id for (id,) in db.execute(query, (since,))]


def expire(store: Store, since: float) -> tuple[int, int]:
    """Forget the idle conversations. Returns their count, and that of deleted messages."""
    gone = removed = 0
    for id in idle(store, since):
        with _yielding_write(store) as db:
            query = "SELECT 1 FROM conversations WHERE id = ? AND updated < ?"
            if db.execute(query, (id, since)).fetchone():
                removed += _remove(db, id)
                gone += 1
    _expire_outputs(store, since)
    with store.db.writing() as db:
        db.execute("DELETE FROM issued WHERE time < ?", (since,))
    # Purge even if nothing was deleted: the last run may have been interrupted before its purge.
    store.db.purge()
    return gone, removed


def _expire_outputs(store: Store, since: float) -> None:
    """Delete old outputs that belong to no conversation. The others are deleted with theirs."""
    old = "FROM outputs WHERE point IS NULL AND time < ?1"
    query = f"DELETE {old} AND handle IN (SELECT handle {old} LIMIT {_BATCH_OUTPUTS})"
    while True:
        with _yielding_write(store) as db:
            if not db.execute(query, (since,)).rowcount:
                return


@contextmanager
def _yielding_write(store: Store) -> Iterator[Connection]:
    """A write, then an equally long pause, so that SQLite's polling writers do not starve."""
    with store.db.writing() as db:
        started = time.monotonic()
        yield db
    time.sleep(time.monotonic() - started)


def _sharers(db: Connection, conversation: str) -> list[str]:
    """The conversations that it branches from, and those that branch from it."""
    rows = db.execute(
        "SELECT child.conversation FROM points own JOIN points child ON child.parent = own.id"
        " WHERE own.conversation = ?1"
        " UNION SELECT up.conversation FROM points own JOIN points up ON up.id = own.parent"
        " WHERE own.conversation = ?1"
        " UNION SELECT c.id FROM points own JOIN conversations c ON c.head = own.id"
        " WHERE own.conversation = ?1"
        " UNION SELECT p.conversation FROM conversations c JOIN points p ON p.id = c.head"
        " WHERE c.id = ?1",
        (conversation,),
    )
    return sorted(id for (id,) in rows if id != conversation)


def _listed(db: Connection, conversations: list[str]) -> set[int]:
    """The decisions that made these conversations' views."""
    rows = db.execute(
        "SELECT decisions FROM calls WHERE conversation = ANY(?1) AND decisions IS NOT NULL"
        " UNION SELECT decisions FROM conversations c JOIN points p ON p.conversation = c.id"
        " JOIN plans ON point = p.id AND c.person IN (plans.person, '*') WHERE c.id = ANY(?1)"
        " UNION SELECT decisions FROM conversations c"
        " JOIN plans ON point = head AND plans.person = c.person WHERE c.id = ANY(?1)",
        (conversations,),
    )
    return {id for (ids,) in rows for id in jsonutil.loads(ids)}


def _is_personal(kind: str, body: str) -> bool:
    if kind == "fold":
        return bool(jsonutil.loads(body).get("personal", True))
    edit = codec.decode_edit(body, 0)
    return bool(edit.hidden) or any(
        mark in edit.note for mark in (MEMORY_OPENS, MEMORY_LINES, MEMORY_THREAD)
    )


def _remove_from_shared_points(db: Connection, conversation: str) -> None:
    """Delete what a model wrote for a conversation, where no cascade from its points reaches."""
    if not (sharers := _sharers(db, conversation)):
        return
    same_person = db.execute(
        "SELECT other.id FROM conversations c, conversations other WHERE c.id = ?"
        " AND other.id = ANY(?) AND (other.person IN (c.person, '*') OR c.person = '*')",
        (conversation, sharers),
    )
    own = sorted(id for (id,) in same_person)
    ids = _listed(db, [conversation]) - _listed(db, own)
    rows = db.execute("SELECT id, kind, body FROM decisions WHERE id = ANY(?)", (list(ids),))
    personal = [id for id, kind, body in rows.fetchall() if _is_personal(kind, body)]
    db.execute("DELETE FROM decisions WHERE id = ANY(?)", (personal,))
    if own:
        db.execute(
            "UPDATE jobs SET conversation = ? WHERE conversation = ?", (own[0], conversation)
        )
        return
    db.execute(
        "DELETE FROM thread_parts"
        " WHERE (point, start) IN (SELECT point, start FROM jobs WHERE conversation = ?)",
        (conversation,),
    )
    db.execute("DELETE FROM jobs WHERE conversation = ?", (conversation,))


def _remove(db: Connection, conversation: str) -> int:
    """Delete a conversation, except the prefix that its forks share. Counts deleted messages."""
    _remove_from_shared_points(db, conversation)
    forks = db.execute(
        "SELECT child.conversation, child.parent, c.started FROM points own"
        " JOIN points child ON child.parent = own.id"
        " JOIN conversations c ON c.id = child.conversation"
        " WHERE own.conversation = ?1 AND child.conversation != ?1"
        " UNION SELECT c.id, c.head, c.started FROM points own"
        " JOIN conversations c ON c.head = own.id WHERE own.conversation = ?1 AND c.id != ?1"
        " ORDER BY 3",
        (conversation,),
    ).fetchall()
    # At each point where forks branch off, the oldest fork inherits the prefix.
    heirs: dict[str, str] = {}
    for fork, point, _ in forks:
        heirs.setdefault(point, fork)
    for point, heir in heirs.items():
        db.execute(
            histories.ANCESTORS + "UPDATE points SET conversation = ?"
            " WHERE id IN (SELECT id FROM chain WHERE conversation = ?)",
            (point, heir, conversation),
        )
    # Its first calls were recorded as its ancestors', and may quote its prompt or its messages.
    rows = db.execute(
        "WITH RECURSIVE up (id) AS (SELECT parent FROM conversations WHERE id = ?"
        " UNION SELECT c.parent FROM conversations c JOIN up ON c.id = up.id)"
        " SELECT calls.id, error FROM calls JOIN up ON conversation = up.id"
        " WHERE error IS NOT NULL OR broke LIKE ?",
        (conversation, '{"cause":"system",%'),
    )
    for id, error in rows.fetchall():
        left = jsonutil.loads(error) | {"message": _ERASED} if error else {"cause": "system"}
        column = "error" if error else "broke"
        db.execute(f"UPDATE calls SET {column} = ? WHERE id = ?", (codec.to_text(left), id))
    db.execute("DELETE FROM hidden WHERE conversation = ?", (conversation,))
    inputs = replies.inputs_of(db, conversation)
    query = "DELETE FROM points WHERE conversation = ? RETURNING message"
    keys = [key for (key,) in db.execute(query, (conversation,)).fetchall()]
    db.execute(
        "UPDATE conversations SET parent = (SELECT parent FROM conversations WHERE id = ?1)"
        " WHERE parent = ?1",
        (conversation,),
    )
    db.execute("DELETE FROM conversations WHERE id = ?", (conversation,))
    replies.prune(db, inputs)
    return db.execute(
        "DELETE FROM messages WHERE key = ANY(?)"
        " AND NOT EXISTS (SELECT 1 FROM points WHERE message = messages.key)",
        (keys,),
    ).rowcount
