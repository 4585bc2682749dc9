"""Grade each block against the live request: active, related or far."""

import math
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from statistics import fmean

from foldline._base import cache as memo
from foldline._base import words
from foldline._base.history import History
from foldline._fold.brief.notes import Note, Notes
from foldline._fold.topics import without_switch

_READ_CHARACTERS = 1500
_SPOKEN = ("user", "reply", "command", "arguments", "path")
_COMMAND = re.compile(r"(?:^|&& |; |\| )([a-z][\w-]* [a-z][\w-]*)(?!\S)")
# The share of the best block's closeness that makes a block active, or related.
_ACTIVE, _RELATED = 0.6, 0.3
# Less similarity than this is chance.
_SIMILAR_TEXT, _SIMILAR_MEANING = 0.08, 0.05


class Grade(IntEnum):
    FAR = 0
    RELATED = 1
    ACTIVE = 2


def grade(
    history: History,
    notes: Notes,
    blocks: Sequence[range],
    live: range,
    nearness: Callable[[range], Mapping[int, float]],
) -> list[Grade]:
    """`live` is the live request with the work on it so far. A block that holds it is active."""
    starts = [block.start for block in blocks]
    held: list[set[str]] = [set() for _ in blocks]
    rounds: dict[int, set[str]] = {}
    for note in notes.texts:
        if note.text.source in _SPOKEN:
            rounds.setdefault(note.at, set()).update(_entities(note))
    focus = set[str]().union(*(found for at, found in rounds.items() if at in live))
    for at, found in rounds.items():
        if at < live.start:
            held[bisect_right(starts, at) - 1] |= found

    grades = _by_entities(held, focus, list(rounds.values()))
    if Grade.ACTIVE not in grades:
        # A request that has only just come has no vector, but the block that it continues may.
        near = nearness(live) or nearness(blocks[-1])
        by_words = _by_words(history, blocks, live)
        grades = list(map(max, grades, by_words, _by_meaning(blocks, live, near)))
    return [Grade.ACTIVE if b.stop > live.start else g for b, g in zip(blocks, grades, strict=True)]


def _entities(note: Note) -> set[str]:
    # A user names a file, where a call gives its whole path.
    names = note.text.names
    found = {*names, *(name.rpartition("/")[2] for name in names if "/" in name)}
    if note.text.source == "command":
        found.update(_COMMAND.findall(note.text.text[:300]))
    return found


def _folders(entities: set[str]) -> set[str]:
    """By their last name alone, since one path may be relative and another absolute."""
    return {name.rsplit("/", 2)[-2] for name in entities if "/" in name and "." in name[-6:]} - {""}


def _by_entities(held: list[set[str]], focus: set[str], rounds: list[set[str]]) -> list[Grade]:
    """Active shares entities with the request; related is one link away."""
    holders = Counter(name for found in held for name in found & focus)
    # What every block mentions, such as the test command, tells no block from another.
    weights = {name: math.log((len(held) + 1) / count) for name, count in holders.items()}
    shared = [math.fsum(weights[name] for name in found & focus) for found in held]
    rare = {name for name in focus if holders[name] <= max(len(held) // 4, 1)}
    linked = set[str]().union(*(found for found in rounds if len(found) < 20 and found & rare))
    folders, best = _folders(focus), max(shared, default=0)
    return [
        Grade.ACTIVE
        if score and score >= _ACTIVE * best
        else Grade.RELATED
        if score > _RELATED * best or found & linked or _folders(found) & folders
        else Grade.FAR
        for found, score in zip(held, shared, strict=True)
    ]


def _by_meaning(blocks: Sequence[range], live: range, nearness: Mapping[int, float]) -> list[Grade]:
    """For unit vectors, the mean nearness of a block's messages is nearness to its centroid."""
    known = [[nearness[i] for i in block if i in nearness and i < live.start] for block in blocks]
    means = [fmean(each) for each in known if each]
    # Models differ in what unrelated texts score, so only the lead over the furthest counts.
    return _ranked([fmean(each) - min(means) if each else 0 for each in known], _SIMILAR_MEANING)


def _by_words(history: History, blocks: Sequence[range], live: range) -> list[Grade]:
    def subjects(span: range, roles: tuple[str, ...]) -> set[str]:
        texts = (m.text for m in history.messages[span.start : span.stop] if m.role in roles)
        return set[str]().union(*(_subjects(text[:_READ_CHARACTERS]) for text in texts))

    asked = subjects(live, ("user",))
    said = [
        subjects(range(b.start, min(b.stop, live.start)), ("user", "assistant")) & asked
        for b in blocks
    ]
    holders = Counter(term for found in said for term in found)
    weights = {term: math.log((len(blocks) + 1) / max(holders[term], 1)) for term in asked}
    whole = math.fsum(weights.values()) or 1
    return _ranked([math.fsum(weights[t] for t in found) / whole for found in said], _SIMILAR_TEXT)


@memo.by_text(7)
def _subjects(text: str) -> frozenset[str]:
    return frozenset(words.subjects(without_switch(text)))


def _ranked(scores: list[float], least: float) -> list[Grade]:
    best = max(scores, default=0)
    return [
        Grade((score >= _ACTIVE * best) + (score >= _RELATED * best))
        if score >= least
        else Grade.FAR
        for score in scores
    ]
