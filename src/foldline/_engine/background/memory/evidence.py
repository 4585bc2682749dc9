"""Which words the flush and reflection may count as evidence."""

import re

from foldline._base import words
from foldline._base.history import Message

_HANDLES = re.compile(r"m(\d{1,9})(?:\s*[-–]\s*m?(\d{1,9}))?", re.IGNORECASE)
_MOST_CITED = 20
# Some agents put files and the output of commands in user messages, inside fences or tags.
_PASTED = re.compile(
    r"(`{3,}).*?(?:\1|\Z)|<([A-Za-z][\w-]*)(?:\s[^<>]{0,200})?>.*?(?:</\2>|\Z)|^>[^\n]*",
    re.DOTALL | re.MULTILINE,
)
_CLIENTS_OWN = re.compile(
    r"\[Request interrupted by user|Caveat: The messages below|Base directory for this skill"
    r"|This session is being continued from|# AGENTS\.md instructions"
)
_CLIENTS_TAGS = re.compile(
    r"(?:\s*+<((?:local-)?command-\w+|bash-\w+|system-reminder|task-notification|turn_aborted"
    r"|environment_context|user_instructions)>(?>.*?</\1>))++\s*",
    re.DOTALL,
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


def users_own_words(message: Message) -> str:
    typed = message.role == "user" and not is_from_client(message.text)
    return _PASTED.sub("\n", message.text) if typed else ""


def is_from_client(text: str) -> bool:
    """Whether a user message is boilerplate that the client inserted."""
    return bool(_CLIENTS_OWN.match(words.typed(text)) or _CLIENTS_TAGS.fullmatch(text))
