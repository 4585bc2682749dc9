"""One suite for both databases. tests/real runs it again, with a PostgreSQL server to use."""

import os
import uuid
from contextlib import closing

import pytest

from foldline._store import Store, database

SERVER = os.environ.get("STORE_TESTS_SERVER")


@pytest.fixture
def new_address(tmp_path):
    def make():
        name = f"store{uuid.uuid4().hex[:12]}"
        return f"{SERVER}?schema={name}" if SERVER else str(tmp_path / f"{name}.db")

    return make


@pytest.fixture
def address(new_address):
    return new_address()


def rows(address):
    """All that a store holds, by table."""
    with closing(Store(address)) as store:
        return _rows(store)


def _rows(store):
    with store.db.reading() as db:
        return {name: set(db.execute(f"SELECT * FROM {name}")) for name in database.tables()}


@pytest.fixture
def on_disk(tmp_path, address):
    """Whether a text is still held: in any byte of SQLite's files, or in a row of PostgreSQL."""
    if SERVER:
        with closing(Store(address)) as store:
            yield lambda text: text in repr(_rows(store))
    else:
        yield lambda text: any(text.encode() in file.read_bytes() for file in tmp_path.iterdir())


def pytest_collection_modifyitems(items):
    if SERVER:
        items[:] = [item for item in items if "new_address" in item.fixturenames]
