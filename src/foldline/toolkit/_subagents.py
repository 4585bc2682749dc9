"""Subagents: a task is worked on in another history, and only a bounded report comes back."""

import inspect
import logging
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from concurrent.futures import wait as wait_for
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Self

from cachetools import LRUCache

from foldline._base import forking, jsonutil, tokenizer
from foldline._base.errors import FoldlineError, NotFound, Unavailable, UpstreamFailed
from foldline._base.history import Size, original
from foldline._base.jsonutil import Json
from foldline._base.markup import one_line
from foldline._base.plan import Edit
from foldline._wire.base import Wire
from foldline.toolkit._caller import GENERAL, ScopedCaller, Stop
from foldline.toolkit._kit import Round, Toolkit, workspace_of
from foldline.toolkit._outputs import Resizable
from foldline.toolkit._spawn import TOOLS, AgentType, Assignment, spawn
from foldline.toolkit._workspace import plain

log = logging.getLogger("foldline")

_DESCRIPTION = (
    "Hand a task to a subagent, and get back only its report: good for work that reads much. "
    "It sees nothing but the task, so say all that it needs. With fork, a subagent of your own "
    "type sees this conversation too. With background, you go on at once. The types:"
)
_RESULT = "Get the report of a subagent that was started in the background."
_OUT_OF_CALLS = "\n[You can call no more tools. Report what you found, and what is left to do.]"


@dataclass(frozen=True, slots=True)
class Report:
    text: str
    """Its last reply, within `Limits.report_tokens`."""
    handle: str
    """Names its transcript. Empty if the store could not take that."""
    outcome: Literal["done", "out of calls", "stopped", "failed"]
    forked: bool
    calls: int
    """How often it asked the model."""


class Subagent:
    """A subagent that runs in the background."""

    def __init__(self, id: str, stopped: Stop, future: Future[Report]) -> None:
        self.id, self._stopped, self._future = id, stopped, future

    def stop(self) -> None:
        """It ends after the model call or the tool that it is in."""
        self._stopped.set()

    def wait(self, timeout: float | None = None) -> Report | None:
        """None if it is still at work after `timeout` seconds."""
        return self._future.result() if wait_for([self._future], timeout).done else None


class Subagents:
    """Adds the tools `subagent` and `subagent_result` to a toolkit.

    `ask` takes a request and returns the body of its reply. It must go through the engine
    the way that the main agent's requests do, since that is what gives a fork the same view.
    If the parent came with `user=`, `ask` gets that keyword too.
    """

    def __init__(
        self, kit: Toolkit, ask: Callable[..., Any], types: Iterable[AgentType] = ()
    ) -> None:
        self._kit, self._space, self._ask = kit, workspace_of(kit), ask
        general = AgentType(GENERAL, "The main agent's own type, with its tools.")
        self._types = {each.name: each for each in (general, *types)}
        self._running: dict[Subagent, Future[Report]] = {}
        self._started: LRUCache[str, tuple[Subagent, bool]] = LRUCache(1000)
        self._lock = forking.lock()
        forking.in_child(self, Subagents._after_fork)
        listed = [f"- {each.name}: {each.description}" for each in self._types.values()]
        kit.tool(self._subagent, name=TOOLS[0], description="\n".join([_DESCRIPTION, *listed]))
        kit.tool(self._result, name=TOOLS[1], description=_RESULT)

    def _after_fork(self) -> None:
        """Running subagents stay with the parent process."""
        self._running, self._started = {}, LRUCache(self._started.maxsize)

    def run(
        self,
        task: str,
        parent: Json,
        type: str = GENERAL,
        *,
        fork: bool = False,
        user: str | int | None = None,
    ) -> Report:
        """`parent` is the main agent's request. An isolated subagent takes only its settings."""
        caller = self._space.main_agent(self._space.padded(parent), user)
        return self._work(self._job(task, caller, type, fork))

    def start(
        self,
        task: str,
        parent: Json,
        type: str = GENERAL,
        *,
        fork: bool = False,
        user: str | int | None = None,
    ) -> Subagent:
        """As `run`, in the background."""
        caller = self._space.main_agent(self._space.padded(parent), user)
        return self._start(self._job(task, caller, type, fork), fork)

    def close(self) -> None:
        """Stop all that run in the background. It does not wait for them."""
        with self._lock:
            for each in self._running:
                each.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # The tools

    def _subagent(
        self,
        caller: ScopedCaller,
        task: str,
        type: str | None = None,
        fork: bool = False,
        background: bool = False,
    ) -> Resizable | str:
        job = self._job(task, caller, type or (caller.agent if fork else GENERAL), fork)
        if not background:
            return _as_result(self._work(job), fork)
        # Stopping the main agent's round does not stop its background subagents.
        job = job if caller.depth else replace(job, caller=replace(job.caller, stopped=Stop()))
        return f"Started {self._start(job, fork).id}. Call subagent_result for its report."

    def _result(self, caller: ScopedCaller, id: str, wait: bool = True) -> Resizable | str:
        with self._lock:
            found = self._started.get(id.strip())
        if not found:
            raise NotFound(f"No subagent {id[:40]!r} was started since this program began.")
        subagent, fork = found
        while not (report := subagent.wait(0.1 if wait else 0)):
            if not wait or caller.stopped.is_set():
                return f"{subagent.id} is still at work."
        return _as_result(report, fork)

    # Running a subagent

    def _job(self, task: str, parent: ScopedCaller, name: str, fork: bool) -> Assignment:
        if not isinstance(task, str) or not task.strip():
            raise FoldlineError("Give the subagent a task.")
        if name not in self._types:
            raise NotFound(f"No agent type {name[:40]!r}; use one of {', '.join(self._types)}.")
        if fork and name != parent.agent:
            raise FoldlineError(f"A fork has its parent's type, {parent.agent}; drop one of them.")
        if parent.user is not None:
            try:
                inspect.signature(self._ask).bind({}, user=parent.user)
            except TypeError:
                raise FoldlineError(
                    "`ask` must take user= and pass it to the engine, since the parent has one."
                ) from None
        return spawn(self._kit, parent, self._types[name], task, fork)

    def _start(self, job: Assignment, fork: bool) -> Subagent:
        future: Future[Report] = Future()
        # An id that cannot be guessed keeps one conversation from another's reports.
        subagent = Subagent(f"agent-{os.urandom(4).hex()}", job.caller.stopped, future)
        with self._lock:
            self._running = {each: own for each, own in self._running.items() if not own.done()}
            if len(self._running) >= (most := self._kit.limits.subagents):
                raise FoldlineError(f"{most} subagents are at work already; wait for one of them.")
            self._running[subagent] = future
            self._started[subagent.id] = subagent, fork
        threading.Thread(target=self._finish, args=(future, job), daemon=True).start()
        return subagent

    def _finish(self, future: Future[Report], job: Assignment) -> None:
        try:
            future.set_result(self._work(job))
        except BaseException as error:
            future.set_exception(error)

    def _work(self, job: Assignment) -> Report:
        space, wire, caller = self._space, self._space.wire, job.caller
        ask = self._ask if caller.user is None else partial(self._ask, user=caller.user)
        items = list(job.request[wire.history_field])
        start, said = len(items) - 1, ""
        outcome: Any = "stopped"

        def request() -> Json:
            return job.request | {wire.history_field: list(items)}

        calls = 0
        try:
            while not caller.stopped.is_set():
                calls += 1
                last = calls > job.type.max_calls
                reply = _reply(wire, ask(wire.forbid_calls(request()) if last else request()))
                items += wire.resendable(job.request, reply)
                said = "\n".join(filter(None, (wire.read(item).text for item in reply))) or said
                round = Round(space, replace(caller, request=space.read(request(), caller.user)))
                if last or not round.calls:
                    outcome = "out of calls" if last else "done"
                    break
                for call in round.calls:
                    round.run(call)
                items += round.results()
                if calls == job.type.max_calls:
                    items[-1] = wire.edit(items[-1], Edit(Size(), note=_OUT_OF_CALLS))
        except Exception as error:
            outcome, said = "failed", f"{said}\n{type(error).__name__}: {error}".strip()
        finally:
            # Stop its own subagents: nobody can collect their reports now.
            caller.stopped.set()
        try:
            handle = space.save(_transcript(wire, items[start:]), job.point)
        except Unavailable as error:
            log.warning("%s A subagent's report is passed on whole, without a transcript", error)
            handle = ""
        text = _cut(said, space.limits.report_tokens, handle)
        return Report(text, handle, outcome, job.forked, calls)


def _reply(wire: Wire, body: Any) -> list[Json]:
    """The model's items. An SDK's object will do as well as a dict."""
    if not isinstance(body := plain(body), dict):
        raise FoldlineError("`ask` must return the body of a reply that is not streamed.")
    reader = wire.reply(())
    reader.begin()
    reader.take(body)
    if (round := reader.answer()).error:
        raise UpstreamFailed(one_line(jsonutil.dumps(round.error).decode(), 500))
    return round.items


def _transcript(wire: Wire, items: list[Json]) -> str:
    return "\n".join(f"[{each.role}]\n{original(each)}" for each in map(wire.read, items))


def _cut(text: str, tokens: int, handle: str) -> str:
    """Not `excerpt`, whose marker would give offsets in the report instead of the transcript."""
    if not handle or tokenizer.fits(text, tokens):
        return text
    room = tokens - 24
    head, tail = tokenizer.head(text, room * 2 // 3), tokenizer.tail(text, room // 3)
    return f"{head}\n[cut: the whole report ends {handle}]\n{tail}"


def _as_result(report: Report, fork: bool) -> Resizable:
    notes = [] if report.outcome == "done" else [f"The subagent ended early: {report.outcome}."]
    if fork and not report.forked:
        notes.append("This conversation was too large to fork, so it saw only the task.")
    notes.append(f"Its transcript is {report.handle or 'not kept'}")
    note = f"[{' '.join(notes)}]"
    return Resizable(
        lambda tokens: (
            f"{_cut(report.text, tokens - tokenizer.count(note) - 2, report.handle)}\n{note}"
        )
    )
