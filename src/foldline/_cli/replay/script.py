"""A log as the calls that its agent made. Every message is read and measured once."""

import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import filterfalse, takewhile
from typing import NamedTuple

from foldline._base.history import Size, measure, total
from foldline._base.jsonutil import Json
from foldline._base.people import Sender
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
    # What its calls needed of them.
    needs: set[str]
    # The agent's own summary of more items than this would lack one of those.
    reach: int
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
        self._body, self._recall = body, recall_tool
        whole = read_request(WIRES[log.wire], body, recall_tool)
        self.wire = whole.wire
        # The lifetime that the agent asks of the cache, if it is not the model's usual one.
        self.cache_lifetime = self.wire.cache_lifetime(body) or 0
        # The whole history, in the agent's wire format. Those before `start` are the system prompt.
        self.items: list[Json] = self.wire.items(body)
        self.start = len(whole.system)
        # The tokens outside the items, as the agent sends them and as Foldline does.
        self.own_fixed = self._beside_items(read_request(self.wire, body, False))
        self.all_fixed = self._beside_items(whole)
        self._units = {id(raw): self._split(raw) for raw in self.items}
        self.sizes = [sum(unit.tokens for unit in self.units(raw)) for raw in self.items]
        self.calls = list(self._calls(places))

    def units(self, raw: Json) -> list[CacheUnit]:
        """Views share the log's own objects, so only what Foldline wrote is measured anew."""
        return self._units.get(id(raw)) or self._split(raw)

    def requests(self, unlogged: int, name: str) -> Iterator[Request]:
        """What `read_request` would give, without hashing the whole history at every call.

        `name` stands for a user and an upstream, so that logs in one store share nothing.
        """
        whole = read_request(self.wire, self._body, self._recall, (), Sender(name, upstream=name))
        fixed = total([whole.fixed, Size(unlogged, 0, 0, 0)])
        for call in self.calls:
            body = whole.body | {self.wire.history_field: self.items[: call.end]}
            history = whole.history.first(call.end - self.start)
            yield replace(whole, body=body, history=history, fixed=fixed)

    def _calls(self, places: list[int]) -> Iterator[RecordedCall]:
        # By fact: the last item that held it.
        log, seen, last = self.log, dict[str, int](), 0
        # A summary is taken to keep the paths that calls used, and no other path or line.
        summarised: set[str] = set()
        now = next(filter(None, log.times), time.time())
        # The system prompt's facts are in every view, so they are not counted.
        system = takewhile(lambda raw: raw["role"] == "system", log.messages)
        given = facts.facts_in("\n".join(raw["content"] for raw in system))
        given |= facts.paths_in(given)
        for index, raw in enumerate(log.messages):
            start, stop = places[index : index + 2]
            items = self.items[start:stop]
            own = frozenset[str]().union(*(u.facts for item in items for u in self.units(item)))
            if start and raw["role"] == "assistant":
                # A request takes the time of its last message, and time never decreases.
                now = max(now, log.times[index - 1] or log.times[index] or now)
                compacted = any(last < at <= index for at in log.compactions)
                used = frozenset(fact for fact in own - given if fact in seen)
                wanted = {each for item in items for each in facts.needs_of(self.wire.read(item))}
                needs = {each for each in wanted - given if each in seen}
                reach = min((seen[each] for each in needs - summarised), default=start)
                yield RecordedCall(start, now, used, needs, reach, log.usages.get(index), compacted)
                summarised.update(filterfalse(facts.is_line, wanted))
                last = index
            seen |= dict.fromkeys(own | facts.paths_in(own), start)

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
