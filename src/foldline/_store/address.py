"""What the setting `store` may say, and where it puts each tenant."""

import re
from pathlib import Path
from typing import NamedTuple

from foldline._base.errors import FoldlineError
from foldline._base.settings import POSTGRES

MEMORY = ":memory:"
_DEFAULT_SCHEMA = "foldline"
# PostgreSQL cuts a longer name short, and two tenants could then end up in one schema.
_SCHEMA = re.compile(r"[a-z][a-z0-9_]{0,62}")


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
