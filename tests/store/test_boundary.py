"""Only `_store` knows the tables."""

import ast
import re
from pathlib import Path

import pytest

import foldline

PACKAGE = Path(foldline.__file__).parent
SQL = re.compile(r"\b(SELECT |INSERT INTO |DELETE FROM |UPDATE \w+ SET |CREATE TABLE |PRAGMA )")


def uses_of_the_database(source):
    """The lines with SQL in a string, or with an attribute named `db`."""
    return [
        node.lineno
        for node in ast.walk(ast.parse(source))
        if (isinstance(node, ast.Constant) and SQL.search(str(node.value)))
        or (isinstance(node, ast.Attribute) and node.attr == "db")
    ]


def test_no_sql_is_outside_the_store():
    files = {file.relative_to(PACKAGE).as_posix(): file for file in PACKAGE.rglob("*.py")}
    found = {
        name: lines
        for name, file in files.items()
        if not name.startswith("_store/")
        if (lines := uses_of_the_database(file.read_text("utf-8")))
    }
    assert found == {}


@pytest.mark.parametrize(
    "source", ["core.store.db.reading()", 'run(f"SELECT {a} FROM jobs")', '"UPDATE jobs SET a = 1"']
)
def test_the_check_sees_sql(source):
    assert uses_of_the_database(source) == [1]
