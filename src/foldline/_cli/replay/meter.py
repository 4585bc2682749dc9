"""Simulate the provider's prompt cache and bill over a sequence of views."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any, NamedTuple

from foldline._base import tokenizer
from foldline._base.jsonutil import Json
from foldline._cli.replay.agent import Agent
from foldline._cli.replay.facts import is_line
from foldline._cli.replay.policies import PolicyView
from foldline._cli.replay.script import CacheUnit, Script
from foldline._engine.billing.bill import Basis, Bill, Prompt, with_output
from foldline._fold import timing
from foldline._fold.summaries.wanted import length_for
from foldline._wire.base import Usage

# The request for notes, behind the cached view.
_QUESTION_TOKENS = 400


class Charge(NamedTuple):
    """What one recorded call costs under one policy."""

    sent: Bill
    folded: bool
    # The further calls that it needs, by kind, and the cost of those and of a compaction.
    usages: dict[str, Usage]
    own: float


@dataclass(slots=True)
class Tally:
    calls: int = 0
    folds: int = 0
    # The calls that would first have had to fetch something again.
    repairs: int = 0
    peak_tokens: int = 0
    calls_over_window: int = 0
    tokens_sent: int = 0
    tokens_cached: int = 0
    # In units of one uncached input token, so that it needs no price.
    bill: float = 0
    # The part of the bill for repairs, and for notes or the agent's own compactions.
    bill_own: float = 0
    # The calls whose usage the log records.
    measured_calls: int = 0
    facts_used: int = 0
    facts_in_view: int = 0
    # None where the price is not known.
    dollars: float | None = None

    def add(self, charge: Charge, window: int, price: float | None) -> None:
        sent = charge.sent
        self.calls += 1
        self.folds += charge.folded
        self.repairs += "repair" in charge.usages
        self.peak_tokens = max(self.peak_tokens, sent.prompt)
        self.calls_over_window += sent.prompt > window
        self.tokens_sent += sent.prompt
        self.tokens_cached += sent.cached
        self.bill += sent.cost + charge.own
        self.bill_own += charge.own
        if price is not None:
            self.dollars = self.bill * price / 1_000_000

    @property
    def cache_hits(self) -> float | None:
        return ratio(self.tokens_cached, self.tokens_sent)

    @property
    def facts_share(self) -> float | None:
        return ratio(self.facts_in_view, self.facts_used)

    @property
    def facts_per_1000_tokens(self) -> float | None:
        return ratio(1000 * self.facts_in_view, self.tokens_sent) if self.facts_used else None


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def add_up(tallies: Sequence[Tally]) -> Tally:
    """The dollars are known only if those of every part are."""
    columns = zip(*map(astuple, tallies), strict=True)
    sums: list[Any] = [None if None in column else sum(column) for column in columns]
    return replace(Tally(*sums), peak_tokens=max(tally.peak_tokens for tally in tallies))


def charges_alone(agent: Agent) -> list[Charge]:
    charges = []
    for basis, compaction, lacks in agent.calls:
        usages = {"repair": _repair(basis, basis.prompt.tokens)} if lacks else {}
        own = compaction + _cost(usages, agent)
        charges.append(Charge(basis.paid, compaction > 0, usages, own))
    return charges


class Meter:
    """While a view extends the one before, only its new messages are measured."""

    def __init__(self, script: Script, agent: Agent, fixed: int, notes: bool) -> None:
        self._script, self._agent, self._notes = script, agent, notes
        self._fixed = self._tokens = fixed + agent.unlogged
        self._messages: list[Json] = []
        self._units: list[CacheUnit] = []
        self._facts: set[str] = set()

    def send(self, number: int, view: PolicyView) -> Charge:
        """Make this the current view, and price it as the call with this index."""
        before, basis = self._tokens, self._agent.calls[number].basis
        shared = self._take(self._script.wire.items(view.body))
        sent = basis.priced(Prompt(self._tokens, self._tokens - shared * bool(number)))
        usages = {}
        if self._notes and view.folded and view.call and (fold := view.call.prepared.plan.fold):
            brief = sum(tokenizer.count_each(list(fold.brief)))
            length = length_for(max(before - self._tokens, 0) + brief, brief // 2, first=True)
            usages["notes"] = _usage(basis, before, _QUESTION_TOKENS, length)
        if not all(map(self._holds, self._script.calls[number].needs)):
            usages["repair"] = _repair(basis, self._tokens)
        return Charge(sent, view.folded, usages, _cost(usages, self._agent))

    def shows(self, fact: str) -> bool:
        # A line is in view behind a label too, or inside a longer line.
        return self._holds(fact) if is_line(fact) else fact in self._facts

    def _holds(self, text: str) -> bool:
        return text in self._facts or any(text in unit.text for unit in reversed(self._units))

    def _take(self, messages: list[Json]) -> int:
        """Make this the current view, and return the tokens that it shares with the last."""
        before, self._messages = self._messages, messages
        if messages[: len(before)] == before:
            shared = self._tokens
            self._extend(messages[len(before) :])
            return shared
        old, self._units, self._facts, self._tokens = self._units, [], set(), self._fixed
        self._extend(messages)
        shared = self._fixed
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


def _repair(basis: Basis, view: int) -> Usage:
    """One more round behind the cached view: a `recall`, or a file that is read again."""
    return _usage(basis, view, timing.REPAIR_INPUT, timing.REPAIR_OUTPUT)


def _usage(basis: Basis, cached: int, fresh: int, output: int) -> Usage:
    """No model runs, so these are estimates, in our tokens."""
    usage = Usage(*(round(n * basis.scale) for n in (cached + fresh, cached, fresh, output)))
    hourly = basis.usage and basis.usage.written_for_hour
    return usage._replace(written_for_hour=usage.written) if hourly else usage


def _cost(usages: dict[str, Usage], agent: Agent) -> float:
    return sum(with_output(usage, agent.prices).cost for usage in usages.values())
