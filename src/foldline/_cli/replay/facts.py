"""Facts: the names and whole lines that a reply can hardly write unless it has seen them."""

import re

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


def is_line(fact: str) -> bool:
    return not _WORD.fullmatch(fact)
