"""What is stored about images: their captions, and the copies downloaded for links."""

from collections.abc import Sequence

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
