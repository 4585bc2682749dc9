"""A store in one SQLite file. Writers share one connection, and each reader has its own."""

import math
import os
import re
import sqlite3
import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from foldline._base import forking
from foldline._base.errors import Unavailable
from foldline._store import database
from foldline._store.codec import to_text
from foldline._store.database import MEMORY, Connection, Rows

_BUSY_SECONDS = 5
_IDLE_READERS = 4
# How long a purge waits for readers: in total, and per attempt, during which writers are blocked.
_PURGE_SECONDS, _TRUNCATE_SECONDS = 60, 0.1
# Before this format, free space could hold copies of rows, which no later delete would reach.
_OVERWRITES_SINCE = 8
_UPGRADE_SECONDS = 600
# A file of this size is rewritten in about half a second, which live calls can wait out.
_REWRITTEN_BYTES = 64 * 2**20
_ANY = re.compile(r"= ANY\((\?\d*)\)")


class Sqlite:
    def __init__(self, path: str) -> None:
        self.path = path if path == MEMORY else str(Path(path).absolute())
        self._lock = forking.lock()
        self._writer: sqlite3.Connection | None = None
        self._readers: list[sqlite3.Connection] = []
        self._locked_out = self._closed = False
        if self.path != MEMORY:
            # SQLite tracks its file locks per process. A child would inherit that state but not
            # the locks, so the parent's close would delete the WAL that the child is writing.
            forking.before(self, Sqlite._disconnect)
        try:
            self._open()
        except (OSError, ValueError, sqlite3.Error, Unavailable) as error:
            self.close()
            raise Unavailable(f"Cannot open the store {self.path}: {error}.") from None

    def _open(self) -> None:
        if self.path != MEMORY:
            Path(self.path).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # SQLite gives the write-ahead log this file's mode. It is never opened here once it
            # exists: closing it would drop the locks of this process's other connections.
            if not os.path.exists(self.path):
                os.close(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600))
        with self._lock:
            db = self._writer = self._connect(_BUSY_SECONDS)
            version = _version(db)
            current = database.check_version(version)
            if self.path != MEMORY and not current:
                os.chmod(self.path, 0o600)
            _use_wal(db)
            if 0 < version < _OVERWRITES_SINCE:
                _drop_stale_text(db)
        if not current:
            with self.writing(durable=True) as new:
                _migrate(new)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        # A store in memory has only the one connection.
        connection = self._as_writer if self.path == MEMORY else self._as_reader
        with connection() as db, db:
            db.execute("BEGIN")
            yield _Connection(db)

    @contextmanager
    def writing(self, *, durable: bool = False) -> Iterator[Connection]:
        with self._as_writer() as db, db:
            db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            self._begin(db)
            yield _Connection(db)

    def _begin(self, db: sqlite3.Connection) -> None:
        """After one writer times out, those queued behind it fail fast until one succeeds."""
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
        """Truncate the WAL, which still holds the old versions of overwritten pages."""
        self._rewrite_if_small()
        deadline = time.monotonic() + _PURGE_SECONDS
        while self.path != MEMORY and not self._empty_log():
            if time.monotonic() > deadline:
                raise Unavailable(
                    "Another process is reading the store, so deleted text is still in its "
                    "write-ahead log. It goes at the next `forget` or `gc`, or when the last "
                    "process closes the store."
                )
            time.sleep(_TRUNCATE_SECONDS * 2)

    def _rewrite_if_small(self) -> None:
        """Moving a row can leave a copy in a page's unused part, which only a rewrite removes."""
        with self._as_writer() as db:
            query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            if self.path != MEMORY and db.execute(query).fetchone()[0] <= _REWRITTEN_BYTES:
                _try_execute(db, "VACUUM", math.inf)

    def _empty_log(self) -> bool:
        with forking.lock(), _as_unavailable(), closing(self._connect(_TRUNCATE_SECONDS)) as db:
            # TRUNCATE blocks writers, so let PASSIVE do as much of the copying as it can.
            db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
            return not db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._disconnect()

    def _disconnect(self) -> None:
        self._close_readers()
        if self._writer:
            self._writer.close()
        self._writer, self._locked_out = None, False

    def _close_readers(self) -> None:
        with suppress(IndexError):
            while True:
                self._readers.pop().close()

    def _connect(self, busy_seconds: float) -> sqlite3.Connection:
        if self._closed:
            raise Unavailable("The store failed: it is closed.")
        # With mode=rw, a file that was deleted meanwhile is not recreated empty.
        uri = self.path if self.path == MEMORY else f"{Path(self.path).as_uri()}?mode=rw"
        db = sqlite3.connect(
            uri, busy_seconds, isolation_level=None, check_same_thread=False, uri=True
        )
        db.execute("PRAGMA foreign_keys = ON")
        # Always on: any write that moves or replaces a row could leave a copy behind.
        db.execute("PRAGMA secure_delete = ON")
        return db

    @contextmanager
    def _as_writer(self) -> Iterator[sqlite3.Connection]:
        with self._lock, _as_unavailable():
            self._writer = self._writer or self._connect(_BUSY_SECONDS)
            yield self._writer

    @contextmanager
    def _as_reader(self) -> Iterator[sqlite3.Connection]:
        with forking.lock(), _as_unavailable():
            try:
                db = self._readers.pop()
            except IndexError:
                db = self._connect(_BUSY_SECONDS)
            try:
                yield db
            finally:
                if len(self._readers) < _IDLE_READERS:
                    self._readers.append(db)
                else:
                    db.close()
                if self._closed:
                    self._close_readers()


@contextmanager
def _as_unavailable() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise Unavailable(f"The store failed: {error}.") from error


class _Connection:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def execute(self, query: str, parameters: Sequence[Any] = (), /) -> Rows:
        if "= ANY(" in query:
            query = _ANY.sub(r"IN (SELECT value FROM json_each(\1))", query)
            parameters = [to_text(p) if isinstance(p, list) else p for p in parameters]
        return self._db.execute(query, parameters)

    def executemany(self, query: str, rows: Iterable[Sequence[Any]], /) -> None:
        self._db.executemany(query, rows)

    def stream(self, query: str) -> Generator[Any, None, None]:
        yield from self._db.execute(query)

    def resume_ids(self) -> None:
        """SQLite does this automatically."""


def _version(db: sqlite3.Connection) -> int:
    """Refuses a file that is not ours, before anything is written."""
    owner, version, tables = db.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if owner != database.APPLICATION_ID and tables:
        raise Unavailable("it is another program's database")
    return int(version)


def _use_wal(db: sqlite3.Connection) -> None:
    # This pragma does not wait for another process that opens a new file at the same moment.
    deadline = time.monotonic() + _BUSY_SECONDS
    while not _try_execute(db, "PRAGMA journal_mode = WAL", deadline):
        time.sleep(0.02)


def _drop_stale_text(db: sqlite3.Connection) -> None:
    """Rewrite an old file once, unless another process that opens it does so first."""
    deadline = time.monotonic() + _UPGRADE_SECONDS
    while _version(db) < _OVERWRITES_SINCE and not _try_execute(db, "VACUUM", deadline):
        time.sleep(0.2)


def _try_execute(db: sqlite3.Connection, statement: str, deadline: float) -> bool:
    """False if the file is busy and there is time to try again."""
    try:
        db.execute(statement)
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
            raise
        return False
    return True


def _migrate(db: Connection) -> None:
    """Runs inside the caller's transaction, so a file is upgraded whole or not at all."""
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if not database.check_version(version):
        for statement in database.migration_statements(version):
            db.execute(statement)
        db.execute(f"PRAGMA application_id = {database.APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {len(database.MIGRATIONS)}")
