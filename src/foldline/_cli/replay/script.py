"""A log as the calls that its agent made. Every message is read and measured once."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from foldline._base.history import History, measure, total
from foldline._base.jsonutil import Json
from foldline._cli.replay import facts
from foldline._cli.replay.logs.transcript import Log
from foldline._wire import WIRES
from foldline._wire.request import Request, read_items, read_request

CHAT = WIRES["chat"]


class Piece(NamedTuple):
    """What a cache matches whole or not at all: a message, or one part of its content."""

    raw: Json
    tokens: int
    text: str
    facts: frozenset[str]


class Call(NamedTuple):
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
        self._pieces = {id(raw): _split(raw) for raw in log.messages}
        self.calls = list(self._calls())

    def pieces(self, raw: Json) -> list[Piece]:
        """Views share the log's own objects, so only what Foldline wrote is measured anew."""
        return self._pieces.get(id(raw)) or _split(raw)

    def request(self, call: Call) -> Request:
        """What `read_request` would give, without hashing the whole history at every call."""
        whole, n = self._whole.history, call.end - self.start
        history = History(whole.messages[:n], whole.keys[:n], whole.sizes[:n], whole.points[:n])
        body = self._whole.body | {"messages": self.log.messages[: call.end]}
        return replace(self._whole, body=body, history=history)

    def _calls(self) -> Iterator[Call]:
        times = self.log.times
        now = next(filter(None, times), time.time())
        seen: set[str] = set()
        # These are in every view, so finding them there would say nothing.
        given: set[str] = set()
        for index, raw in enumerate(self.log.messages):
            own = frozenset[str]().union(*(piece.facts for piece in self.pieces(raw)))
            if index and raw["role"] == "assistant":
                # A request leaves when its last message is there, and the clock never goes back.
                now = max(now, times[index - 1] or times[index] or now)
                yield Call(index, now, (own & seen) - given)
            (given if index < self.start else seen).update(own)


def _tool_tokens(request: Request) -> int:
    return request.fixed.tokens - total(read_items(CHAT, request.system).sizes).tokens


def _split(raw: Json) -> list[Piece]:
    content = raw.get("content")
    if raw.get("role") == "user" and isinstance(content, list):
        return [_piece(raw | {"content": [part]}) for part in content]
    return [_piece(raw)]


def _piece(raw: Json) -> Piece:
    message = CHAT.read(raw)
    text = facts.text_of(message)
    return Piece(raw, measure(message).tokens, text, facts.facts_in(text))
