"""What requests reveal of a client: changes to its prompt or tools, and the subagents it starts."""

import json
from collections.abc import Iterator
from os.path import commonprefix
from typing import NamedTuple

from cachetools import LRUCache

from foldline._base import jsonutil, tokenizer
from foldline._base.history import FRAMING_TOKENS, History
from foldline._base.jsonutil import Json
from foldline._wire.request import Request, system_prompt

_BEFORE, _AFTER = 40, 60
_MOST_NAMED = 5
# The length of a subagent's task. A shorter text may match by chance, and a longer one is a file.
_SHORTEST, _LONGEST = 32, 20_000
_REMEMBERED = 256


class Frame(NamedTuple):
    """A system prompt and tools. They are never stored: only an excerpt of a change is."""

    system: str
    # Each tool's name and hash, in the client's order.
    tools: dict[str, bytes]
    # The tokens of the tools that Foldline declared.
    declared: int
    # Who first sent it.
    person: str


def read_frame(request: Request) -> Frame:
    wire, body = request.wire, request.body
    system = system_prompt(wire, body, request.system)
    names = wire.tool_names(body, request.system)
    tools = dict(zip(names, jsonutil.as_dicts(body.get("tools")), strict=False))
    ours = [tools.pop(name) for name in request.ours if name in tools]
    declared = tokenizer.count(json.dumps(ours, ensure_ascii=False)) if ours else 0
    if ours and not tools:
        declared += FRAMING_TOKENS
    hashes = {name: jsonutil.fingerprint(tool) for name, tool in tools.items()}
    return Frame(system, hashes, declared, request.person)


def frame_change(was: Frame | None, now: Frame, *, quote: bool) -> Json:
    """Why the frame differs. `was` is None if it is no longer cached, as after a restart."""
    if was and was.system != now.system:
        return {"cause": "system"} | (difference(was.system, now.system) if quote else {})
    if was and list(was.tools.items()) != list(now.tools.items()):
        names = [
            name for name in was.tools | now.tools if was.tools.get(name) != now.tools.get(name)
        ]
        return {"cause": "tools", "names": [name[:64] for name in names[:_MOST_NAMED]]}
    return {"cause": "frame"}


def difference(was: str, now: str) -> Json:
    """Where two texts first differ, with an excerpt of each."""
    at = len(commonprefix([was, now]))  # noqa: RUF071 (these are no paths)
    return {
        "at": at,
        "same": now[max(at - _BEFORE, 0) : at],
        "was": was[at : at + _AFTER],
        "now": now[at : at + _AFTER],
    }


class SubagentFinder:
    """A subagent's first request ends with an argument of one of its parent's tool calls.

    Either may arrive first: a client usually sends the tool call after the subagent has finished.
    """

    def __init__(self) -> None:
        # Both map the end user plus a text's ending to that text and its conversation.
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
    """The string arguments of the last reply's tool calls, if that reply is new."""
    for i in range(history.anchor, shared - 1, -1):
        if history.messages[i].role != "assistant":
            break
        for call in history.messages[i].calls:
            if _SHORTEST < len(call.arguments) <= _LONGEST:
                texts = map(str.strip, jsonutil.strings(jsonutil.parsed(call.arguments)))
                yield from (text for text in texts if len(text) >= _SHORTEST)
