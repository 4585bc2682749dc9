"""Replay one log: find its window and prices, then meter each policy's views."""

import logging
import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice

from foldline._base.errors import NotFound
from foldline._base.jsonutil import Json
from foldline._base.settings import Settings
from foldline._cli.output import Progress, dollars
from foldline._cli.replay import policies
from foldline._cli.replay.agent import Agent
from foldline._cli.replay.logs.transcript import Log
from foldline._cli.replay.meter import Charge, Meter, Tally, charges_alone
from foldline._cli.replay.policies import PolicyView
from foldline._cli.replay.script import Script
from foldline._engine import Core
from foldline._engine.billing.bill import as_written, columns, measured
from foldline._engine.models.limits import Window
from foldline._engine.types import HelperCall, ModelCall

DEFAULT_WINDOW = 128_000
MODES = ("fit", "balanced", "thrifty")
ALONE = "alone"


@dataclass(frozen=True, slots=True)
class ReplayResult:
    agent: str
    model: str
    window: Window
    # The mode in the settings, which is the one that "with Foldline" means.
    mode: str
    # By mode or baseline. `mode` and `ALONE` are always there.
    tallies: dict[str, Tally]
    notes: list[str]


def offline(settings: Settings) -> Settings:
    """A replay asks no server, and touches neither the user's store nor their memory."""
    off = ("embeddings_url", "captions_url", "wait_for_summary", "memory")
    update = {"store": ":memory:", "download_images": False, "run_jobs": False, "summarizer": "off"}
    return settings.model_copy(update=update | dict.fromkeys([*off, "retention_days"]))


class Replay:
    def __init__(self, log: Log, settings: Settings) -> None:
        self.script = Script(log, settings.recall_tool)
        with closing(Core(offline(settings))) as core:
            self.window = core.models.window(log.model) or Window(DEFAULT_WINDOW, "default")
            prices = core.models.prices(log.model)
        if log.peak > self.window.tokens and self.window.source != "config":
            self.window = Window(log.peak * 16 // 15, "log")
        self.agent = Agent(self.script, prices, self.window.tokens)
        self._takes_notes = settings.own_model_writes_notes
        self.settings = offline(settings).model_copy(update={"window": self.window.tokens})
        self.calls = len(self.script.calls)

    def view_at(self, number: int, progress: Progress) -> Json:
        """The body that the model would have been sent. Calls count from 1."""
        if not 1 <= number <= self.calls:
            raise NotFound(f"There is no call {number}; the log has {self.calls:,}.")
        with WarningCollector():
            for done, sent in enumerate(islice(self._views(self.settings.mode), number), 1):
                body = sent.body
                progress(done, number)
        return body

    def measure(
        self,
        compare: bool,
        progress: Progress,
        shown: policies.Engine | None = None,
        title: str = "",
    ) -> ReplayResult:
        """With `shown`, Foldline's calls are also recorded in that engine, under `title`."""
        script, log, mode = self.script, self.script.log, self.settings.mode
        runs = self._baselines() if compare else {}
        runs |= {name: self._views(name) for name in (MODES if compare else [mode])}
        if shown:
            runs[mode] = shown.views(script, self.agent, self.settings)

        # The agent alone counts no facts, since what its summaries kept is not judged.
        recorded = sum(call.basis.usage is not None for call in self.agent.calls)
        tallies, alone = {ALONE: Tally(measured_calls=recorded)}, charges_alone(self.agent)
        terms = self.window.tokens, self.agent.prices.input_price
        for charge in alone:
            tallies[ALONE].add(charge, *terms)
        with WarningCollector() as warnings:
            for done, (name, views) in enumerate(runs.items()):
                fixed = script.all_fixed if name in MODES else script.own_fixed
                meter = Meter(script, self.agent, fixed, self._takes_notes)
                tally = tallies[name] = Tally()
                for number, (call, view) in enumerate(zip(script.calls, views, strict=True)):
                    tally.add(charge := meter.send(number, view), *terms)
                    tally.facts_used += len(call.used)
                    tally.facts_in_view += sum(map(meter.shows, call.used))
                    if shown and name == mode and view.call:
                        _record(shown.core, view.call, charge, alone[number], title)
                    progress(done * self.calls + tally.calls, len(runs) * self.calls)
        return ReplayResult(log.agent, log.model, self.window, mode, tallies, self._notes(warnings))

    def _notes(self, warnings: "WarningCollector") -> list[str]:
        log, prices = self.script.log, self.agent.prices
        notes = [*log.notes, *warnings.notes()]
        if self.agent.larger_window:
            cost = sum(
                measured(each, as_written(prices, each)).cost for each in log.usages.values()
            )
            paid = f", for {dollars(cost * prices.input_price / 1e6)}" if prices.input_price else ""
            notes.append(
                f"The agent really sent up to {log.peak:,} tokens{paid}. "
                "The figures above are estimates for this window."
            )
        if self.agent.prompt_ignored:
            notes.append("Its system prompt and tools, over half of this window, are left out.")
        guessed = self.calls > 1 and not log.usages
        if guessed and prices.cache_lifetime is not None and not any(log.times):
            notes.append("The log has no times, so the cache never expires.")
        return notes

    def _views(self, mode: str) -> Iterator[PolicyView]:
        settings = self.settings.model_copy(update={"mode": mode})
        engine = policies.Engine(settings)
        with closing(engine.core):
            yield from engine.views(self.script, self.agent, settings)

    def _baselines(self) -> dict[str, Iterator[PolicyView]]:
        window, unlogged = int(self.window.tokens / self.agent.scale), self.agent.unlogged
        # The same reserve for the reply that Foldline leaves when there is no output limit.
        room = window - window // 16 - unlogged
        threshold = min(room, int(window * self.settings.threshold / 100) - unlogged)
        return {
            "everything": policies.dropping(self.script, math.inf, math.inf),
            "sliding": policies.dropping(self.script, room, room),
            "threshold": policies.dropping(self.script, threshold, threshold // 3),
        }


def _record(core: Core, call: ModelCall, ours: Charge, alone: Charge, title: str) -> None:
    """Store a call with the bills that the report adds up."""
    bills = ours.sent._asdict() | columns("alone", alone.sent.plus(alone.own))
    core.emit(replace(call, bills=bills | {"alone_event": "compaction" if alone.folded else None}))
    conversation, model = call.prepared.conversation, call.request.model
    for kind, usage in ours.usages.items():
        core.emit(HelperCall(conversation, kind, model, call.time, 0, usage, True))
    core.store.given_titles[conversation] = title


class WarningCollector(logging.Handler):
    """Collects what the proxy would have logged, so that it comes with its file's report."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._first: dict[object, str] = {}

    def emit(self, record: logging.LogRecord) -> None:
        # One of each kind is enough: the same one may come at every call, and in every mode.
        self._first.setdefault(record.msg, record.getMessage())

    def notes(self) -> list[str]:
        return [f"Foldline would have warned: {text}." for text in self._first.values()]

    def __enter__(self) -> "WarningCollector":
        logging.getLogger("foldline").addHandler(self)
        return self

    def __exit__(self, *_: object) -> None:
        logging.getLogger("foldline").removeHandler(self)
