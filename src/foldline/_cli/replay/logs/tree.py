"""Logs that are trees: a rewind keeps the old lines, and hangs new ones off an earlier line."""

from collections.abc import Iterable

from foldline._base.jsonutil import as_text


def live_branch(links: Iterable[tuple[object, object]]) -> set[int]:
    """The indexes from the last line up to its root, given each line's id and its parent's.

    A parent of None makes a root. Any other that names no earlier line means the line before,
    so a gap in a log loses nothing, and no cycle can form.
    """
    indexes: dict[str, int] = {}
    parents: list[int] = []
    for index, (own, parent) in enumerate(links):
        parents.append(-1 if parent is None else indexes.get(as_text(parent), index - 1))
        if name := as_text(own):
            indexes[name] = index
    branch, index = set(), len(parents) - 1
    while index >= 0:
        branch.add(index)
        index = parents[index]
    return branch
