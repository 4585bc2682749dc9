"""Simulate the provider's prompt cache and bill over a sequence of views."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any

from foldline._base.jsonutil import Json
from foldline._cli.replay.agent import Agent, AgentCall
from foldline._cli.replay.facts import is_line
from foldline._cli.replay.policies import PolicyView
from foldline._cli.replay.script import CacheUnit, RecordedCall, Script
from foldline._engine.billing.bill import Bill, Prompt, with_output
from foldline._fold import timing
from foldline._fold.summaries.wanted import length_for
from foldline._wire.base import Usage

# The request for notes, behind the cached view.
_QUESTION_TOKENS = 400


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
    # The part of the bill for notes and repairs, or for the agent's own compactions.
    bill_own: float = 0
    # The calls whose usage the log records.
    measured_calls: int = 0
    facts_used: int = 0
    facts_in_view: int = 0
    # None where the price is not known.
    dollars: float | None = None

    def add(self, call: AgentCall, sent: Bill, own: float, folded: bool, window: int) -> None:
        self.calls += 1
        self.folds += folded
        self.peak_tokens = max(self.peak_tokens, sent.prompt)
        self.calls_over_window += sent.prompt > window
        self.tokens_sent += sent.prompt
        self.tokens_cached += sent.cached
        self.bill += sent.cost + own
        self.bill_own += own
        if call.prices.input_price is not None:
            self.dollars = self.bill * call.prices.input_price / 1_000_000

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


def tally_of(agent: Agent, window: int) -> Tally:
    """It counts no facts, since what the agent's summaries kept is not judged."""
    tally = Tally(measured_calls=sum(call.usage is not None for call in agent.calls))
    for call in agent.calls:
        sent = call.paid.plus(-call.compaction)
        tally.add(call, sent, call.compaction, call.compaction > 0, window)
    return tally


class Meter:
    """While a view extends the one before, only its new messages are measured."""

    def __init__(self, script: Script, agent: Agent, window: int, tools: int) -> None:
        self._script, self._agent, self._window = script, agent, window
        self._tools = tools + agent.unlogged
        self._messages: list[Json] = []
        self._units: list[CacheUnit] = []
        self._facts: set[str] = set()
        self._tokens = self._tools
        self.tally = Tally()

    def send(self, call: RecordedCall, view: PolicyView) -> tuple[Bill, list[tuple[str, Usage]]]:
        """Returns the view's bill, and the calls that its fold is expected to add."""
        tally, before, messages = self.tally, self._tokens, self._script.wire.items(view.body)
        shared, logged = self._take(messages), self._agent.calls[tally.calls]
        sent = logged.priced(Prompt(self._tokens, self._tokens - shared * bool(tally.calls)))
        own = list(_own_calls(view, before, self._tokens, logged.scale)) if view.brief else []
        cost = sum(with_output(usage, logged.prices).cost for _, usage in own)
        tally.add(logged, sent, cost, view.folded, self._window)
        tally.facts_used += len(call.used)
        tally.facts_in_view += sum(map(self._shows, call.used))
        return sent, own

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

    def _shows(self, fact: str) -> bool:
        # A line is in view behind a label too, or inside a longer line.
        return fact in self._facts or (is_line(fact) and any(fact in p.text for p in self._units))


def _own_calls(
    view: PolicyView, before: int, after: int, scale: float
) -> Iterator[tuple[str, Usage]]:
    """What a fold adds, between views of these sizes. No model runs, so both are estimates."""

    def usage(cached: float, fresh: float, output: float) -> Usage:
        return Usage(*(round(n * scale) for n in (cached + fresh, cached, fresh, output)))

    if view.notes:
        length = length_for(max(before - after, 0) + view.brief, view.brief // 2, first=True)
        yield "notes", usage(before, _QUESTION_TOKENS, length)
    if n := view.repairs:
        yield "repairs", usage(n * after, n * timing.REPAIR_INPUT, n * timing.REPAIR_OUTPUT)
