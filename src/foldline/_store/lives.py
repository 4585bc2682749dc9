"""Read-only queries over all the calls of a conversation, to follow one message through them."""

from collections.abc import Mapping

from foldline._base import jsonutil
from foldline._base.plan import Edit, Fold, Plan
from foldline._store import codec
from foldline._store.store import Store


def count_calls(store: Store, conversation: str) -> int:
    query = "SELECT count(*) FROM calls WHERE conversation = ?"
    return int(store.rows(query, (conversation,))[0][0])


def plans_by_call(store: Store, conversation: str) -> dict[int, Plan]:
    """Each call's plan, by its row's id. A decision is decoded once, for all that share it."""
    query = "SELECT id, decisions FROM calls WHERE conversation = ? AND point IS NOT NULL"
    used = {id: jsonutil.loads(ids or "[]") for id, ids in store.rows(query, (conversation,))}
    folds: dict[int, Fold] = {}
    edits: dict[int, tuple[int, Edit]] = {}
    query = "SELECT id, kind, position, body FROM decisions WHERE id = ANY(?)"
    wanted = list(set().union(*used.values()))
    for id, kind, position, body in store.rows(query, (wanted,)) if wanted else ():
        if kind == "fold":
            folds[id] = codec.decode_fold(body, id)
        else:
            edits[id] = position, codec.decode_edit(body, id)
    return {
        call: Plan(
            next((folds[id] for id in ids if id in folds), None),
            dict(edits[id] for id in ids if id in edits),
        )
        for call, ids in used.items()
    }


def held_by_point(
    store: Store, conversation: str, keys: Mapping[int, str]
) -> dict[str, tuple[int, ...]]:
    """For the points on every branch that a call took: which of these messages each history has.

    `keys` holds each message's key by its index. The indexes come back in order.
    """
    rows = store.rows(
        "WITH RECURSIVE chain (id, parent, message, length) AS ("
        " SELECT p.id, p.parent, p.message, c.length FROM calls c JOIN points p ON p.id = c.point"
        " WHERE c.conversation = ?1 AND c.length > ?2 UNION"
        " SELECT p.id, p.parent, p.message, length - 1 FROM points p"
        " JOIN chain ON p.id = chain.parent WHERE length - 1 > ?2)"
        " SELECT id, parent, message, length FROM chain ORDER BY length",
        (conversation, min(keys)),
    )
    held: dict[str, tuple[int, ...]] = {}
    for id, parent, message, length in rows:
        before = held.get(parent, ())
        held[id] = (*before, length - 1) if keys.get(length - 1) == message else before
    return held
