"""What is derived from messages: embeddings, captions, and the copies downloaded for links."""

from collections.abc import Mapping, Sequence

from foldline._base.plan import Edit
from foldline._store import codec
from foldline._store.store import Store


def captions(store: Store, keys: Sequence[str]) -> dict[tuple[str, int], str]:
    """The captions of these messages' images, by message key and position."""
    query = "SELECT message, position, caption FROM captions WHERE message = ANY(?)"
    return {(key, at): caption for key, at, caption in store.rows(query, (list(keys),))}


def save_caption(store: Store, key: str, position: int, caption: str) -> None:
    """Nothing is saved if the message is not stored yet, or has been forgotten."""
    with store.db.writing() as db:
        db.execute(
            "INSERT INTO captions SELECT key, ?, ? FROM messages WHERE key = ?"
            " ON CONFLICT DO NOTHING",
            (position, caption, key),
        )


def image_edits(store: Store, points: Sequence[str]) -> dict[str, Edit]:
    """For each of these points, the earliest edit that holds copies of images."""
    rows = store.rows(
        "SELECT point, body, id FROM decisions"
        " WHERE kind = 'edit' AND point = ANY(?) ORDER BY id DESC",
        (list(points),),
    )
    edits = ((point, codec.decode_edit(body, id)) for point, body, id in rows)
    return {point: edit for point, edit in edits if edit.images}


def load_vectors(store: Store, keys: Sequence[str], model: str) -> dict[str, bytes]:
    rows = store.rows(
        "SELECT message, vector FROM vectors WHERE model = ? AND message = ANY(?)",
        (codec.to_name(model), list(keys)),
    )
    return dict(rows)


def lacking_vectors(store: Store, keys: Sequence[str], model: str) -> list[str]:
    rows = store.rows(
        "SELECT key FROM messages m WHERE key = ANY(?)"
        " AND NOT EXISTS (SELECT 1 FROM vectors WHERE message = m.key AND model = ?)",
        (list(keys), codec.to_name(model)),
    )
    lacking = {key for (key,) in rows}
    return [key for key in keys if key in lacking]


def save_vectors(store: Store, vectors: Mapping[str, bytes], model: str) -> None:
    """A vector is dropped if its message has been forgotten meanwhile."""
    with store.db.writing() as db:
        db.executemany(
            "INSERT INTO vectors SELECT key, ?, ? FROM messages WHERE key = ?"
            " ON CONFLICT (message, model) DO UPDATE SET vector = excluded.vector",
            ((codec.to_name(model), vector, key) for key, vector in vectors.items()),
        )
