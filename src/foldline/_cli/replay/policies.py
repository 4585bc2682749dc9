"""The policies that choose each call's view: Foldline, and the baselines."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import closing
from itertools import accumulate
from typing import NamedTuple

from foldline._base import tokenizer
from foldline._base.jsonutil import Json
from foldline._base.settings import Settings
from foldline._cli.replay.agent import Agent
from foldline._cli.replay.script import Script
from foldline._engine import Core
from foldline._engine.types import ModelCall
from foldline._fold import timing, voices


class PolicyView(NamedTuple):
    body: Json
    folded: bool = False
    # At a fold of Foldline's: the brief's tokens, whether the conversation's own model would have
    # written notes, and the calls that the planner expects it to spend on looking things up again.
    brief: int = 0
    notes: bool = False
    repairs: float = 0


class Engine:
    """The real engine, on a log's clock."""

    def __init__(self, settings: Settings) -> None:
        self._now = 0.0
        self.core = Core(settings, clock=lambda: self._now)

    def calls(
        self, script: Script, agent: Agent, notes: bool
    ) -> Iterator[tuple[ModelCall, PolicyView]]:
        # The engine adopts a token scale once it has held for prompts of two sizes.
        for tokens in (1000, 10_000):
            self.core.models.calibrate(script.log.model, tokens, round(tokens * agent.scale))
        for call in script.calls:
            self._now, request = call.time, script.request(call, agent.unlogged)
            prepared = self.core.prepare(request)
            view = PolicyView(prepared.body, prepared.folded)
            if prepared.folded and (fold := prepared.plan.fold):
                asks = voices.is_request(request.history, len(request.history) - 1)
                repairs = timing.REPAIRS_BETWEEN_TURNS if asks else timing.REPAIRS_MID_TURN
                view = view._replace(
                    brief=sum(tokenizer.count_each(list(fold.brief))),
                    notes=notes,
                    # A model without tools cannot look anything up.
                    repairs=repairs * script.has_tools,
                )
            yield ModelCall(request, prepared, call.time, agent=script.log.agent), view


def through_foldline(
    script: Script, agent: Agent, settings: Settings, notes: bool
) -> Iterator[PolicyView]:
    engine = Engine(settings)
    with closing(engine.core):
        yield from (view for _, view in engine.calls(script, agent, notes))


def everything(script: Script) -> Iterator[PolicyView]:
    field = script.wire.history_field
    return (PolicyView({field: script.items[: call.end]}) for call in script.calls)


def dropping(script: Script, limit: int, target: int) -> Iterator[PolicyView]:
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
