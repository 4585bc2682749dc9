"""Replay one log: find its window and prices, then meter each policy's views."""

import logging
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice

from foldline._base.errors import NotFound
from foldline._base.jsonutil import Json
from foldline._base.settings import Settings
from foldline._cli.output import Progress
from foldline._cli.replay import policies
from foldline._cli.replay.logs.transcript import Log
from foldline._cli.replay.meter import Meter, Tally
from foldline._cli.replay.policies import PolicyView
from foldline._cli.replay.script import Script
from foldline._engine import Core
from foldline._engine.models.limits import Window
from foldline._engine.types import ModelCall

DEFAULT_WINDOW = 128_000
MODES = ("fit", "balanced", "thrifty")
EVERYTHING = "everything"


@dataclass(frozen=True, slots=True)
class ReplayResult:
    agent: str
    model: str
    window: Window
    # The mode in the settings, which is the one that "with Foldline" means.
    mode: str
    # By mode or baseline. `mode` and `EVERYTHING` are always there.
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
            self._prices = core.models.prices(log.model)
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

    def measure(self, compare: bool, progress: Progress) -> ReplayResult:
        script, log, mode = self.script, self.script.log, self.settings.mode
        runs = {EVERYTHING: policies.everything(script)}
        if compare:
            runs |= self._baselines()
        runs |= {name: self._views(name) for name in (MODES if compare else [mode])}

        tallies: dict[str, Tally] = {}
        with WarningCollector() as warnings:
            for name, views in runs.items():
                tools = script.all_tools if name in MODES else script.own_tools
                meter = Meter(script, self._prices, self.window.tokens, tools)
                for call, sent in zip(script.calls, views, strict=True):
                    meter.send(call, sent.body["messages"], sent.folded)
                    progress(len(tallies) * self.calls + meter.tally.calls, len(runs) * self.calls)
                tallies[name] = meter.tally
        return ReplayResult(log.agent, log.model, self.window, mode, tallies, self.notes(warnings))

    def notes(self, warnings: "WarningCollector") -> list[str]:
        log = self.script.log
        notes = [*log.notes, *warnings.notes()]
        if self.calls > 1 and self._prices.cache_lifetime is not None and not any(log.times):
            notes.append("The log has no times, so the cache never expires.")
        return notes

    def _views(self, mode: str) -> Iterator[PolicyView]:
        return policies.through_foldline(
            self.script, self.settings.model_copy(update={"mode": mode})
        )

    def _baselines(self) -> dict[str, Iterator[PolicyView]]:
        window = self.window.tokens
        # The same reserve for the reply that Foldline leaves when there is no output limit.
        room = window - window // 16
        threshold = min(room, int(window * self.settings.threshold / 100))
        return {
            "sliding": policies.dropping(self.script, room, room),
            "threshold": policies.dropping(self.script, threshold, threshold // 3),
        }


class Recording:
    """Replays logs into one in-memory store, for the inspector to show."""

    def __init__(self, settings: Settings) -> None:
        self._now = 0.0
        self.core = Core(offline(settings), clock=lambda: self._now)

    def add(self, replay: Replay, progress: Progress) -> list[str]:
        """Record every call, and return the replay's notes."""
        script = replay.script
        self.core.reload(replay.settings)
        with WarningCollector() as warnings:
            for done, call in enumerate(script.calls, 1):
                self._now, request = call.time, script.request(call)
                prepared = self.core.prepare(request)
                if prepared.conversation:
                    self.core.emit(ModelCall(request, prepared, call.time, agent=script.log.agent))
                progress(done, replay.calls)
        return replay.notes(warnings)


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
