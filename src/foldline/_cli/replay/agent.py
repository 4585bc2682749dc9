"""The agent alone: what its log says that it paid, and an estimate where the log is silent."""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from statistics import median
from typing import NamedTuple

from foldline._base.prices import Prices
from foldline._cli.replay.script import Script
from foldline._engine.billing import alone, bill
from foldline._engine.billing.bill import Bill, Prompt
from foldline._wire.base import Usage

# Below this growth, a chat template's overhead distorts the ratio of two token counts.
_SMALLEST_SAMPLE = 400


class AgentCall(NamedTuple):
    prompt: Prompt
    usage: Usage | None
    prices: Prices
    # The model's tokens for one of ours.
    scale: float
    warm: bool
    # The prefix changed, so this call's cache hits say nothing about another view's.
    blind: bool
    # The cost of the compaction just before it, or 0.
    compaction: float

    def priced(self, view: Prompt) -> Bill:
        """What another view would have cost at this call."""
        if self.usage is None:
            return bill.estimated(view, self.scale, self.warm, self.prices)
        return bill.without(
            view, self.prompt, self.usage, blind=self.blind, warm=self.warm, prices=self.prices
        )

    @property
    def paid(self) -> Bill:
        own = bill.measured(self.usage, self.prices) if self.usage else self.priced(self.prompt)
        return own.plus(self.compaction)


class Agent:
    def __init__(self, script: Script, prices: Prices, window: int) -> None:
        self._script, self._prices = script, prices
        self._compactor = alone.compactor(script.log.agent, window)
        self._before = list(accumulate(script.sizes, initial=script.own_fixed))
        self._usages = {call.end: call.usage for call in script.calls if call.usage}
        # The model's tokens for one of ours, and our tokens for what the log leaves out.
        self.scale, self.unlogged = self._calibrate()
        # Such a log is from a larger window, so its bill is no guide to this one.
        self.usage_ignored = self.unlogged * self.scale > window // 2
        if self.usage_ignored:
            self._usages, self.scale, self.unlogged = {}, 1.0, 0
        self.calls = list(self._calls())

    def _calibrate(self) -> tuple[float, int]:
        known = [(self._before[end], usage.prompt) for end, usage in self._usages.items()]
        steps = [(b[0] - a[0], b[1] - a[1]) for a, b in pairwise(known)]
        ratios = [real / ours for ours, real in steps if ours >= _SMALLEST_SAMPLE and real > 0]
        scale = min(max(median(ratios or [1.0]), 1.0), 3.0)
        return scale, max(round(known[0][1] / scale) - known[0][0], 0) if known else 0

    def _calls(self) -> Iterator[AgentCall]:
        script, sizes, state = self._script, self._script.sizes, alone.State()
        last: AgentCall | None = None
        previous, time = 0, 0.0
        prices = self._prices
        for call in script.calls:
            usage, whole = self._usages.get(call.end), self._before[call.end] + self.unlogged
            if usage and usage.written:
                prices = bill.as_written(self._prices, usage)
            hourly = 3600 * (prices.cache_write > self._prices.cache_write)
            lifetime = prices.cache_lifetime
            warm = last is not None and (
                lifetime is None or call.time - time <= max(lifetime, hourly)
            )
            fresh = sum(sizes[previous : call.end]) if last else whole
            marked = call.compacted
            if usage:
                tokens, read, blind = whole - state.spared, 0.0, last is None
                # The agent also drops text without a record of it, such as old results.
                if last and (marked or usage.prompt < last.paid.prompt * 3 // 4):
                    tokens, blind = max(round(usage.prompt / self.scale), 1), True
                    state, read = alone.State(0, whole - tokens), marked * last.paid.prompt
                prompt = Prompt(tokens, min(fresh, tokens))
                warm = warm if blind else not bill.missed(prompt, usage)
                scale = usage.prompt / max(tokens, 1)
            else:
                # A log with usage records its compactions, so none is made up for it.
                agent = self._compactor
                prompt, state, read = alone.step(
                    agent._replace(limit=10**12) if self._usages else agent,
                    sizes[: call.end],
                    Prompt(whole, fresh),
                    state,
                    start=script.start,
                    newest=max(previous, script.start),
                    scale=self.scale,
                    forced=marked,
                )
                scale, blind, read = self.scale, False, read * self.scale
            cost = self._compactor.cost(round(read), warm, prices) if read else 0
            yield (last := AgentCall(prompt, usage, prices, scale, warm, blind, cost))
            previous, time = call.end, call.time
