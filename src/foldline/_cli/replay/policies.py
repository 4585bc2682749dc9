"""The policies that choose each call's view: Foldline, and the baselines."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from foldline._base.jsonutil import Json
from foldline._base.settings import Settings
from foldline._base.warn import WarnOnce
from foldline._cli.replay.agent import Agent
from foldline._cli.replay.script import Script
from foldline._engine import Core
from foldline._engine.types import ModelCall


class PolicyView(NamedTuple):
    body: Json
    folded: bool = False
    # The engine's own record of the call. A baseline has none.
    call: ModelCall | None = None


class Engine:
    """The real engine, on a log's clock. Several logs may be replayed in it, one after another."""

    def __init__(self, settings: Settings) -> None:
        self._now, self._logs = 0.0, 0
        self.core = Core(settings, clock=lambda: self._now)

    def views(self, script: Script, agent: Agent, settings: Settings) -> Iterator[PolicyView]:
        self._logs += 1
        name = f"log {self._logs}"
        self.core.reload(settings)
        self.core.warn_once = WarnOnce()
        # The engine adopts a token scale once it has held for prompts of two sizes.
        for tokens in (1000, 10_000):
            self.core.models.at(name).calibrate(
                script.log.model, tokens, round(tokens * agent.scale)
            )
        for call, request in zip(script.calls, script.requests(agent.unlogged, name), strict=True):
            self._now = call.time
            prepared = self.core.prepare(request)
            made = ModelCall(request, prepared, call.time, agent=script.log.agent)
            yield PolicyView(prepared.body, prepared.folded, made)


def dropping(script: Script, limit: float, target: float) -> Iterator[PolicyView]:
    """Once a view passes `limit` tokens, drop its oldest rounds until it is within `target`.

    The system prompt, the user's last message and the newest round are always sent.
    """
    messages, start = script.items, script.start
    before = list(accumulate(script.sizes, initial=0))
    users = [i for i, raw in enumerate(messages) if script.wire.read(raw).role == "user"]
    rounds = sorted([*users, *(call.end for call in script.calls)])

    def kept(line: int, end: int) -> list[int]:
        """The user's last message, if it lies before the line."""
        asked = bisect_left(users, end)
        return [users[asked - 1]] if asked and users[asked - 1] < line else []

    def tokens(line: int, end: int) -> int:
        asked = sum(before[i + 1] - before[i] for i in kept(line, end))
        return script.own_fixed + before[start] + asked + before[end] - before[line]

    line = start
    for call in script.calls:
        end, was = call.end, line
        if tokens(line, end) > limit:
            for later in rounds[bisect_right(rounds, line) : bisect_left(rounds, end)]:
                line = later
                if tokens(line, end) <= target:
                    break
        view = [*messages[:start], *(messages[i] for i in kept(line, end)), *messages[line:end]]
        yield PolicyView({script.wire.history_field: view}, line != was)
