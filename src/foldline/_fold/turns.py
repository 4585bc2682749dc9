"""Turns as a person sees them: a notice or a result in a user message starts none."""

import re

from foldline._base.history import History
from foldline._fold import voices

_RECENT = 64
_GO_AHEAD = re.compile(
    r"\W*(?:please )?(?:implement|go\b|yes|ok|approve|proceed|do it"
    r"|looks good|lgtm|好|可以|开始|执行)",
    re.IGNORECASE,
)


def is_chat(history: History) -> bool:
    """Whether it has no calls and no signed thinking, nor lately a result given as text."""
    if any(message.calls or message.signed for message in history.messages):
        return False
    recent = range(max(len(history) - _RECENT, 0), len(history))
    return not any(voices.is_result(history, i) for i in recent)


def last_request(history: History, stop: int, start: int = 0) -> int | None:
    """The last message before `stop` in which the user speaks."""
    return next((i for i in reversed(range(start, stop)) if voices.is_request(history, i)), None)


def opening(history: History, index: int) -> int:
    """Where the run of user and system messages that holds `index` starts."""
    while index and history.messages[index - 1].role in ("user", "system"):
        index -= 1
    return index


def opens_turn(history: History, index: int) -> bool:
    """Whether the user speaks in the run of messages that starts here."""
    for i in range(index, len(history)):
        if history.messages[i].role not in ("user", "system"):
            break
        if voices.is_request(history, i):
            return True
    return False


def ends_turn(history: History, index: int) -> bool:
    """Whether a reply hands back to the user, and waits for no result."""
    messages = history.messages
    if messages[index].calls:
        return False
    if index + 1 == len(history):
        return True
    return messages[index + 1].role != "assistant" and not voices.is_result(history, index + 1)


def goes_ahead(history: History, index: int) -> bool:
    """Whether the run of messages that starts here accepts what was proposed."""
    for i in range(index, len(history)):
        if history.messages[i].role == "assistant":
            break
        if voices.is_request(history, i):
            return _GO_AHEAD.match(voices.users_words(history.messages, i)) is not None
    return False
