"""The Responses replies that a client may continue by id, each with the input that it answers.

`messages` cannot stand in for an input: it keeps one spelling of each message, with the item ids
of whoever sent it first. So an input is stored as the exact items that it adds to a shorter one.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from foldline._base import jsonutil
from foldline._base.history import chain
from foldline._base.jsonutil import Json
from foldline._store.codec import to_text
from foldline._store.database import Connection

_INPUTS = """
    WITH RECURSIVE up (parent, items, back) AS (
        SELECT parent, items, 0 FROM inputs WHERE id = ?
        UNION ALL
        SELECT i.parent, i.items, back + 1 FROM inputs i JOIN up ON i.id = up.parent
    )
    SELECT items FROM up ORDER BY back DESC
"""
# No history holds a conversation's latest reply yet, but its client may go on from it.
_IS_LATEST = """EXISTS (
    SELECT 1 FROM conversations c WHERE c.id = replies.conversation AND c.head = replies.request
)"""


class Reply(NamedTuple):
    """A reply as its client knows it, and as the server holds it."""

    user: str
    output: list[Json]
    # The id of its last round, and our answers to the `recall` calls that are open there.
    last_round: str
    answers: list[Json]
    # The count and the hash of the items that the server holds under that id.
    held: int
    held_hash: str


class Place(NamedTuple):
    """A reply's conversation, and the points before and after its output."""

    conversation: str
    request: str
    point: str


def save(
    db: Connection, id: str, reply: Reply, place: Place, items: Sequence[Any], keys: Sequence[str]
) -> None:
    """`keys` are those of `items` in `messages`. A forgotten conversation gets nothing saved."""
    if db.execute("SELECT 1 FROM conversations WHERE id = ?", (place.conversation,)).fetchone():
        input = _save_input(db, items, keys, reply.user)
        db.execute(
            "INSERT INTO replies VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (id, input) DO UPDATE SET"
            " conversation = excluded.conversation, point = excluded.point, body = excluded.body",
            (to_text(id), input, *place, to_text(reply._asdict())),
        )


def load(db: Connection, id: str) -> tuple[Reply, list[Any]] | None:
    """A reply and its input. An id that a server gave out twice names neither reply."""
    query = "SELECT input, body FROM replies WHERE id = ? LIMIT 2"
    if len(rows := db.execute(query, (to_text(id),)).fetchall()) != 1:
        return None
    [(input, body)] = rows
    entries = [each for (text,) in db.execute(_INPUTS, (input,)) for each in jsonutil.loads(text)]
    keys = {entry for entry in entries if isinstance(entry, str)}
    if len(bodies := _messages(db, keys)) < len(keys):
        return None
    items = [jsonutil.loads(bodies[e]) if isinstance(e, str) else e[0] for e in entries]
    return Reply(**jsonutil.loads(body)), items


def inputs_of(db: Connection, conversation: str) -> list[str]:
    """The inputs of its replies. A fork's first reply was recorded under its parent."""
    rows = db.execute(
        "SELECT input FROM replies WHERE conversation = ?1 UNION SELECT input FROM replies"
        " WHERE point IN (SELECT id FROM points WHERE conversation = ?1)",
        (conversation,),
    )
    return [input for (input,) in rows]


def prune(db: Connection, inputs: list[str]) -> None:
    """Delete these inputs and those before them, but for what a surviving conversation needs."""
    while inputs:
        db.execute(
            f"DELETE FROM replies WHERE input = ANY(?) AND NOT {_IS_LATEST}"
            " AND NOT EXISTS (SELECT 1 FROM points WHERE points.id = replies.point)",
            (inputs,),
        )
        rows = db.execute(
            "DELETE FROM inputs WHERE id = ANY(?)"
            " AND NOT EXISTS (SELECT 1 FROM inputs child WHERE child.parent = inputs.id)"
            f" AND NOT EXISTS (SELECT 1 FROM replies WHERE input = inputs.id AND {_IS_LATEST})"
            " RETURNING parent",
            (inputs,),
        ).fetchall()
        inputs = list({parent for (parent,) in rows if parent})


def _save_input(db: Connection, items: Sequence[Any], keys: Sequence[str], user: str) -> str:
    ids = chain(map(jsonutil.content_hash, items), user)
    stored = {id for (id,) in db.execute("SELECT id FROM inputs WHERE id = ANY(?)", (ids,))}
    known = next((at + 1 for at in reversed(range(len(ids))) if ids[at] in stored), 0)
    if known < len(ids):
        bodies = _messages(db, keys[known:])
        new = zip(items[known:], keys[known:], strict=True)
        entries = [key if bodies.get(key) == to_text(item) else [item] for item, key in new]
        parent = ids[known - 1] if known else None
        db.execute("INSERT INTO inputs VALUES (?, ?, ?)", (ids[-1], parent, to_text(entries)))
    return ids[-1]


def _messages(db: Connection, keys: Iterable[str]) -> dict[str, str]:
    rows = db.execute("SELECT key, body FROM messages WHERE key = ANY(?)", (list(keys),))
    return dict(rows.fetchall())
