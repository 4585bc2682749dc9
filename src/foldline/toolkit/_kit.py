"""`Toolkit`, the tools of one workspace, and `Round`, which runs one reply's calls in budget."""

import logging
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, overload

from foldline._base import tokenizer
from foldline._base.checks import PathName, checked
from foldline._base.errors import FoldlineError, Unavailable
from foldline._base.history import Call, History, Result
from foldline._base.jsonutil import Json
from foldline._engine.api import Engine, core_of, wire_named
from foldline._fold.edits import reply_at
from foldline._fold.excerpt import fair_shares
from foldline._fold.search import page
from foldline._store import outputs
from foldline._wire.base import RECALL_NAMES
from foldline.toolkit import _data, _gauge, _reading, _repeats, _startup
from foldline.toolkit._caller import Caller, ScopedCaller
from foldline.toolkit._limits import MIN_TOKENS, Limits, Tokens
from foldline.toolkit._outputs import Output, Resizable, StoredText
from foldline.toolkit._reading import UNCHANGED, FilePage
from foldline.toolkit._repeats import NOT_RUN
from foldline.toolkit._tools import arguments_of, as_function
from foldline.toolkit._views import SentView, frame_of
from foldline.toolkit._workspace import Workspace

log = logging.getLogger("foldline")
F = TypeVar("F", bound=Callable[..., Any])

# A shorter result costs no more than the stub that would replace it.
_MIN_STUBBED_CHARS = 200


class Toolkit:
    """It listens to the engine to learn each view and window, so it is given only histories.

    One toolkit serves many conversations, from any thread.
    """

    @checked
    def __init__(
        self, root: PathName, engine: Engine, *, wire: str = "chat", limits: Limits | None = None
    ) -> None:
        self.root = Path(os.path.realpath(os.path.expanduser(root)))
        if not os.path.isdir(self.root):
            raise FoldlineError(f"The root {os.fspath(root)} is not a folder.")
        self._workspace = Workspace(
            self.root, core_of(engine), wire_named(wire), limits or Limits()
        )

    @property
    def limits(self) -> Limits:
        return self._workspace.limits

    @limits.setter
    def limits(self, limits: Limits) -> None:
        self._workspace.limits = limits

    # Tools

    @overload
    def tool(
        self, run: F, /, *, name: str = ..., description: str = ..., idempotent: bool = ...
    ) -> F: ...

    @overload
    def tool(
        self, /, *, name: str = ..., description: str = ..., idempotent: bool = ...
    ) -> Callable[[F], F]: ...

    def tool(
        self,
        run: Any = None,
        /,
        *,
        name: str | None = None,
        description: str | None = None,
        idempotent: bool = False,
    ) -> Any:
        """Add a function as a tool, or replace the tool of that name. It is also a decorator."""
        if run is None:
            return partial(self.tool, name=name, description=description, idempotent=idempotent)
        function = as_function(run, name, description, idempotent)
        self._workspace.functions = self._workspace.functions | {function.declared.name: function}
        return run

    def declarations(self) -> list[Json]:
        """The `tools` of a request."""
        space = self._workspace
        return [space.wire.declaration(each.declared) for each in space.functions.values()]

    def round(self, request: Json, *, user: str | int | None = None) -> "Round":
        """The calls of the reply that ends this request's history, not yet run."""
        return Round(self._workspace, self._workspace.main_agent(request, user))

    def answer(self, request: Json, *, user: str | int | None = None) -> list[Json]:
        """Run those calls in order, and give the items to append. Empty if it made no calls."""
        round = self.round(request, user=user)
        for call in round.calls:
            round.run(call)
        return round.results()

    def keep_newest(self, request: Json, *, user: str | int | None = None) -> list[Json]:
        """The request's messages, with a handle in place of each outdated idempotent result.

        This edits the history, so the cache is lost from the first message that changes.
        """
        space = self._workspace
        read = space.read(request, user)
        # Old reads stay: the brief is made from what a file held before each edit.
        names = {name for name, each in space.functions.items() if each.idempotent} - {"read_file"}
        return [*read.system, *_repeats.newest_only(read, names, space.save)]

    # The same guards, for a harness that runs its own tools

    def read_file(self, path: str, offset: int | None = None, limit: int | None = None) -> str:
        found = _reading.read(Caller(self.root), self.limits, os.fspath(path), offset, limit)
        return found.within(self._capped(self.limits.read_tokens))

    def query(self, source: str, expression: str = "@") -> str:
        found = self._workspace.query(ScopedCaller(self.root), os.fspath(source), expression)
        return found.within(self._capped(self.limits.result_tokens))

    @checked
    def bound(self, output: Any, max_tokens: Tokens | None = None) -> str:
        """A text or any data within a budget, with a handle to the whole if it was cut."""
        text = self._workspace.stored(_data.as_text(output))
        return text.within(max_tokens or self._capped(self.limits.result_tokens))

    @checked
    def recall(self, handle: str, offset: int = 0, max_tokens: Tokens | None = None) -> str:
        """A page of the output that a handle names."""
        text = outputs.load(self._workspace.core.store, handle)
        return page(text, offset, max_tokens or self._capped(self.limits.result_tokens))

    # The prompt

    @checked
    def startup_files(self, *paths: PathName, max_tokens: Tokens | None = None) -> _startup.Startup:
        """AGENTS.md, or the files that are named. One that does not exist is skipped."""
        total = self._capped(self.limits.startup_total_tokens)
        each, total = self.limits.startup_file_tokens, min(total, max_tokens or total)
        found = _startup.load(Caller(self.root), paths or ["AGENTS.md"], each, total)
        for cut in found.cuts:
            log.info("%s", cut)
        return found

    def gauge(self, request: Json, *, user: str | int | None = None) -> _gauge.Gauge:
        """The last view of this history and all that came after it. Nothing is recorded."""
        space = self._workspace
        padded = space.padded(request)
        read = space.read(padded, user, space.core.settings.recall_tool)
        sent = space.views.last_call(read.history)
        if not sent or sent.frame != frame_of(read):
            sent = SentView.of(read, space.core.prepare(read, record=False))
        elif (
            stored := space.core.store.last_plan(read.history)
        ) and stored.plan.line > sent.plan.line:
            # A fold on demand makes no model call.
            sent = sent._replace(plan=stored.plan)
        gauge = _gauge.measure(sent, read.history)
        return gauge if padded is request else replace(gauge, tail=0)

    def _capped(self, tokens: int) -> int:
        """A limit, lowered to what the engine's window allows one result."""
        return min(tokens, self._workspace.views.budget(None).result)


def workspace_of(kit: Toolkit) -> Workspace:
    """The `Workspace` behind a toolkit, for the rest of this package. It is not public."""
    return kit._workspace  # noqa: SLF001


class Round:
    """Made by `Toolkit.round`. Its calls may run in any order, and from several threads."""

    def __init__(self, workspace: Workspace, caller: ScopedCaller) -> None:
        assert caller.request
        self._space, self._request, history = workspace, caller.request, caller.request.history
        self._caller = replace(caller, stopped=caller.stopped.child())
        self._sent = workspace.views.last_call(history)
        self._budget = workspace.views.budget(caller.request)
        reply = last_reply(history)
        self._point = history.points[reply.start - 1] if reply.start else ""
        self.calls: list[Call] = [call for i in reply for call in history.messages[i].calls]
        self._done: dict[Call, tuple[Result, Output]] = {}

    def run(self, call: Call) -> Result:
        """A tool's exception becomes a failed result, which the model can act on."""
        space, failed = self._space, False
        if self._caller.stopped.is_set():
            return Result(call.id, NOT_RUN, failed=True)
        try:
            value = self._value(call)
            output = value if isinstance(value, FilePage | Resizable) else self._stored(value)
            text = space.shown(output, self._budget.result)
        except Exception as error:
            if not isinstance(error, FoldlineError):
                log.debug("the tool %s failed", call.name, exc_info=error)
            kind = "" if isinstance(error, FoldlineError) else f"{type(error).__name__}: "
            output, failed = self._stored(f"{_repeats.ERROR}{kind}{error}"), True
            text = space.shown(output, self._budget.result)
        result = Result(call.id, text if failed else self._stub(call, text, output) or text, failed)
        self._done[call] = result, output
        return result

    def stop(self) -> None:
        """Tell the running tools to stop, and start no more. Any thread may call this."""
        self._caller.stopped.set()

    def results(self) -> list[Json]:
        """The items to append to the history. Every call has a result, so it stays valid."""
        if not self.calls:
            return []
        done = dict(self._done)
        results = [done[c][0] if c in done else Result(c.id, NOT_RUN, True) for c in self.calls]
        wants = tokenizer.count_each([result.text for result in results])
        shares = fair_shares(wants, min(self._space.limits.round_tokens, self._budget.round))
        for i, call in enumerate(self.calls):
            if wants[i] > (share := max(shares[i], MIN_TOKENS)):
                results[i] = results[i]._replace(text=done[call][1].within(share))
        items = self._request.wire.answers([(each.call_id, each.text) for each in results])
        if self._request.wire.name == "messages":
            for block, result in zip(items[0]["content"], results, strict=True):
                block.update({"is_error": True} if result.failed else {})
        return items

    def _value(self, call: Call) -> Any:
        space, caller = self._space, self._caller
        function = space.functions.get(call.name)
        # Under `Engine.prepare` the engine declares `recall`, but leaves its calls to us.
        if not function and call.name in RECALL_NAMES:
            return space.recall_tool(arguments_of(call.arguments), caller)
        if not function or not caller.may_use(call.name):
            known = ", ".join(filter(caller.may_use, space.functions)) or "none"
            raise FoldlineError(f"You have no tool {call.name[:64]!r}. Yours are: {known}.")
        return function(arguments_of(call.arguments), caller)

    def _stored(self, value: Any) -> StoredText:
        text = "" if value is None else _data.as_text(value)
        # Some providers refuse an empty result.
        return self._space.stored(text if text.strip() else "[No output.]", self._point)

    def _stub(self, call: Call, text: str, output: Output) -> str | None:
        function, history = self._space.functions.get(call.name), self._request.history
        sent = self._sent
        if not (function and function.idempotent and sent and len(text) > _MIN_STUBBED_CHARS):
            return None
        # Only the plan of the call that made this reply tells what the model has in view.
        if sent.point != self._point or not _repeats.in_view(call, text, history, sent.plan):
            return None
        if isinstance(output, FilePage):
            return UNCHANGED
        try:
            stored = output if isinstance(output, StoredText) else self._stored(text)
            return _repeats.SAME.format(stored.handle)
        except Unavailable:
            return None


def last_reply(history: History) -> range:
    """The indexes of the reply that ends the history. Empty if something else ends it."""
    replied = history.messages and history.anchor == len(history) - 1
    return reply_at(history, history.anchor) if replied else range(0)
