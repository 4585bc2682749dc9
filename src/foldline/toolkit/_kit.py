"""`Toolkit`: the tools of one workspace, and the budgets that their results are held to."""

import logging
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, overload

from pydantic import BaseModel

from foldline._base import jsonutil, people
from foldline._base.errors import FoldlineError
from foldline._base.history import look_up
from foldline._base.jsonutil import Json
from foldline._engine.api import Engine, _wire, core_of
from foldline._engine.recall import recall_from
from foldline._fold.search import page
from foldline._store import outputs
from foldline._wire.request import Request
from foldline.toolkit import _data, _gauge, _reading, _repeats, _startup
from foldline.toolkit._caller import Caller
from foldline.toolkit._limits import MIN_TOKENS, Limits
from foldline.toolkit._outputs import Output, Resizable, StoredText
from foldline.toolkit._reading import read_text
from foldline.toolkit._round import Round
from foldline.toolkit._tools import ToolFunction, as_function
from foldline.toolkit._views import SentView, ViewTracker, frame_of

log = logging.getLogger("foldline")
F = TypeVar("F", bound=Callable[..., Any])


class Toolkit:
    """It listens to the engine to learn each view and window, so it is given only histories.

    One toolkit serves many conversations, from any thread.
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        engine: Engine,
        *,
        wire: str = "chat",
        limits: Limits | None = None,
    ) -> None:
        self.root = Path(os.path.realpath(os.path.expanduser(root)))
        if not os.path.isdir(self.root):
            raise FoldlineError(f"The root {os.fspath(root)} is not a folder.")
        if not isinstance(engine, Engine):
            raise FoldlineError("'engine' must be a foldline.Engine.")
        if not isinstance(limits, Limits | None):
            raise FoldlineError("'limits' must be a foldline.toolkit.Limits.")
        self.limits = limits or Limits()
        self._core, self._views, self._wire = (
            core_of(engine),
            ViewTracker.of(core_of(engine)),
            _wire(wire),
        )
        self._functions: dict[str, ToolFunction] = {}
        self._recall_tool = as_function(self._recall, "recall", None, idempotent=False)
        self.tool(self._read, name="read_file", description=_reading.DESCRIPTION, idempotent=True)
        self.tool(self._query, name="query", description=_data.DESCRIPTION, idempotent=True)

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
        self._functions = self._functions | {function.declared.name: function}
        return run

    def declarations(self) -> list[Json]:
        """The `tools` of a request."""
        return [self._wire.declaration(each.declared) for each in self._functions.values()]

    def round(self, request: Json, *, user: str | int | None = None) -> Round:
        """The calls of the reply that ends this request's history, not yet run."""
        return Round(self, self._request(request, user), Caller(self.root))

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
        read = self._request(request, user)
        # What a file held before an edit is part of the story, and the brief is made from it.
        names = {name for name, each in self._functions.items() if each.idempotent} - {"read_file"}
        return [*read.system, *_repeats.newest_only(read, names, self._store)]

    # The same guards, for a harness that runs its own tools

    def read_file(self, path: str, offset: int | None = None, limit: int | None = None) -> str:
        found = self._read(Caller(self.root), os.fspath(path), offset, limit)
        return found.within(min(self.limits.read_tokens, self._views.room(None).result))

    def query(self, source: str, expression: str = "@") -> str:
        return self._query(Caller(self.root), os.fspath(source), expression).within(self._most())

    def bound(self, output: Any, max_tokens: int | None = None) -> str:
        """A text or any data within a budget, with a handle to the whole if it was cut."""
        whole = StoredText(_data.as_text(output), self._store, self.limits.cell_chars)
        return whole.within(self._most(max_tokens))

    def recall(self, handle: str, offset: int = 0, max_tokens: int | None = None) -> str:
        """A page of the output that a handle names."""
        if not isinstance(handle, str) or type(offset) is not int:
            raise FoldlineError("'handle' must be of type str, and 'offset' of type int.")
        return page(outputs.load(self._core.store, handle), offset, self._most(max_tokens))

    # The prompt

    def startup_files(
        self, *paths: str | os.PathLike[str], max_tokens: int | None = None
    ) -> _startup.Startup:
        """AGENTS.md, or the files that are named. One that does not exist is passed over."""
        limits = self.limits
        total = min(limits.startup_total_tokens, self._views.room(None).result)
        total = total if max_tokens is None else min(total, self._most(max_tokens))
        found = _startup.load(
            Caller(self.root), paths or ["AGENTS.md"], limits.startup_file_tokens, total
        )
        for cut in found.cuts:
            log.info("%s", cut)
        return found

    def gauge(self, request: Json, *, user: str | int | None = None) -> _gauge.Gauge:
        """The last view of this history and all that came after it. Nothing is recorded."""
        format = self._wire
        if isinstance(request, dict) and not request.get(format.history_field):
            # A wire refuses a request without messages, as before the user's first words.
            opening = [{"role": "user", "content": ""}]
            return replace(self.gauge(request | {format.history_field: opening}, user=user), tail=0)
        offer = self._core.settings.recall_tool
        read = self._core.read(format, self._plain(request), offer, people.Sender(user))
        shown = self._views.last_call(read.history)
        if not shown or shown.frame != frame_of(read):
            shown = SentView.of(read, self._core.prepare(read, record=False))
        return _gauge.measure(shown, read.history)

    # The built-in tools

    def _read(
        self, caller: Caller, path: str, offset: int | None = None, limit: int | None = None
    ) -> _reading.FilePage:
        return _reading.read(caller, self.limits, path, offset, limit)

    def _query(self, caller: Caller, source: str, expression: str = "@") -> Resizable:
        if self._is_handle(source):
            text = self._original(caller, source)
        else:
            text = read_text(caller.resolve(source), source, self.limits.data_bytes)
        return Resizable(_data.query(text, source, expression, self.limits.cell_chars))

    def _recall(
        self, caller: Caller, handle: str = "", offset: int = 0, query: str = ""
    ) -> Resizable:
        assert caller._request  # Only a round runs this.
        history = caller._request.history
        times = [] if handle else self._core.store.times(history, self._core.clock())
        return Resizable(partial(recall_from, self._core, history, times, handle, query, offset))

    def _is_handle(self, source: str) -> bool:
        return bool(_data.HANDLE.fullmatch(source)) and not os.path.lexists(self.root / source)

    def _original(self, caller: Caller, handle: str) -> str:
        if caller._request is None:
            return outputs.load(self._core.store, handle)
        messages = caller._request.history.messages
        whole = outputs.named_in(self._core.store, messages, handle)
        return look_up(messages, handle) if whole is None else whole

    def _request(self, request: Json, user: str | int | None = None) -> Request:
        return self._core.read(self._wire, self._plain(request), False, people.Sender(user))

    def _plain(self, request: Json) -> Json:
        """An SDK's examples append its own objects to the history, and `wrap` takes those."""
        field = self._wire.history_field
        if not isinstance(request, dict) or not isinstance(request.get(field), list):
            return request
        body: Json = jsonutil.plain(request | {field: [plain(item) for item in request[field]]})
        return body

    def _store(self, text: str, point: str = "") -> str:
        return outputs.save(self._core.store, text, point, self._core.clock())

    def _tokens_for(self, output: Output) -> int:
        limits = self.limits
        return limits.read_tokens if isinstance(output, _reading.FilePage) else limits.result_tokens

    def _most(self, asked: int | None = None) -> int:
        if asked is None:
            return min(self.limits.result_tokens, self._views.room(None).result)
        if type(asked) is not int or asked < MIN_TOKENS:
            raise FoldlineError(f"'max_tokens' must be a whole number, at least {MIN_TOKENS}.")
        return asked


def plain(item: Any) -> Any:
    """A message or a reply, with any SDK object as the SDK itself would send it."""
    if isinstance(item, BaseModel):
        return item.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False)
    for field in ("content", "tool_calls") if isinstance(item, dict) else ():
        parts = item.get(field)
        if isinstance(parts, list) and any(isinstance(part, BaseModel) for part in parts):
            item = item | {field: [plain(part) for part in parts]}
    return item
