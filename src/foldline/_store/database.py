"""What SQLite and PostgreSQL stores share: the interface, the migrations and the addresses.

Queries are written once, in the SQL that both accept. Parameters are `?` or `?1`, and `= ANY(?)`
takes a list. Every database error is raised as `Unavailable`.
"""

import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from foldline._base.errors import FoldlineError, Unavailable
from foldline._base.settings import POSTGRES

APPLICATION_ID = 0x466F6C64  # "Fold"

# A store's format is the number of migrations applied to it. Never edit a released migration.
_FILES = sorted(Path(__file__).with_name("migrations").glob("*.sql"))
MIGRATIONS = tuple(file.read_text("utf-8") for file in _FILES)

MEMORY = ":memory:"
_DEFAULT_SCHEMA = "foldline"
# PostgreSQL truncates a longer name, and two tenants could then end up in one schema.
_SCHEMA = re.compile(r"[a-z][a-z0-9_]{0,62}")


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
        """Iterate over a result that may not fit in memory."""

    def resume_ids(self) -> None:
        """After inserting rows with explicit ids, make generated ids continue from the highest."""


class Database(Protocol):
    # The address without its password.
    path: str

    def reading(self) -> AbstractContextManager[Connection]:
        """A snapshot transaction. It blocks no writer, unless the store is in memory."""

    def writing(self, *, durable: bool = False) -> AbstractContextManager[Connection]:
        """One writer at a time, among all the processes that use the store.

        Every write survives a crash of the process. A durable one survives a power cut too.
        """

    def purge(self) -> None:
        """Remove leftover copies of deleted rows, as far as possible while calls are running."""

    def close(self) -> None: ...


def check_version(version: int) -> bool:
    """Whether a store is current. One from a later release is refused."""
    if version > len(MIGRATIONS):
        raise Unavailable(f"its format {version} is from a later Foldline; upgrade to open it")
    return version == len(MIGRATIONS)


def migration_statements(version: int) -> list[str]:
    """The statements that upgrade a store from this version, in SQLite's types."""
    script = re.sub(r"--.*", "", "\n".join(MIGRATIONS[version:]))
    return [statement for statement in map(str.strip, script.split(";")) if statement]


def tables() -> list[str]:
    """The table names, each after the tables that it references."""
    return re.findall(r"^CREATE TABLE (\w+)", "\n".join(migration_statements(0)), re.MULTILINE)


class Url(NamedTuple):
    """A PostgreSQL URL. Its parameter `schema` is ours, and the rest is libpq's."""

    server: str
    schema: str

    @classmethod
    def parse(cls, address: str) -> "Url":
        start, _, query = address.strip().partition("?")
        pairs = [pair for pair in query.split("&") if pair]
        ours = [pair.removeprefix("schema=") for pair in pairs if pair.startswith("schema=")]
        theirs = "&".join(pair for pair in pairs if not pair.startswith("schema="))
        schema = ours[-1] if ours else _DEFAULT_SCHEMA
        if not _SCHEMA.fullmatch(schema):
            raise FoldlineError(
                "The store's schema takes small letters, digits and _, and at most 63 of them "
                "with the tenant's name."
            )
        return cls(f"{start}?{theirs}" if theirs else start, schema)

    @property
    def address(self) -> str:
        return f"{self.server}{'&' if '?' in self.server else '?'}schema={self.schema}"


def is_postgres(address: str) -> bool:
    return address.startswith(POSTGRES)


def of_tenant(address: str, tenant: str) -> str:
    """A store of the tenant's own: a file beside this one, or a schema in the same database."""
    if address == MEMORY:
        return address
    if is_postgres(address):
        url = Url.parse(address)
        return url._replace(schema=f"{url.schema}_{tenant}").address
    path = Path(address)
    return str(path.parent / f"{path.stem}.{tenant}{path.suffix}")
