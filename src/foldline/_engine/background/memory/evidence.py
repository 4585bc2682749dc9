"""Which words the flush and reflection may count as evidence."""

import re
from collections.abc import Sequence

from foldline._base.history import Message
from foldline._fold import voices

_HANDLES = re.compile(r"m(\d{1,9})(?:\s*[-–]\s*m?(\d{1,9}))?", re.IGNORECASE)
_MOST_CITED = 20
# Some agents put files and the output of commands in user messages, inside fences or tags.
_PASTED = re.compile(
    r"(`{3,}).*?(?:\1|\Z)|<([A-Za-z][\w-]*)(?:\s[^<>]{0,200})?>.*?(?:</\2>|\Z)|^>[^\n]*",
    re.DOTALL | re.MULTILINE,
)


def cited(text: str, span: range) -> list[int]:
    """The messages of a span that a text names by handle."""
    found = {
        i
        for match in _HANDLES.finditer(text)
        for i in range(int(match[1]) - 1, int(match[2] or match[1]))[:_MOST_CITED]
        if i in span
    }
    return sorted(found)[:_MOST_CITED]


def users_own_words(messages: Sequence[Message], index: int) -> str:
    """An answer to a tool's question is left out, since a model wrote its options."""
    if messages[index].role != "user":
        return ""
    return _PASTED.sub("\n", voices.users_words(messages, index))
