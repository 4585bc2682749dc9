"""The ids under which the upstream keeps something for this store's tenant."""

from collections.abc import Collection

from foldline._base.jsonutil import content_hash
from foldline._store.store import Store


def holds(store: Store, id: object) -> bool:
    return bool(store.row("SELECT 1 FROM issued WHERE id = ?", (content_hash(id),)))


def add(store: Store, ids: Collection[object], now: float) -> None:
    with store.db.writing() as db:
        db.executemany(
            "INSERT INTO issued VALUES (?, ?) ON CONFLICT (id) DO UPDATE SET time = excluded.time",
            [(content_hash(id), now) for id in ids],
        )
