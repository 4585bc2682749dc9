"""What the library, the proxy and the replay share."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from foldline._base.cache import drop_text
from foldline._base.errors import CannotFit, FoldlineError
from foldline._base.history import total
from foldline._base.jsonutil import Json
from foldline._base.people import Sender
from foldline._base.plan import Plan
from foldline._base.settings import Settings
from foldline._base.warn import WarnOnce
from foldline._engine import report as _report
from foldline._engine import waiting
from foldline._engine.background.embeddings import Embeddings
from foldline._engine.background.idle import Idle
from foldline._engine.background.schedule import StoredRequest
from foldline._engine.billing import Recorder
from foldline._engine.client import HelperClient
from foldline._engine.fallback import Fallback
from foldline._engine.images.pipeline import ImagePipeline
from foldline._engine.models.limits import Models
from foldline._engine.sources import RequestSources
from foldline._engine.task import Task
from foldline._engine.types import Compacted, HelperCall, ModelCall, Origin, Prepared
from foldline._fold import hidden
from foldline._fold.budget import Budget, PlanInputs, Sources
from foldline._fold.plan import next_plan, note_ahead
from foldline._store import Recorded, Stamp, Store, erase
from foldline._wire import WIRES
from foldline._wire.base import Wire
from foldline._wire.request import Request, read_items, read_request

# For a stored history whose model's window is unknown: the least that is taken for one.
_SMALL_WINDOW = 4096
_UNKNOWN = Sender()


class Core:
    """Any number of threads may call it."""

    def __init__(self, settings: Settings, clock: Callable[[], float] = time.time) -> None:
        self.settings = settings
        self.clock = clock
        self.store = store = Store(settings.store)
        self.warn_once = WarnOnce()
        self.models = Models(settings, store)
        self._client = client = HelperClient()
        self.embeddings = Embeddings(settings, store, client)
        self.images = ImagePipeline(settings, store, client, self.emit, clock)
        self.recorder = Recorder(store, self.models)
        # Each is told of every model call, in the caller's thread.
        self.listeners: list[Callable[[ModelCall | HelperCall], None]] = [
            self.recorder,
            self._note_ahead,
        ]
        self._fallback = Fallback(store)
        self._memory_service = self.memories = self.memory = None
        if settings.memory:
            from foldline._engine.background.memory.service import MemoryService

            self._memory_service = MemoryService(settings.memory, settings, store, self.embeddings)
            self.memories = self._memory_service.memories
            self.memory = self.memories.main
        self.idle = Idle(settings, store, client, self._memory_service, self.emit, clock)
        self.jobs = self.idle.jobs

    def emit(self, call: ModelCall | HelperCall) -> None:
        """A fault in counting a call must not cost its reply."""
        for listener in self.listeners:
            try:
                listener(call)
            except Exception as error:
                _report.failure(error, "This call is missing from the figures", logging.WARNING)

    def reload(self, settings: Settings) -> None:
        """Later requests get the new limits."""
        self.settings = settings
        self.images.reload(settings)
        self.models.reload(settings)

    def close(self) -> None:
        self.idle.close()
        self.images.close()
        self.embeddings.close()
        self._client.close()
        self.store.close()

    def read(
        self,
        wire: Wire,
        body: Any,
        offer_recall: bool | None,
        sender: Sender = _UNKNOWN,
        *,
        memory_tools: bool = True,
    ) -> Request:
        """`memory_tools` says that whoever answers `recall` answers the memory's tools too."""
        tools = self._memory_service.tools if self._memory_service and memory_tools else ()
        if self.settings.single_user:
            sender = sender._replace(single_user=True)
        return read_request(wire, body, offer_recall, tools, sender)

    def forget(self, name: str) -> None:
        erase.forget(self.store, name)
        self._fallback.clear()
        drop_text()

    def forget_user(self, person: str) -> tuple[int, bool]:
        """Returns how many conversations they had, and whether they had a memory."""
        conversations = self.store.conversations_of(person)
        erase.forget_all(self.store, conversations)
        self._fallback.clear()
        drop_text()
        return len(conversations), bool(self.memories and self.memories.erase(person))

    def prepare(
        self,
        request: Request,
        *,
        origin: Origin | None = None,
        pending: Sequence[Json] = (),
        refused: bool = False,
        stale_thinking: bool = False,
        record: bool = True,
    ) -> Prepared:
        """The view of a request.

        `pending` are the `recall` rounds of the reply in the making. `refused` says that the
        upstream turned the last view down, so the recorded one must not simply be repeated.
        """
        budget = self._budget(request, pending)
        task = Task(request, budget, origin, pending, refused, stale_thinking, record)
        if not request.history.points:
            budget.check()
            return task.write(Plan())
        try:
            return self._prepare(task)
        except CannotFit:
            raise
        except Exception as error:
            return self._fallback.view(task, error)

    def compact(
        self, request: Request | str, focus: str = "", origin: Origin | None = None
    ) -> Compacted:
        """Fold a request's history now, or the stored one that a conversation or a point names."""
        if isinstance(request, str):
            task = self._stored(request, focus)
        else:
            task = Task(request, self._budget(request, ()), origin, focus=focus)
        try:
            report = self._prepare(task).report if task.request.history.points else ""
        except FoldlineError as error:
            return Compacted("failed", f"failed, history kept: {error}")
        return Compacted("folded", report) if report else Compacted("nothing", "nothing to compact")

    def _note_ahead(self, call: ModelCall | HelperCall) -> None:
        if isinstance(call, ModelCall) and call.kind == "reply":
            note_ahead(call.request.history, self.settings)

    def _prepare(self, task: Task) -> Prepared:
        request, history = task.request, task.request.history
        started, stamp = time.perf_counter(), task.stamp(self.clock())

        # Start from what was last decided on this chain, with any hidden rounds back in place.
        last = task.last_plan(self.store, stamp)
        before, seen, repeat = (last.plan, last.seen, last.repeat) if last else (Plan(), 0, False)
        if last and repeat and not task.refused:
            task = replace(task, budget=task.budget.at_scale(last.stamp.scale))
            stamp = stamp._replace(scale=last.stamp.scale)
        task.budget.check()
        if points := hidden.points_to_ask(history, before, seen):
            owners = request.person, request.frame
            before = hidden.restore(history, before, seen, self.store.hidden_at(points), owners)

        # Keep that, or fold.
        sources = RequestSources(
            request,
            stamp.time,
            self.settings,
            self.store,
            self.embeddings,
            self.idle,
            self._memory_service,
        )
        inputs, summary = self._inputs(task, last, stamp, sources), None
        replan = partial(self._plan, request, before, seen)
        plan = replan(inputs)
        folds = plan.fold is not None and plan.fold is not before.fold
        gains = folds and plan.size(history).tokens < before.size(history).tokens
        if not task.record or (inputs.compacting and not gains):
            return task.write(plan)
        if (
            folds
            and self.settings.summarizer
            and (inputs.compacting or self.settings.wait_for_summary)
        ):
            known_as = self.store.conversation_of(history)
            unfolded = StoredRequest(request, task.write(before, known_as), inputs, task.origin)
            plan, summary = waiting.with_summary(self.idle, sources, unfolded, plan, replan)

        # Nothing is hidden before the originals and the decision are stored.
        grown = self.store.record(
            history, plan, stamp, wire=request.wire.name, model=request.model, again=repeat
        )
        if grown is None:  # The same request came twice at once, and the other one's plan stands.
            return self._prepare(task)
        self._fallback.remember(request, plan)
        if summary:
            self.idle.keep(summary, request, grown.conversation)

        if grown.shifted:
            self.warn_once(_report.CLIENT_TRIMS)
        report, seconds = "", time.perf_counter() - started
        if folded := plan.folds(before, seen):
            report = _report.fold(grown.conversation, history, before, plan, task.budget, seconds)
        _report.cuts(grown.conversation, history, plan)
        prepared = task.write(plan, grown.conversation, folded)
        self.embeddings.schedule(history)
        self.images.schedule(request, prepared)
        self.idle.schedule(StoredRequest(request, prepared, inputs, task.origin))
        return replace(prepared, report=report, seconds=seconds)

    def _plan(self, request: Request, before: Plan, seen: int, inputs: PlanInputs) -> Plan:
        staged = self.images.before_plan(request, before, seen, inputs)
        plan = next_plan(staged.history, staged.before, seen, staged.inputs)
        return self.images.after_plan(request, before, staged, plan)

    def _stored(self, name: str, focus: str) -> Task:
        wire, items, _ = self.store.originals(name)
        body = {"model": self.store.model_of(name), WIRES[wire].history_field: items}
        request = read_request(WIRES[wire], body, False)
        history = request.history.of_user(self.store.end_user(name))
        last = self.store.last_plan(history)
        request = replace(
            request, history=history, person=last.stamp.person if last else history.user
        )
        # The view must come out smaller than the last one, which fitted beside what is not stored.
        sent = (last.plan if last else Plan()).size(request.history).tokens
        window = self.models.configured_window(request.model)
        tokens = window.tokens if window else max(sent * 5 // 4, _SMALL_WINDOW)
        budget = Budget(tokens, 0, 1.0, request.fixed, self.models.max_bytes, self.settings)
        return Task(request, budget, focus=focus, like=last.stamp if last else None)

    def _budget(self, request: Request, pending: Sequence[Json]) -> Budget:
        window = self.models.window(request.model)
        fixed = request.fixed
        if pending:
            recalling = total(read_items(request.wire, pending).sizes)
            fixed = total([fixed, recalling._replace(messages=0)])
        budget = Budget(
            window=window.tokens if window else None,
            output_limit=request.wire.output_limit(request.body),
            scale=self.models.scale(request.model),
            fixed=fixed,
            max_bytes=self.models.max_bytes,
            settings=self.settings,
        )
        if not window:
            self.warn_once(_report.UNKNOWN_WINDOW.format(request.model))
        elif not budget.threshold_is_reachable and budget.room.tokens > 0 and not pending:
            self.warn_once(_report.UNREACHABLE_THRESHOLD.format(request.model))
        return budget

    def _inputs(
        self, task: Task, last: Recorded | None, stamp: Stamp, sources: Sources
    ) -> PlanInputs:
        request = task.request
        prices = self.models.prices(request.model)
        idle = stamp.time - last.stamp.time if last else 0
        cold = prices.cache_lifetime is not None and idle > prices.cache_lifetime
        return PlanInputs(
            settings=self.settings,
            prices=prices,
            window=task.budget.own_window,
            room=task.budget.room,
            high=task.budget.high,
            sources=sources,
            calls=last.calls if last else 0,
            cold=cold and idle > (request.wire.cache_lifetime(request.body) or 0),
            repeat=bool(last and last.repeat),
            pending=bool(task.pending),
            stale_thinking=task.stale_thinking or bool(last and last.stamp.frame != stamp.frame),
            compacting=task.focus is not None,
            focus=task.focus or "",
        )
