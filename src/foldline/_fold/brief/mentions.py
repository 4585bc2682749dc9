"""The names and the lines in a text: what a later call might need exactly as it was written."""

import re

# Identifiers, paths, URLs, ids, dates and numbers; then those that are more than a plain word.
# The first look ahead changes no match, and passes over spaces twice as fast.
_WORD = re.compile(
    r"(?=[\w~./@])(?:https?://|(?<![^\s\"'`(=])(?:[~.]{0,2}/|[.@]))?\w[\w./-]{2,198}\w", re.ASCII
)
_SPECIAL = re.compile(r"[\d_/.]|[a-z][A-Z]")
_EITHER_OR = re.compile(r"[A-Za-z-]+(?:/[A-Za-z-]+)+")
_CODE = re.compile(r"`([\w/-]+)")
# What a listing, a search or a diff puts before a line of a file.
_MARGIN = re.compile(r"^[ \t]*(?:(?:[\w./-]{1,200}[:-])?\d{1,9}[→\t:-])?[-+ \t]*", re.MULTILINE)
# A shorter line is boilerplate that the model can write unaided.
_SHORTEST_LINE, _LONGEST_LINE = 22, 400


def names(text: str) -> list[str]:
    """In order, once each."""
    words = filter(_SPECIAL.search, dict.fromkeys(_WORD.findall(text)))
    return [word for word in words if len(word) > 4 or word.isdigit()]


def spoken_names(text: str) -> list[str]:
    """In prose, "read/write" is no path, unless it is set as code."""
    code = set(_CODE.findall(text))
    return [name for name in names(text) if name in code or not _EITHER_OR.fullmatch(name)]


def bare(text: str) -> str:
    return _MARGIN.sub("", text)


def lines(bare_lines: list[str]) -> list[str]:
    """Those that are worth knowing exactly, in order, once each."""
    found = dict.fromkeys(map(str.rstrip, bare_lines))
    return [line for line in found if _SHORTEST_LINE <= len(line) <= _LONGEST_LINE]


def lines_of(text: str) -> list[str]:
    return lines(bare(text).split("\n"))


def within(name: str) -> list[str]:
    """The shorter names that a name shows: a path's ends, and the parts of a dotted name."""
    if "/" in name:
        parts = name.split("/")
        ends = ["/".join(parts[i:]) for i in range(1, len(parts))]
        return [*ends, *parts, *("/".join(parts[:i]) for i in range(2, len(parts)))]
    return name.split(".") if "." in name else []
