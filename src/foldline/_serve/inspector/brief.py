"""A brief's text read back: its parts, and what it holds of each message."""

import re
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from foldline._base import tokenizer
from foldline._base.jsonutil import Json
from foldline._base.markup import MEMORY_CLOSES, MEMORY_OPENS, fence

_FENCED = re.compile(r"^(`{3,})([^`\n]*)\n(.*?)\n\1$", re.MULTILINE | re.DOTALL)
_HANDLE = re.compile(r"(?<!\S)m(\d{1,9})\b(?!-m)")
_ENTRY = re.compile(r"^(?=m\d{1,9}(?:\.\d+)? )", re.MULTILINE)
# Blocks with these labels hold digests, each entry opening with the handle that it covers.
_DIGESTS = ("data", "work", "outcome")
_SUMMARY = re.compile(r"(?:notes on|steps of|reasoning in) m(\d{1,9})(?:-m(\d{1,9}))?")
_MEMORY_OPENS, _MEMORY_CLOSES = MEMORY_OPENS.strip(), MEMORY_CLOSES.strip()
_SECTION = re.compile(rf"^(?=## |{re.escape(_MEMORY_OPENS)})", re.MULTILINE)
_STORY = re.compile(r"## m\d")


class Piece(NamedTuple):
    """A fenced quote or, with no label, the text between two."""

    label: str | None
    text: str


class Mention(NamedTuple):
    """What a text holds of the messages in a span."""

    span: range
    fate: str
    label: str
    text: str


def parts(brief: str) -> list[Json]:
    """The sections in order, with their tokens. The blocks of the story are one section."""
    found = []
    for name, named in groupby(_named(brief), key=itemgetter(0)):
        own = [piece for _, piece in named]
        whole = "".join(text if label is None else fence(text, label) for label, text in own)
        shown = [piece._asdict() for piece in own if piece.text.strip()]
        found += [{"name": name, "tokens": tokenizer.count(whole), "pieces": shown}] * bool(shown)
    return found


def mentions(text: str) -> Iterator[Mention]:
    """Reads a brief, and the passages that `recall` or Foldline brings back, which quote alike."""
    for label, quote in _pieces(text):
        if label is None:
            continue
        if told := _SUMMARY.fullmatch(label):
            span = range(int(told[1]) - 1, int(told[2] or told[1]))
            yield Mention(span, "summarised", label, quote)
        elif label in _DIGESTS:
            for entry in _ENTRY.split(quote):
                if opening := _HANDLE.match(entry):
                    yield Mention(_one(opening[1]), "digested", label, entry.rstrip())
        elif label.startswith("recalled for "):
            yield from mentions(quote)
        else:
            # A file's label also names the call that may have changed it, which is not quoted.
            named = _HANDLE.findall(label.partition(", may be stale")[0])
            yield from (Mention(_one(number), "quoted", label, quote) for number in named)


def _one(number: str) -> range:
    return range(int(number) - 1, int(number))


def _pieces(text: str) -> Iterator[Piece]:
    end = 0
    for match in _FENCED.finditer(text):
        yield Piece(None, text[end : match.start()])
        yield Piece(match[2], match[3])
        end = match.end()
    yield Piece(None, text[end:])


def _named(brief: str) -> Iterator[tuple[str, Piece]]:
    """Each piece with its section's name. The memory's own headings open no section."""
    name, in_memory = "Preamble", False
    for piece in _pieces(brief):
        if piece.label is not None:
            yield name, piece
            continue
        for text in _SECTION.split(piece.text):
            if text.startswith(_MEMORY_OPENS):
                name, in_memory = "Memory", True
            elif text.startswith("## ") and not in_memory:
                name = "Story" if _STORY.match(text) else re.split("[:,\n]", text[3:])[0]
            in_memory &= _MEMORY_CLOSES not in text
            yield name, Piece(None, text)
