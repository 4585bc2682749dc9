"""What the store needs of a database. Its every failure is `Unavailable`.

Queries are written once, in the SQL that SQLite and PostgreSQL share. Parameters are `?` or `?1`,
and `= ANY(?)` takes a list.
"""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from foldline._base.errors import Unavailable


class Interrupted(Unavailable):
    """The connection broke during a transaction, which may or may not have been committed."""


class Rows(Protocol):
    @property
    def rowcount(self) -> int: ...
    def fetchone(self) -> Any: ...
    def fetchall(self) -> list[Any]: ...
    def __iter__(self) -> Iterator[Any]: ...


class Connection(Protocol):
    def execute(self, query: str, parameters: Sequence[Any] = (), /) -> Rows: ...
    def executemany(self, query: str, rows: Iterable[Sequence[Any]], /) -> None: ...

    def stream(self, query: str) -> Generator[Any, None, None]:
        """Rows that may not fit in memory together."""

    def resume_ids(self) -> None:
        """After rows came with ids of their own: generate the next ones from there."""


class Database(Protocol):
    # Fit to print: it holds no password.
    path: str

    def reading(self) -> AbstractContextManager[Connection]:
        """One snapshot. It holds up no writer, unless the store is in memory."""

    def writing(self, *, durable: bool = False) -> AbstractContextManager[Connection]:
        """One writer at a time, among all the processes that use the store.

        Every write survives a crash of the process. A durable one survives a power cut too.
        """

    def purge(self) -> None:
        """Drop the copies of deleted rows, as far as that can be done beside live calls."""

    def close(self) -> None: ...
