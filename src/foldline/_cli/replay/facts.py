"""Facts: the names and whole lines that a reply can hardly write unless it has seen them."""

import re
from collections.abc import Iterable, Iterator
from itertools import repeat

from foldline._base import jsonutil
from foldline._base.history import Message

_WORD = re.compile(r"\w+(?:[./-]\w+)*", re.ASCII)
# What sets an identifier, a path or a number apart from a word of prose.
_CODELIKE = re.compile(r"[_./\d]|[a-z][A-Z]")
# File readers number their lines and patches mark them; neither is part of the line.
_GUTTER = re.compile(r"\s*(?:\d+[\t:|→]|[+-])?")
# Shorter ones are easily guessed, and longer names are encoded data.
_NAME_LENGTHS = range(4, 200)
_SHORTEST_LINE = 20
# A file's name and its folder. The view may show the path from another root.
_PATH = re.compile(r"[\w.-]+/[\w.-]+\.[A-Za-z]{1,5}\Z")
# The lines of a patch that the file must already hold.
_PATCH_CONTEXT = re.compile(r"^[ -].*", re.MULTILINE)


def text_of(message: Message) -> str:
    """Text, results and call arguments. Reasoning is left out: most logs hide or shorten it."""
    texts = [message.text, *(result.text for result in message.results)]
    for call in message.calls:
        texts += jsonutil.strings(jsonutil.parsed(call.arguments) or call.arguments)
    return "\n".join(texts)


def facts_in(text: str) -> frozenset[str]:
    words = (word for word in set(_WORD.findall(text)) if len(word) in _NAME_LENGTHS)
    names = [word for word in words if _CODELIKE.search(word)]
    lines = (_GUTTER.sub("", line, count=1).strip() for line in text.splitlines())
    return frozenset([*names, *(line for line in lines if len(line) >= _SHORTEST_LINE)])


def needs_of(message: Message) -> frozenset[str]:
    """What a reply's calls cannot do without: paths, and the lines that edits must match."""
    needs: set[str] = set()
    for call in message.calls:
        for key, text in _fields(jsonutil.parsed(call.arguments) or call.arguments):
            old = text if key.startswith("old") else ""
            if "*** Begin Patch" in text:
                old = "\n".join(_PATCH_CONTEXT.findall(text))
            needs.update(filter(is_line, facts_in(old)), paths_in(facts_in(text)))
    return frozenset(needs)


def paths_in(facts: Iterable[str]) -> set[str]:
    names = (fact for fact in facts if "/" in fact and not is_line(fact))
    return {found[0] for name in names if (found := _PATH.search(name))}


def _fields(value: object, key: str = "") -> Iterator[tuple[str, str]]:
    """Each string in a call's arguments, with its key."""
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict | list):
        for name, each in value.items() if isinstance(value, dict) else zip(repeat(key), value):
            yield from _fields(each, name)


def is_line(fact: str) -> bool:
    return not _WORD.fullmatch(fact)
