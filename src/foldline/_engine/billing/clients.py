"""What requests reveal of a client: changes to its prompt or tools, and the subagents it starts."""

import json
from collections.abc import Iterator
from os.path import commonprefix
from typing import NamedTuple

from cachetools import LRUCache

from foldline._base import jsonutil, tokenizer
from foldline._base.history import FRAMING_TOKENS, History
from foldline._base.jsonutil import Json
from foldline._base.people import OWNER, PROMPT
from foldline._wire.request import Request, system_prompt

_BEFORE, _AFTER = 40, 60
_MOST_NAMED = 5
# The length of a subagent's task. A shorter text may match by chance, and a longer one is a file.
_SHORTEST, _LONGEST = 32, 20_000
_REMEMBERED = 256
_BACKGROUND_SECONDS = 30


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


class _Text(NamedTuple):
    """A tool call's argument or a first request, and when that call or request was under way."""

    text: str
    conversation: str
    person: str
    since: float
    until: float


def _launches(task: _Text, opening: _Text) -> bool:
    if not opening.text.endswith(task.text):
        return False
    # A subagent has a system prompt of its own, so a prompt does not tell whose it is.
    persons = {OWNER if each.person.startswith(PROMPT) else each.person for each in (task, opening)}
    if persons != {OWNER}:
        return len(persons) == 1
    # Where nobody is named, it must start while the call runs, or soon after in the background.
    return task.since <= opening.since <= task.until + _BACKGROUND_SECONDS


class SubagentFinder:
    """A subagent's first request ends with an argument of one of its parent's tool calls.

    Either may arrive first: a client usually sends the tool call after the subagent has finished.
    `forget` takes subagents, so a stranger who happens to ask the same must not pass for one.
    """

    def __init__(self) -> None:
        # Both are keyed by the end user plus a text's ending.
        self._openings: LRUCache[str, _Text] = LRUCache(_REMEMBERED)
        self._tasks: LRUCache[str, _Text] = LRUCache(_REMEMBERED)

    def links(
        self, conversation: str, request: Request, shared: int, since: float, now: float
    ) -> list[tuple[str, str]]:
        """Each parent and subagent that this call reveals. `since` is the previous call's time."""
        found, history = [], request.history
        if history.anchor < 0:
            text = history.messages[-1].text.strip()[-_LONGEST:]
            key = history.user + text[-_SHORTEST:]
            self._openings[key] = opening = _Text(text, conversation, request.person, now, now)
            if (known := self._tasks.get(key)) and _launches(known, opening):
                found.append((known.conversation, conversation))
        for text in _arguments(history, shared):
            key = history.user + text[-_SHORTEST:]
            self._tasks[key] = task = _Text(text, conversation, request.person, since, now)
            if (known := self._openings.get(key)) and _launches(task, known):
                found.append((conversation, known.conversation))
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
