"""The policies that choose each call's view: Foldline, and the baselines."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import closing
from itertools import accumulate
from typing import NamedTuple

from foldline._base.jsonutil import Json
from foldline._base.settings import Settings
from foldline._cli.replay.script import Script
from foldline._engine import Core


class PolicyView(NamedTuple):
    body: Json
    folded: bool = False


def through_foldline(script: Script, settings: Settings) -> Iterator[PolicyView]:
    now = 0.0
    core = Core(settings, clock=lambda: now)
    # The meter counts the calls, so the store need not record them.
    core.listeners.clear()
    with closing(core):
        for call in script.calls:
            now = call.time
            prepared = core.prepare(script.request(call))
            yield PolicyView(prepared.body, prepared.folded)


def everything(script: Script) -> Iterator[PolicyView]:
    return (PolicyView({"messages": script.log.messages[: call.end]}) for call in script.calls)


def dropping(script: Script, limit: int, target: int) -> Iterator[PolicyView]:
    """Once a view passes `limit` tokens, drop its oldest rounds until it is within `target`.

    The system prompt, the user's last message and the newest round are always sent.
    """
    messages, start = script.log.messages, script.start
    sizes = (sum(unit.tokens for unit in script.units(raw)) for raw in messages)
    before = list(accumulate(sizes, initial=0))
    rounds = [i for i, raw in enumerate(messages) if raw["role"] in ("user", "assistant")]
    users = [i for i in rounds if messages[i]["role"] == "user"]

    def kept(line: int, end: int) -> list[int]:
        """The user's last message, if it lies before the line."""
        asked = bisect_left(users, end)
        return [users[asked - 1]] if asked and users[asked - 1] < line else []

    def tokens(line: int, end: int) -> int:
        asked = sum(before[i + 1] - before[i] for i in kept(line, end))
        return script.own_tools + before[start] + asked + before[end] - before[line]

    line = start
    for call in script.calls:
        end, was = call.end, line
        if tokens(line, end) > limit:
            for later in rounds[bisect_right(rounds, line) : bisect_left(rounds, end)]:
                line = later
                if tokens(line, end) <= target:
                    break
        view = [*messages[:start], *(messages[i] for i in kept(line, end)), *messages[line:end]]
        yield PolicyView({"messages": view}, line != was)
