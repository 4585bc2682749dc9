"""`Workspace`: the state behind a `Toolkit`, which its rounds and subagents share."""

import os
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from foldline._base import jsonutil, people
from foldline._base.history import look_up
from foldline._base.jsonutil import Json
from foldline._engine import Core
from foldline._store import outputs
from foldline._wire.base import Wire
from foldline._wire.request import Request
from foldline.toolkit import _data, _reading
from foldline.toolkit._caller import ScopedCaller
from foldline.toolkit._limits import Limits
from foldline.toolkit._outputs import Output, Resizable, StoredText
from foldline.toolkit._tools import ToolFunction, as_function
from foldline.toolkit._views import UNLIMITED, ViewTracker


class Workspace:
    def __init__(self, root: Path, core: Core, wire: Wire, limits: Limits) -> None:
        self.root, self.core, self.wire, self.limits = root, core, wire, limits
        self.views = ViewTracker.of(core)
        self.recall_tool = as_function(self._recall, "recall", None, idempotent=False)
        # Replaced and never changed in place, so other threads can iterate over it.
        self.functions: dict[str, ToolFunction] = {
            "read_file": as_function(self.read_file, "read_file", _reading.DESCRIPTION, True),
            "query": as_function(self.query, "query", _data.DESCRIPTION, True),
        }

    def read(
        self, body: Json, user: str | int | None, offer_recall: bool | None = False
    ) -> Request:
        """The history may hold an SDK's own objects, as it may for `wrap`."""
        field = self.wire.history_field
        if isinstance(body, dict) and isinstance(body.get(field), list):
            body = jsonutil.plain(body | {field: [plain(item) for item in body[field]]})
        return self.core.read(self.wire, body, offer_recall, people.Sender(user))

    def padded(self, body: Json) -> Json:
        """A wire refuses an empty history, so one gets an empty user message."""
        if isinstance(body, dict) and not body.get(self.wire.history_field):
            return body | {self.wire.history_field: [{"role": "user", "content": ""}]}
        return body

    def main_agent(self, body: Json, user: str | int | None) -> ScopedCaller:
        return ScopedCaller(self.root, request=self.read(body, user), user=user)

    def save(self, text: str, point: str = "") -> str:
        """Store an output, to be erased with the conversation at `point`. Returns its handle."""
        return outputs.save(self.core.store, text, point, self.core.clock())

    def stored(self, text: str, point: str = "") -> StoredText:
        return StoredText(text, partial(self.save, point=point), self.limits.cell_chars)

    def shown(self, output: Output, most: int = UNLIMITED) -> str:
        """An output within its own limit, and within `most`."""
        limits, is_page = self.limits, isinstance(output, _reading.FilePage)
        return output.within(min(limits.read_tokens if is_page else limits.result_tokens, most))

    # The built-in tools

    def read_file(
        self, caller: ScopedCaller, path: str, offset: int | None = None, limit: int | None = None
    ) -> _reading.FilePage:
        return _reading.read(caller, self.limits, path, offset, limit)

    def query(self, caller: ScopedCaller, source: str, expression: str = "@") -> Resizable:
        if not self.is_handle(source):
            text = _reading.read_text(caller.resolve(source), source, self.limits.data_bytes)
        elif caller.request is None:
            text = outputs.load(self.core.store, source)
        else:
            messages = caller.request.history.messages
            whole = outputs.named_in(self.core.store, messages, source)
            text = look_up(messages, source) if whole is None else whole
        return Resizable(_data.query(text, source, expression, self.limits.cell_chars))

    def _recall(
        self, caller: ScopedCaller, handle: str = "", offset: int = 0, query: str = ""
    ) -> Resizable:
        assert caller.request  # Only a round runs this.
        history = caller.request.history
        times = [] if handle else self.core.store.times(history, self.core.clock())
        return Resizable(partial(self.core.recall, history, times, handle, query, offset))

    def is_handle(self, source: str) -> bool:
        return bool(_data.HANDLE.fullmatch(source)) and not os.path.lexists(self.root / source)


def plain(item: Any) -> Any:
    """A message or a reply, with any SDK object as the SDK itself would send it."""
    if isinstance(item, BaseModel):
        return item.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False)
    for field in ("content", "tool_calls") if isinstance(item, dict) else ():
        parts = item.get(field)
        if isinstance(parts, list) and any(isinstance(part, BaseModel) for part in parts):
            item = item | {field: [plain(part) for part in parts]}
    return item
