"""Cut a file's text into whole definitions, in any language, by indentation and blank lines."""

import re
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

from foldline._base import cache, tokenizer

# In characters. A longer definition, such as a class, is cut into its members. Shorter ones join.
_MOST, _FEWEST = 2400, 400
_READ_CHARACTERS = 200_000
_DEFINITION = re.compile(
    r"^[ \t]*(?:(?:export|default|pub(?:\(\w+\))?|public|private|protected|static|async) )*"
    r"(?:def|class|fn|func(?: \([^)\n]*\))?|function|interface|struct|enum|trait|type|impl)"
    r" (\w{4,})"
    r"|^(?:export )?(?:const|let|var) (\w{4,})",
    re.MULTILINE,
)
_IDENTIFIER = re.compile(r"\b(?=\w*?(?:[a-z][A-Z]|[^\W_]_[^\W_]))[A-Za-z_]\w{4,80}", re.ASCII)
# What a listing, a search or a diff puts before a line of a file.
_MARGIN = re.compile(r"^[ \t]*(?:(?:[\w./-]{1,200}[:-])?\d{1,9}[→\t:-])?[-+ \t]*", re.MULTILINE)
# A shorter line, such as a closing brace, is in every file.
_SHORTEST_LINE = 12


class Chunk(NamedTuple):
    # Its lines, counted from 0, and its characters.
    first: int
    last: int
    start: int
    stop: int
    tokens: int
    lines: frozenset[str]
    defines: frozenset[str]
    identifiers: frozenset[str]


@cache.by_text(8)
def of(text: str) -> tuple[Chunk, ...]:
    lines = text[:_READ_CHARACTERS].split("\n")
    offsets = [0, *accumulate(len(line) + 1 for line in lines)]
    starts = [0]
    for at in _boundaries(lines, offsets, range(len(lines))):
        if min(offsets[at] - offsets[starts[-1]], 2 * (offsets[-1] - offsets[at])) >= _FEWEST:
            starts.append(at)
    spans = list(pairwise([*starts, len(lines)]))
    texts = [text[offsets[a] : offsets[b]] for a, b in spans]
    return tuple(
        Chunk(
            *(a, b - 1, offsets[a], offsets[b], tokens, _lines(own)),
            frozenset(first or second for first, second in _DEFINITION.findall(own)),
            identifiers(own),
        )
        for (a, b), own, tokens in zip(spans, texts, tokenizer.count_each(texts), strict=True)
    )


def _boundaries(lines: list[str], offsets: list[int], span: range, depth: int = 0) -> Iterator[int]:
    """Where the least indented lines follow a blank one, and likewise inside long pieces."""
    indents = {
        at: len(lines[at]) - len(lines[at].lstrip())
        for at in span[1:]
        if lines[at].strip() and (depth > 3 or not lines[at - 1].strip())
    }
    least = min(indents.values(), default=0)
    starts = [at for at, indent in indents.items() if indent == least]
    for a, b in pairwise([span.start, *starts, span.stop]):
        yield from [a] * (a > span.start)
        if offsets[b] - offsets[a] > _MOST and depth < 6:
            yield from _boundaries(lines, offsets, range(a, b), depth + 1)


def identifiers(text: str) -> frozenset[str]:
    """The words that only code has: snake_case and camelCase."""
    return frozenset(_IDENTIFIER.findall(text))


def _lines(text: str) -> frozenset[str]:
    bare = map(str.rstrip, _MARGIN.sub("", text[:_READ_CHARACTERS]).split("\n"))
    return frozenset(line for line in bare if len(line) >= _SHORTEST_LINE)


# The distinctive lines of a text, without their margins.
lines_of = cache.by_text(3)(_lines)
