"""Simulate the provider's prompt cache and bill over a sequence of views."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any

from foldline._base.jsonutil import Json
from foldline._base.prices import Prices
from foldline._cli.replay.facts import is_line
from foldline._cli.replay.script import CacheUnit, RecordedCall, Script


@dataclass(slots=True)
class Tally:
    calls: int = 0
    folds: int = 0
    peak_tokens: int = 0
    calls_over_window: int = 0
    tokens_sent: int = 0
    tokens_cached: int = 0
    # In units of one uncached input token, so that it needs no price.
    bill: float = 0
    facts_used: int = 0
    facts_in_view: int = 0
    # None where the price is not known.
    dollars: float | None = None

    @property
    def cache_hits(self) -> float | None:
        return ratio(self.tokens_cached, self.tokens_sent)

    @property
    def facts_share(self) -> float | None:
        return ratio(self.facts_in_view, self.facts_used)

    @property
    def facts_per_1000_tokens(self) -> float | None:
        return ratio(1000 * self.facts_in_view, self.tokens_sent)


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def add_up(tallies: Sequence[Tally]) -> Tally:
    """The dollars are known only if those of every part are."""
    columns = zip(*map(astuple, tallies), strict=True)
    sums: list[Any] = [None if None in column else sum(column) for column in columns]
    return replace(Tally(*sums), peak_tokens=max(tally.peak_tokens for tally in tallies))


class Meter:
    """While a view extends the one before, only its new messages are measured."""

    def __init__(self, script: Script, prices: Prices, window: int, tools: int) -> None:
        self._script, self._prices, self._window, self._tools = script, prices, window, tools
        self._messages: list[Json] = []
        self._units: list[CacheUnit] = []
        self._facts: set[str] = set()
        self._tokens = tools
        self._time: float | None = None
        self.tally = Tally()

    def send(self, call: RecordedCall, messages: list[Json], folded: bool) -> None:
        shared = self._take(messages)
        cached = shared if self._is_warm(call.time) else 0
        self._time = call.time

        tally, prices = self.tally, self._prices
        tally.calls += 1
        tally.folds += folded
        tally.peak_tokens = max(tally.peak_tokens, self._tokens)
        tally.calls_over_window += self._tokens > self._window
        tally.tokens_sent += self._tokens
        tally.tokens_cached += cached
        tally.bill += prices.cost(self._tokens, cached)
        if prices.input_price is not None:
            tally.dollars = tally.bill * prices.input_price / 1_000_000
        tally.facts_used += len(call.used)
        tally.facts_in_view += sum(map(self._shows, call.used))

    def _take(self, messages: list[Json]) -> int:
        """Make this the current view, and return the tokens that it shares with the last."""
        before, self._messages = self._messages, messages
        if messages[: len(before)] == before:
            shared = self._tokens
            self._extend(messages[len(before) :])
            return shared
        old, self._units, self._facts, self._tokens = self._units, [], set(), self._tools
        self._extend(messages)
        shared = self._tools
        for was, now in zip(old, self._units, strict=False):
            if was.raw != now.raw:
                break
            shared += now.tokens
        return shared

    def _extend(self, messages: list[Json]) -> None:
        for raw in messages:
            for unit in self._script.units(raw):
                self._units.append(unit)
                self._facts |= unit.facts
                self._tokens += unit.tokens

    def _is_warm(self, now: float) -> bool:
        lifetime = self._prices.cache_lifetime
        return self._time is not None and (lifetime is None or now - self._time <= lifetime)

    def _shows(self, fact: str) -> bool:
        # A line is in view behind a label too, or inside a longer line.
        return fact in self._facts or (is_line(fact) and any(fact in p.text for p in self._units))
