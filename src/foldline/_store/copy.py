"""Copy a whole store, as a backup or to move it between SQLite and PostgreSQL."""

from contextlib import closing
from itertools import islice

from foldline._base.errors import FoldlineError
from foldline._store import database
from foldline._store.database import Connection
from foldline._store.store import Store

_BATCH_ROWS = 100


def copy(source: Store, target: Store) -> int:
    """Copy one snapshot atomically, keeping every id. Returns the count of conversations."""
    with source.db.reading() as old, target.db.writing(durable=True) as new:
        _check_empty(new, target)
        for table in database.tables():
            with closing(old.stream(f"SELECT * FROM {table}")) as rows:
                while batch := list(islice(rows, _BATCH_ROWS)):
                    places = ", ".join("?" * len(batch[0]))
                    new.executemany(f"INSERT INTO {table} VALUES ({places})", batch)
        new.resume_ids()
        return int(new.execute("SELECT count(*) FROM conversations").fetchone()[0])


def _check_empty(db: Connection, store: Store) -> None:
    if any(db.execute(f"SELECT 1 FROM {table} LIMIT 1").fetchone() for table in database.tables()):
        raise FoldlineError(f"{store.path} is not empty, and a store is copied only to a new one.")
