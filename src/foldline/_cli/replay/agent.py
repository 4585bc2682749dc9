"""The agent alone: what its log says that it paid, and an estimate where the log is silent."""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from statistics import median
from typing import NamedTuple

from foldline._base.prices import Prices
from foldline._cli.replay.script import Script
from foldline._engine.billing import alone, bill
from foldline._engine.billing.bill import Basis, Prompt

# Below this growth, a chat template's overhead distorts the ratio of two token counts.
_SMALLEST_SAMPLE = 400


class AgentCall(NamedTuple):
    basis: Basis
    # The cost of the compaction just before it, or 0.
    compaction: float
    # It needs something that an estimated compaction took. A recorded one's repairs are in the log.
    lacks: bool


class Agent:
    def __init__(self, script: Script, prices: Prices, window: int) -> None:
        self._script, self.prices = script, prices
        self._compactor = alone.compactor(script.log.agent, window)
        self._before = list(accumulate(script.sizes, initial=script.own_fixed))
        self._usages = {call.end: call.usage for call in script.calls if call.usage}
        # The model's tokens for one of ours, and our tokens for what the log leaves out.
        self.scale, self.unlogged = self._calibrate()
        self.prompt_ignored = self.unlogged * self.scale > window // 2
        if self.prompt_ignored:
            self.scale, self.unlogged = 1.0, 0
        # Beside the bill of a larger window, this one would seem to save what its size saves.
        self.larger_window = self.prompt_ignored or script.log.peak > window
        if self.larger_window:
            self._usages = {}
        self.calls = list(self._calls())

    def _calibrate(self) -> tuple[float, int]:
        known = [(self._before[end], usage.prompt) for end, usage in self._usages.items()]
        steps = [(b[0] - a[0], b[1] - a[1]) for a, b in pairwise(known)]
        ratios = [real / ours for ours, real in steps if ours >= _SMALLEST_SAMPLE and real > 0]
        scale = min(max(median(ratios or [1.0]), 1.0), 3.0)
        return scale, max(round(known[0][1] / scale) - known[0][0], 0) if known else 0

    def _calls(self) -> Iterator[AgentCall]:
        script, state, compactor = self._script, alone.State(), self._compactor
        if self._usages:  # Such a log records its compactions, so none is made up for it.
            compactor = compactor._replace(limit=10**12)
        prices, lifetime = self.prices.lasting(script.cache_lifetime), self.prices.cache_lifetime
        previous, time, sent, guessed = 0, 0.0, 0, 0
        for call in script.calls:
            usage, whole = self._usages.get(call.end), self._before[call.end] + self.unlogged
            if usage and usage.written:
                prices = bill.as_written(self.prices, usage)
            idle = call.time - time
            warm = bool(previous) and (
                lifetime is None or idle <= max(lifetime, script.cache_lifetime)
            )
            fresh = sum(script.sizes[previous : call.end]) if previous else whole
            if usage:
                tokens, read = whole - state.spared, call.compacted * sent
                # The agent also drops text without a record of it, such as old results.
                if blind := bool(read) or usage.prompt < sent * 3 // 4:
                    tokens = max(round(usage.prompt / self.scale), 1)
                    state = alone.State(0, whole - tokens)
                prompt = Prompt(tokens, min(fresh, tokens))
                warm = warm if blind else not bill.missed(prompt, usage)
                basis = Basis(prompt, usage, prices, usage.prompt / max(tokens, 1), warm, blind)
            else:
                if call.usage and not call.compacted:  # Its cache misses hold in any window.
                    warm = not bill.missed(Prompt(whole, fresh), call.usage)
                forced = call.compacted and not self.larger_window
                prompt, state, read = alone.step(
                    compactor,
                    script.sizes[: call.end],
                    Prompt(whole, fresh),
                    state,
                    start=script.start,
                    newest=max(previous, script.start),
                    scale=self.scale,
                    forced=forced,
                )
                if read:
                    guessed = 0 if forced else state.line
                basis = Basis(prompt, None, prices, self.scale, warm)
                read = round(read * self.scale)
            compaction = compactor.cost(read, warm, prices) if read else 0
            yield AgentCall(basis, compaction, call.reach < guessed)
            previous, time, sent = call.end, call.time, basis.paid.prompt
