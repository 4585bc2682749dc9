"""`Core` makes the view of a request, for the library, the proxy and every other way in.

The path is `read` and link, then `prepare`: load, plan, record, write, schedule.
"""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from foldline._base.cache import drop_text
from foldline._base.errors import CannotFit, FoldlineError
from foldline._base.history import History, look_up, total
from foldline._base.jsonutil import Json, as_dict, as_text
from foldline._base.people import Sender
from foldline._base.plan import Plan
from foldline._base.settings import Settings
from foldline._base.warn import WarnOnce
from foldline._engine import forgetting, report
from foldline._engine.background.embeddings import Embeddings
from foldline._engine.background.idle import Idle
from foldline._engine.background.schedule import StoredRequest
from foldline._engine.billing import Recorder
from foldline._engine.client import HelperClient
from foldline._engine.fallback import Fallback
from foldline._engine.images.pipeline import ImagePipeline
from foldline._engine.linking.linker import Linker
from foldline._engine.models import agents
from foldline._engine.models.limits import Models
from foldline._engine.services import Services
from foldline._engine.sources import RequestSources
from foldline._engine.task import Task
from foldline._engine.types import Compacted, HelperCall, ModelCall, Origin, Prepared
from foldline._fold.budget import Budget, PlanInputs
from foldline._fold.lineage import handover
from foldline._fold.plan import next_plan, note_ahead
from foldline._fold.search import page, search
from foldline._fold.summaries import own
from foldline._fold.summaries.types import Summary
from foldline._store import Recorded, Store, outputs
from foldline._store.links import Erased
from foldline._wire import WIRES
from foldline._wire.base import Wire
from foldline._wire.request import Request, read_items, read_request

# The smallest window assumed for a stored history whose model's window is unknown.
_SMALL_WINDOW = 4096
_UNKNOWN = Sender()


class Core:
    """Owns the store and the services around it. It is thread-safe."""

    def __init__(self, settings: Settings, clock: Callable[[], float] = time.time) -> None:
        self.settings = settings
        self.clock = clock
        self.store = store = Store(settings.store)
        self.warn_once = WarnOnce()
        self.models = Models(settings, store)
        self._client = HelperClient()
        services = Services(settings, store, self._client, self.emit, clock)
        self.embeddings = Embeddings(services)
        self.images = ImagePipeline(services)
        self.recorder = Recorder(store, self.models)
        # `emit` calls each of these, in its caller's thread.
        self.listeners: list[Callable[[ModelCall | HelperCall], None]] = [
            self.recorder,
            self._note_ahead,
        ]
        self.linker = Linker(store, self.models)
        self._fallback = Fallback(store)
        self.memory_service = self.memory = None
        if settings.memory:
            from foldline._engine.background.memory.service import MemoryService

            self.memory_service = MemoryService(settings.memory, settings, store, self.embeddings)
            self.memory = self.memory_service.memories.main
        self.idle = Idle(services, self.memory_service)
        self.jobs = self.idle.jobs

    def emit(self, call: ModelCall | HelperCall) -> None:
        """Pass a finished call to the listeners. Their errors are logged, and spare the reply."""
        for listener in self.listeners:
            try:
                listener(call)
            except Exception as error:
                report.failure(error, "This call is missing from the figures", logging.WARNING)

    def reload(self, settings: Settings) -> None:
        """Later requests get the new limits."""
        self.settings = settings
        self.images.reload(settings)
        self.models.reload(settings)

    def close(self) -> None:
        self.linker.clear()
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
        """Parse a body, and link its history to what the client no longer sends.

        With `memory_tools`, the memory's tools are offered beside `recall`.
        """
        tools = self.memory_service.tools if self.memory_service and memory_tools else ()
        if self.settings.single_user:
            sender = sender._replace(single_user=True)
        if self.models.at(sender.upstream).needs_thinking(as_text(as_dict(body).get("model"))):
            wire = wire.unbound()
        request = read_request(wire, body, offer_recall, tools, sender, self.clock)
        if self.memory_service:
            request = self.memory_service.placed(request, self.recorder.folder, self.clock())
        return self.linker.link(request)

    def forget(self, name: str) -> None:
        try:
            forgotten = forgetting.forget(self.store, self.settings.memory, name)
        finally:
            self._drop_cached_text()
        for warning in forgotten.warnings:
            logging.getLogger("foldline").warning(warning)

    def forget_user(self, person: str) -> tuple[int, bool]:
        """Returns how many conversations they had, and whether they had a memory."""
        try:
            return forgetting.forget_user(self.store, self.settings.memory, person)
        finally:
            self._drop_cached_text()

    def _drop_cached_text(self) -> None:
        self._fallback.clear()
        self.linker.clear()
        drop_text()

    def prepare(
        self,
        request: Request,
        *,
        origin: Origin | None = None,
        pending: Sequence[Json] = (),
        refused: bool = False,
        stale_thinking: bool = False,
        record: bool = True,
        window: int | None = None,
    ) -> Prepared:
        """The view of a request.

        `pending` are the `recall` rounds of the reply in progress. `refused` says that the
        upstream turned the last view down, so the recorded one must not simply be repeated.
        `window` replaces the model's, for a trial view.
        """
        budget = self._budget(request, pending)
        budget = replace(budget, window=window) if window else budget
        task = Task(request, budget, origin, pending, refused, stale_thinking, record)
        if not request.history.points:
            budget.check()
            return task.write(Plan())
        try:
            return self._prepare(task)
        except (CannotFit, Erased):
            raise
        except Exception as error:
            return self._fallback.view(task, error)

    def adopt(
        self, request: Request, trial: Prepared, origin: Origin | None, pending: Sequence[Json]
    ) -> Prepared:
        """Record a trial view that the upstream accepted, and learn the window that it had."""
        assert trial.budget.window
        # It replaces the refused plan, which would return after a restart or on another replica.
        budget = self._budget(request, pending)
        like = Task(request, budget).stamp(0)
        models = self.models.at(request.sender.upstream)
        models.accepted_within(request.model, trial.budget.window)
        task = Task(
            request, trial.budget, origin, pending, refused=True, like=like, accepted=trial.plan
        )
        try:
            return replace(self._prepare(task), budget=budget)
        except Exception as error:
            report.failure(error, "The next request will need a fold of its own", logging.WARNING)
            return trial

    def overrule(self, request: Request, refused: Budget, accepted: Plan) -> None:
        """Replace an overflowed plan, which would return once the learnt window is forgotten."""
        stamp, wire = Task(request, refused).stamp(self.clock()), request.wire.name
        try:
            self.store.record(
                request.history,
                accepted,
                stamp,
                wire=wire,
                model=request.model,
                again=True,
                lineage=request.lineage,
            )
        except Exception as error:
            report.failure(error, "A restart would bring back a refused view", logging.WARNING)

    def note_reply(self, request: Request, items: Sequence[Json]) -> None:
        """Look for a summary in a reply. A client that compacts will open with it."""
        try:
            if summary := handover.written(request.history, list(map(request.wire.read, items))):
                if request.wire.compacts(request.body):
                    self.prepare(request)  # Its view was made without storing the history.
                self.linker.keep_summary(request.history, summary)
        except Exception as error:
            outcome = "A history that opens with this summary will be a new conversation"
            report.failure(error, outcome, logging.WARNING)

    def compact(
        self, request: Request | str, focus: str = "", origin: Origin | None = None
    ) -> Compacted:
        """Fold a request's history now, or the stored one that a conversation or a point names."""
        if isinstance(request, str):
            task = self._stored(request, focus)
        else:
            task = Task(request, self._budget(request, ()), origin, focus=focus)
        try:
            line = self._prepare(task).report if task.request.history.points else ""
        except FoldlineError as error:
            return Compacted("failed", f"failed, history kept: {error}")
        return Compacted("folded", line) if line else Compacted("nothing", "nothing to compact")

    def recall(
        self,
        history: History,
        times: Sequence[float],
        handle: str | None,
        query: str | None,
        offset: int,
        max_tokens: int,
    ) -> str:
        """A page of the original or whole output that a handle names, or a search's results."""
        if handle:
            handover.check_handle(history, handle)
            whole = outputs.named_in(self.store, history.messages, handle)
            text = look_up(history.messages, handle) if whole is None else whole
            return page(text, offset, max_tokens)
        if not query or not query.strip():
            raise FoldlineError("Give a handle, such as m12, or a query.")
        messages = self.images.captioned(history)
        nearness = self.embeddings.to_query(history.keys, query)
        return search(messages, query, max_tokens, times=times, nearness=nearness)

    def _prepare(self, task: Task) -> Prepared:
        request, history = task.request, task.request.history
        started, now = time.perf_counter(), self.clock()

        # Load the last plan on this history's chain.
        task, last, stamp = task.load(self.store, now)
        sources = self._sources(task, now)
        inputs = task.inputs(last, stamp, self.models.prices(request.model), sources)

        # Plan: keep the last plan, or fold.
        plan, summary = task.accepted or self._plan(request, last, inputs), None
        folds = plan.fold is not None and plan.fold is not last.plan.fold
        shrinks = folds and plan.size(history).tokens < last.plan.size(history).tokens
        if not task.record or (inputs.compacting and not shrinks):
            return task.write(plan)
        waits = inputs.compacting or self.settings.wait_for_summary
        waits = folds and waits and not task.accepted and self._has_summariser(task)
        if waits and own.lacks_notes(history, last.plan, plan.line, inputs):
            plan, summary = self._wait_for_summary(task, last, inputs, sources, plan)

        # Record the originals and the plan, before any view hides them.
        stored = self.store.record(
            history,
            plan,
            stamp,
            wire=request.wire.name,
            model=request.model,
            again=last.repeat,
            lineage=request.lineage,
        )
        if stored is None:  # A concurrent copy of this request was recorded first: use its plan.
            return self._prepare(task)
        self._fallback.remember(request, plan)
        self.linker.remember(history)
        if summary:
            self.idle.keep(summary, request, stored.conversation)
        if stored.shifted and not last.seen:
            self.warn_once(report.CLIENT_TRIMS)

        # Write the view.
        prepared = task.write(plan, stored.conversation, plan.folds(last.plan, last.seen))
        prepared = report.logged(prepared, history, last.plan, time.perf_counter() - started)

        # Schedule the background work.
        self.embeddings.schedule(history)
        self.images.schedule(request, prepared)
        self.idle.schedule(seen := StoredRequest(request, prepared, inputs, task.origin))
        return replace(prepared, answered=self.idle.notes.schedule(seen, last.plan))

    def _has_summariser(self, task: Task) -> bool:
        if self.settings.summarizer:
            return self.settings.summarizer != "off"
        return task.origin is not None and self.idle.notes.trusts(task.request.model)

    def _plan(self, request: Request, last: Recorded, inputs: PlanInputs) -> Plan:
        staged = self.images.before_plan(request, last.plan, last.seen, inputs)
        plan = next_plan(staged.history, staged.before, last.seen, staged.inputs)
        return self.images.after_plan(request, last.plan, staged, plan)

    def _wait_for_summary(
        self, task: Task, last: Recorded, inputs: PlanInputs, sources: RequestSources, folded: Plan
    ) -> tuple[Plan, Summary | None]:
        """The same fold with a fresh summary. Without one, the history is kept while it fits."""
        request = task.request
        conversation = self.store.conversation_of(request.history)
        unfolded = StoredRequest(request, task.write(last.plan, conversation), inputs, task.origin)
        kept = (
            None if inputs.compacting else self._plan(request, last, replace(inputs, repeat=True))
        )
        fits = kept is not None and kept.fold is last.plan.fold
        # After a recent failure, do not wait again at every call.
        if kept and fits and self.idle.failed_lately(unfolded):
            return kept, None
        try:
            summary = self.idle.summary_now(unfolded, folded.line)
        except FoldlineError as error:
            # A user who named no summariser asked only for the fold.
            if kept is None and self.settings.summarizer:
                raise
            report.no_summary(conversation, fits, error)
            return kept if kept and fits else folded, None
        sources.add_summary(summary)
        return self._plan(request, last, inputs), summary

    def _sources(self, task: Task, now: float) -> RequestSources:
        services = self.store, self.embeddings, self.idle, self.memory_service
        return RequestSources(task.request, now, self.settings, *services, task.origin)

    def _stored(self, name: str, focus: str) -> Task:
        """A task that folds a stored history, whose system prompt and tools are not known."""
        wire, items, _ = self.store.originals(name)
        body = {"model": self.store.model_of(name), WIRES[wire].history_field: items}
        request = read_request(WIRES[wire], body, False)
        history = request.history.of_user(self.store.end_user(name))
        last = self.store.last_plan(history)
        request = replace(
            request, history=history, person=last.stamp.person if last else history.user
        )
        # Size it by the last view, which is known to have fitted beside the prompt and tools.
        sent = (last.plan if last else Plan()).size(request.history).tokens
        window = self.models.configured_window(request.model)
        tokens = window.tokens if window else max(sent * 5 // 4, _SMALL_WINDOW)
        budget = Budget(tokens, 0, 1.0, request.fixed, self.models.max_bytes, self.settings)
        return Task(request, budget, focus=focus, like=last.stamp if last else None)

    def _budget(self, request: Request, pending: Sequence[Json]) -> Budget:
        models = self.models.at(request.sender.upstream)
        window = models.window(request.model)
        fixed = request.fixed
        if pending:
            recalling = total(read_items(request.wire, pending).sizes)
            fixed = total([fixed, recalling._replace(messages=0)])
        budget = Budget(
            window=window.tokens if window else None,
            output_limit=request.wire.output_limit(request.body),
            scale=models.scale(request.model),
            fixed=fixed,
            max_bytes=models.max_bytes,
            settings=self.settings,
            ceiling=agents.ceiling(request, window.tokens if window else None),
        )
        if not window:
            self.warn_once(report.UNKNOWN_WINDOW.format(request.model))
        elif budget.is_cramped and budget.room.tokens > 0 and not pending:
            self.warn_once(report.CRAMPED.format(request.model))
        elif not budget.threshold_is_reachable and budget.room.tokens > 0 and not pending:
            self.warn_once(report.UNREACHABLE_THRESHOLD.format(request.model))
        return budget

    def _note_ahead(self, call: ModelCall | HelperCall) -> None:
        if isinstance(call, ModelCall) and call.kind == "reply":
            note_ahead(call.request.history, self.settings)
