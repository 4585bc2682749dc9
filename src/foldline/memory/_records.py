"""The records that describe a memory's files and their history."""

from typing import NamedTuple


class Source(NamedTuple):
    """Who made a change, and on what evidence."""

    conversation: str = ""
    handles: tuple[str, ...] = ()
    by: str = "model"


class File(NamedTuple):
    name: str
    description: str
    tokens: int
    pinned: bool
    # Why it cannot be read, if it cannot.
    problem: str = ""


class Commit(NamedTuple):
    id: str
    time: float
    subject: str
    source: Source
    names: tuple[str, ...]
    # It touches `system/`, and has no effect until the user accepts it.
    waiting: bool = False


class Pinned(NamedTuple):
    text: str
    # A sentence for each file that was cut or left out.
    cuts: tuple[str, ...] = ()


class Change(NamedTuple):
    """A file's text as its writer saw it, and as it should be. None is no file."""

    name: str
    before: str | None
    after: str | None
