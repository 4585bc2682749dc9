"""A store in one SQLite file, through one connection that threads share."""

import os
import re
import sqlite3
import threading
import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from foldline import _json
from foldline._errors import Unavailable
from foldline._store import schema
from foldline._store.database import Connection, Rows

_BUSY_SECONDS = 5
_ANY = re.compile(r"= ANY\((\?\d*)\)")


class Sqlite:
    def __init__(self, path: str) -> None:
        self.path = path if path == ":memory:" else str(Path(path).absolute())
        self._lock = threading.RLock()
        self._locked_out = False
        self._durable: bool | None = None
        try:
            self._open()
        except (OSError, ValueError, sqlite3.Error, Unavailable) as error:
            raise Unavailable(f"Cannot open the store {self.path}: {error}.") from None

    def _open(self) -> None:
        if self.path != ":memory:":
            Path(self.path).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # SQLite gives the write-ahead log this file's mode. It is never opened here once it
            # exists: closing it would drop the locks of this process's other connections.
            if not os.path.exists(self.path):
                os.close(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600))
        self._db = sqlite3.connect(
            self.path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        current = _is_current(self._db)
        if self.path != ":memory:" and not current:
            os.chmod(self.path, 0o600)
        self._use_wal()
        self._db.execute("PRAGMA foreign_keys = ON")
        if not current:
            with self.writing(durable=True) as db:
                _migrate(db)

    def _use_wal(self) -> None:
        # This pragma does not wait for another process that opens a new file at the same moment.
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                self._db.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.02)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._connection() as db, db:
            db.execute("BEGIN")
            yield _Connection(db)

    @contextmanager
    def writing(self, *, durable: bool = False) -> Iterator[Connection]:
        with self._connection() as db, db:
            if durable != self._durable:
                db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                self._durable = durable
            self._begin(db)
            yield _Connection(db)

    def _begin(self, db: sqlite3.Connection) -> None:
        """Writers wait in turn, so once one has given up, the rest only try until one gets in."""
        try:
            db.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                self._locked_out = True
                db.execute("PRAGMA busy_timeout = 10")
            raise
        if self._locked_out:
            self._locked_out = False
            db.execute(f"PRAGMA busy_timeout = {round(_BUSY_SECONDS * 1000)}")

    def purge(self) -> None:
        """Leave no deleted text in free pages or in the write-ahead log."""
        with self._connection() as db:
            db.execute("VACUUM")
            if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise Unavailable(
                    "Another process is reading the store, so deleted text is still in its "
                    "write-ahead log. It goes when the last process closes the store."
                )

    def close(self) -> None:
        with self._lock:
            self._db.close()

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                yield self._db
            except sqlite3.Error as error:
                raise Unavailable(f"The store failed: {error}.") from error


class _Connection:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def execute(self, query: str, parameters: Sequence[Any] = (), /) -> Rows:
        if "= ANY(" in query:
            # Most lists hold one value, and then SQLite needs no table of them.
            single = all(len(p) == 1 for p in parameters if isinstance(p, list))
            query = _without_any(query, single)
            parameters = [_listed(p, single) if isinstance(p, list) else p for p in parameters]
        return self._db.execute(query, parameters)

    def executemany(self, query: str, rows: Iterable[Sequence[Any]], /) -> None:
        self._db.executemany(query, rows)

    def stream(self, query: str) -> Generator[Any, None, None]:
        yield from self._db.execute(query)

    def resume_ids(self) -> None:
        """SQLite does so by itself."""


@lru_cache(512)
def _without_any(query: str, single: bool) -> str:
    return _ANY.sub(r"= \1" if single else r"IN (SELECT value FROM json_each(\1))", query)


def _listed(values: list[Any], single: bool) -> Any:
    return values[0] if single else _json.body(values).decode()


def _is_current(db: sqlite3.Connection) -> bool:
    """Refuses a file that is not ours, or is from a later release, before anything is written."""
    owner, version, tables = db.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if owner != schema.APPLICATION_ID and tables:
        raise Unavailable("it is another program's database")
    return schema.check_version(version)


def _migrate(db: Connection) -> None:
    """Runs inside the caller's transaction, so a file is upgraded whole or not at all."""
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if not schema.check_version(version):
        for statement in schema.statements(version):
            db.execute(statement)
        db.execute(f"PRAGMA application_id = {schema.APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {len(schema.MIGRATIONS)}")
