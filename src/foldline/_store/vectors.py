"""The embedding of each message, by message key and embeddings model."""

from collections.abc import Mapping, Sequence

from foldline._store.codec import to_name
from foldline._store.store import Store


def load_vectors(store: Store, keys: Sequence[str], model: str) -> dict[str, bytes]:
    rows = store.rows(
        "SELECT message, vector FROM vectors WHERE model = ? AND message = ANY(?)",
        (to_name(model), list(keys)),
    )
    return dict(rows)


def lacking_vectors(store: Store, keys: Sequence[str], model: str) -> list[str]:
    rows = store.rows(
        "SELECT key FROM messages m WHERE key = ANY(?)"
        " AND NOT EXISTS (SELECT 1 FROM vectors WHERE message = m.key AND model = ?)",
        (list(keys), to_name(model)),
    )
    lacking = {key for (key,) in rows}
    return [key for key in keys if key in lacking]


def save_vectors(store: Store, vectors: Mapping[str, bytes], model: str) -> None:
    """A vector is dropped if its message has been forgotten meanwhile."""
    with store.db.writing() as db:
        db.executemany(
            "INSERT INTO vectors SELECT key, ?, ? FROM messages WHERE key = ?"
            " ON CONFLICT (message, model) DO UPDATE SET vector = excluded.vector",
            ((to_name(model), vector, key) for key, vector in vectors.items()),
        )
