"""Rank the lines of a memory's files against a query. A memory is small, so no index is kept."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from foldline._base import tokenizer, words
from foldline._base.markup import MEMORY_LINES, fence
from foldline.memory import _text

_NOTHING = "Nothing in the memory matches. Try other words, or fewer."
_LONGEST_PASSAGE = 800
_QUERY_CHARACTERS = 4000
_MOST_PASSAGES, _MOST_RELATED = 40, 6
# A word in a file's name, its description or a heading counts for this much in each line below.
_CONTEXT = 0.4
_BREAK = re.compile(r"\n\s*\n|\n(?=[-*+] |\d+[.)] |#)")


class MemoryPassage(NamedTuple):
    text: str
    terms: frozenset[str]
    context: frozenset[str]


_Files = Mapping[str, list[MemoryPassage]]


def split(name: str, text: str) -> list[MemoryPassage]:
    """Each paragraph and each item of a list."""
    about = context = frozenset(words.terms(f"{name[:-3]} {_text.description(text)}"))
    found = []
    for block in _BREAK.split(_text.body(text)):
        if block.startswith("#"):
            context = about.union(words.terms(block.partition("\n")[0]))
        for start in range(0, len(block.strip()), _LONGEST_PASSAGE):
            # Pieces overlap, so that a word at a boundary is whole in one of them.
            piece = block.strip()[start : start + _LONGEST_PASSAGE + 80]
            found.append(MemoryPassage(piece, frozenset(words.terms(piece)), context))
    return found


def ranked(files: _Files, query: str) -> list[tuple[str, MemoryPassage]]:
    query = query[:_QUERY_CHARACTERS].strip()
    exact, terms = query.casefold(), frozenset(words.terms(query))
    found = [(name, passage) for name, passages in files.items() for passage in passages]
    holders = Counter(term for _, passage in found for term in passage.terms & terms)
    rarity = {term: words.rarity(holders[term], len(found)) for term in terms}
    scores = [
        math.fsum(rarity[term] for term in passage.terms & terms)
        + _CONTEXT * math.fsum(rarity[term] for term in (passage.context & terms) - passage.terms)
        + (exact in passage.text.casefold())
        for _, passage in found
    ]
    # On a tie the later passage wins, since it may correct the earlier.
    order = sorted(range(len(found)), key=lambda i: (-scores[i], -i))
    return [found[i] for i in order if scores[i] > 0]


def related(files: _Files, question: str, max_tokens: int, shown: str) -> str:
    """The passages that a question is clearly about, less those already `shown`; or ""."""
    subjects = set(words.subjects(question[:_QUERY_CHARACTERS]))
    # A long question shares a few words with anything.
    enough = min(max(len(subjects) // 4, 2), 5) if len(subjects) > 2 else 1
    lines: list[str] = []
    for name, each in ranked(files, question)[:_MOST_PASSAGES]:
        line = f"[{name}] {each.text}"
        if len(subjects & each.terms) >= enough and line not in shown and each.text[0] != "#":
            fits = tokenizer.fits(
                MEMORY_LINES + fence("\n".join([*lines, line]), "data"), max_tokens
            )
            lines += [line] if fits and len(lines) < _MOST_RELATED else []
    return MEMORY_LINES + fence("\n".join(lines), "data") if lines else ""


def search(files: _Files, query: str, max_tokens: int) -> str:
    best = [f"[{name}] {each.text}" for name, each in ranked(files, query)[:_MOST_PASSAGES]]
    if not best:
        return _NOTHING
    shown = [tokenizer.head(best[0], max_tokens - 10)]
    for line in best[1:]:
        if tokenizer.fits(fence("\n".join([*shown, line]), "data"), max_tokens):
            shown.append(line)
    return fence("\n".join(shown), "data")
