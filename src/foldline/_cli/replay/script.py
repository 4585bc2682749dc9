"""A log as the calls that its agent made. Every message is read and measured once."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from foldline._base.history import Size, measure, total
from foldline._base.jsonutil import Json
from foldline._cli.replay import facts
from foldline._cli.replay.logs.transcript import Log
from foldline._wire import WIRES
from foldline._wire.request import Request, read_items, read_request

CHAT = WIRES["chat"]


class CacheUnit(NamedTuple):
    """The smallest unit that a prompt cache matches: a message, or one part of its content."""

    raw: Json
    tokens: int
    text: str
    facts: frozenset[str]


class RecordedCall(NamedTuple):
    # How many of the log's messages its request holds.
    end: int
    time: float
    # The facts that its reply took from earlier messages.
    used: frozenset[str]


class Script:
    def __init__(self, log: Log, recall_tool: bool | None) -> None:
        self.log = log
        body: Json = {"model": log.model, "messages": log.messages}
        if log.tools:
            body["tools"] = log.tools
        if recall_tool is None:
            # Most logs omit their tools, but an agent that called any had declared them.
            recall_tool = bool(log.tools) or any("tool_calls" in raw for raw in log.messages)
        self._whole = read_request(CHAT, body, recall_tool)
        # How many messages are the system prompt.
        self.start = len(self._whole.system)
        # The tokens of the tools, as the agent sends them and as Foldline does.
        self.own_tools = _tool_tokens(read_request(CHAT, body, False))
        self.all_tools = _tool_tokens(self._whole)
        self._units = {id(raw): _split(raw) for raw in log.messages}
        self.calls = list(self._calls())

    def units(self, raw: Json) -> list[CacheUnit]:
        """Views share the log's own objects, so only what Foldline wrote is measured anew."""
        return self._units.get(id(raw)) or _split(raw)

    def request(self, call: RecordedCall, unlogged: int) -> Request:
        """What `read_request` would give, without hashing the whole history at every call."""
        history = self._whole.history.first(call.end - self.start)
        body = self._whole.body | {"messages": self.log.messages[: call.end]}
        fixed = total([self._whole.fixed, Size(unlogged, 0, 0, 0)])
        return replace(self._whole, body=body, history=history, fixed=fixed)

    def _calls(self) -> Iterator[RecordedCall]:
        times = self.log.times
        now = next(filter(None, times), time.time())
        seen: set[str] = set()
        # The system prompt's facts are in every view, so they are not counted.
        given: set[str] = set()
        for index, raw in enumerate(self.log.messages):
            own = frozenset[str]().union(*(unit.facts for unit in self.units(raw)))
            if index and raw["role"] == "assistant":
                # A request takes the time of its last message, and time never decreases.
                now = max(now, times[index - 1] or times[index] or now)
                yield RecordedCall(index, now, (own & seen) - given)
            (given if index < self.start else seen).update(own)


def _tool_tokens(request: Request) -> int:
    return request.fixed.tokens - total(read_items(CHAT, request.system).sizes).tokens


def _split(raw: Json) -> list[CacheUnit]:
    content = raw.get("content")
    if raw.get("role") == "user" and isinstance(content, list):
        return [_unit(raw | {"content": [part]}) for part in content]
    return [_unit(raw)]


def _unit(raw: Json) -> CacheUnit:
    message = CHAT.read(raw)
    text = facts.text_of(message)
    return CacheUnit(raw, measure(message).tokens, text, facts.facts_in(text))
