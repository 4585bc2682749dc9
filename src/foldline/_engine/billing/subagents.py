"""Who launched a subagent: its first request ends in an argument of one of its parent's calls.

Either may reach us first. A client sends the call back only once the subagent has finished, unless
that runs in the background.
"""

from collections.abc import Iterator

from cachetools import LRUCache

from foldline._base import jsonutil
from foldline._base.history import History

# A shorter text may be the same by chance, and a longer one is a file.
_SHORTEST, _LONGEST = 32, 20_000
_REMEMBERED = 256


class Subagents:
    def __init__(self) -> None:
        # Both by the end user and the end of a text: the text, and its conversation.
        self._openings: LRUCache[str, tuple[str, str]] = LRUCache(_REMEMBERED)
        self._tasks: LRUCache[str, tuple[str, str]] = LRUCache(_REMEMBERED)

    def links(self, conversation: str, history: History, shared: int) -> list[tuple[str, str]]:
        """Each parent and subagent that this call reveals."""
        found, user = [], history.user
        if history.anchor < 0:
            opening = history.messages[-1].text.strip()[-_LONGEST:]
            self._openings[user + opening[-_SHORTEST:]] = opening, conversation
            task, parent = self._tasks.get(user + opening[-_SHORTEST:], ("", ""))
            if parent and opening.endswith(task):
                found.append((parent, conversation))
        for task in _arguments(history, shared):
            self._tasks[user + task[-_SHORTEST:]] = task, conversation
            opening, child = self._openings.get(user + task[-_SHORTEST:], ("", ""))
            if child and opening.endswith(task):
                found.append((conversation, child))
        return found


def _arguments(history: History, shared: int) -> Iterator[str]:
    """The texts given to the calls of the last reply, if it is new."""
    for i in range(history.anchor, shared - 1, -1):
        if history.messages[i].role != "assistant":
            break
        for call in history.messages[i].calls:
            if _SHORTEST < len(call.arguments) <= _LONGEST:
                texts = map(str.strip, jsonutil.strings(jsonutil.parsed(call.arguments)))
                yield from (text for text in texts if len(text) >= _SHORTEST)
