"""The store's format: its version is the number of migrations that it has had.

A released migration is never edited: a change is a new one at the end.
"""

import re
from pathlib import Path

from foldline._base.errors import Unavailable

APPLICATION_ID = 0x466F6C64  # "Fold"

_FILES = sorted(Path(__file__).with_name("migrations").glob("*.sql"))
MIGRATIONS = tuple(file.read_text("utf-8") for file in _FILES)


def check_version(version: int) -> bool:
    """Whether a store is current. One from a later release is refused."""
    if version > len(MIGRATIONS):
        raise Unavailable(f"its format {version} is from a later Foldline; upgrade to open it")
    return version == len(MIGRATIONS)


def statements(version: int) -> list[str]:
    """What makes a store of this version current, in SQLite's types."""
    script = re.sub(r"--.*", "", "\n".join(MIGRATIONS[version:]))
    return [statement for statement in map(str.strip, script.split(";")) if statement]


def tables() -> list[str]:
    """Each comes after those that it refers to."""
    return re.findall(r"^CREATE TABLE (\w+)", "\n".join(statements(0)), re.MULTILINE)
