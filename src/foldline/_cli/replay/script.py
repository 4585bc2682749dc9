"""A log as the calls that its agent made. Every message is read and measured once."""

import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from foldline._base.history import Size, measure, total
from foldline._base.jsonutil import Json
from foldline._cli.replay import facts
from foldline._cli.replay.logs.transcript import Log
from foldline._cli.replay.sent import as_sent
from foldline._wire import WIRES
from foldline._wire.base import Usage
from foldline._wire.messages.markers import unmarked
from foldline._wire.request import Request, read_items, read_request


class CacheUnit(NamedTuple):
    """The smallest unit that a prompt cache matches: a message, or one part of its content."""

    raw: Json
    tokens: int
    text: str
    facts: frozenset[str]


class RecordedCall(NamedTuple):
    # How many of the script's items its request holds.
    end: int
    time: float
    # The facts that its reply took from earlier messages.
    used: frozenset[str]
    usage: Usage | None
    # The agent compacted since the call before.
    compacted: bool


class Script:
    def __init__(self, log: Log, recall_tool: bool | None) -> None:
        self.log = log
        body, places = as_sent(log)
        if recall_tool is None:
            # Most logs omit their tools, but an agent that called any had declared them.
            recall_tool = bool(log.tools) or any("tool_calls" in raw for raw in log.messages)
        self._whole = read_request(WIRES[log.wire], body, recall_tool)
        self.wire = self._whole.wire
        # The whole history, in the agent's wire format. Those before `start` are the system prompt.
        self.items: list[Json] = self.wire.items(body)
        self.start = len(self._whole.system)
        self.has_tools = recall_tool or bool(log.tools)
        # The tokens outside the items, as the agent sends them and as Foldline does.
        self.own_fixed = self._beside_items(read_request(self.wire, body, False))
        self.all_fixed = self._beside_items(self._whole)
        self._units = {id(raw): self._split(raw) for raw in self.items}
        self.sizes = [sum(unit.tokens for unit in self.units(raw)) for raw in self.items]
        self.calls = list(self._calls(places))

    def units(self, raw: Json) -> list[CacheUnit]:
        """Views share the log's own objects, so only what Foldline wrote is measured anew."""
        return self._units.get(id(raw)) or self._split(raw)

    def request(self, call: RecordedCall, unlogged: int) -> Request:
        """What `read_request` would give, without hashing the whole history at every call."""
        history = self._whole.history.first(call.end - self.start)
        body = self._whole.body | {self.wire.history_field: self.items[: call.end]}
        fixed = total([self._whole.fixed, Size(unlogged, 0, 0, 0)])
        return replace(self._whole, body=body, history=history, fixed=fixed)

    def _calls(self, places: list[int]) -> Iterator[RecordedCall]:
        log, seen, last = self.log, set[str](), 0
        now = next(filter(None, log.times), time.time())
        # The system prompt's facts are in every view, so they are not counted.
        system = takewhile(lambda raw: raw["role"] == "system", log.messages)
        given = facts.facts_in("\n".join(raw["content"] for raw in system))
        for index, raw in enumerate(log.messages):
            start, stop = places[index : index + 2]
            units = (unit for item in self.items[start:stop] for unit in self.units(item))
            own = frozenset[str]().union(*(unit.facts for unit in units))
            if start and raw["role"] == "assistant":
                # A request takes the time of its last message, and time never decreases.
                now = max(now, log.times[index - 1] or log.times[index] or now)
                compacted = any(last < at <= index for at in log.compactions)
                yield RecordedCall(
                    start, now, (own & seen) - given, log.usages.get(index), compacted
                )
                last = index
            seen |= own

    def _beside_items(self, request: Request) -> int:
        return request.fixed.tokens - total(read_items(self.wire, request.system).sizes).tokens

    def _split(self, raw: Json) -> list[CacheUnit]:
        content = raw.get("content")
        if raw.get("role") == "user" and isinstance(content, list):
            return [self._unit(raw | {"content": [part]}) for part in content]
        return [self._unit(raw)]

    def _unit(self, raw: Json) -> CacheUnit:
        message = self.wire.read(raw)
        text = facts.text_of(message)
        return CacheUnit(unmarked(raw), measure(message).tokens, text, facts.facts_in(text))
