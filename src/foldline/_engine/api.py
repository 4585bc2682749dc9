"""The library: `Engine`, the `View` that it gives, and `split_topics`."""

import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from foldline._base import jsonutil, people
from foldline._base import settings as _settings
from foldline._base.checks import PositiveInt, check, checked
from foldline._base.errors import FoldlineError
from foldline._base.jsonutil import Json
from foldline._engine import Core
from foldline._engine.report import RELAYED
from foldline._engine.types import Compacted, ModelCall
from foldline._fold import topics
from foldline._wire import WIRES
from foldline._wire.base import Wire
from foldline._wire.request import Request, read_items


@dataclass(frozen=True, slots=True)
class View:
    """What the model is sent."""

    request: Json
    """The body to send. It shares the messages that it leaves unchanged with the one given."""
    point: str
    """Where in which history this is, for `Engine.recall`. Empty if the body was not read."""
    tokens: int = 0
    """The prompt's size, as the model is expected to count it."""
    folded: bool = False
    """Whether this call made a fold."""
    recall_tool: str | None = None
    """The name under which `recall` is declared, if it is."""
    conversation: str = ""
    """Its id, for `Engine.forget`. Empty if nothing was stored."""


class Engine:
    """Keeps conversations inside the window. One engine serves many, from any thread.

    Every setting may be given by keyword. No file or environment variable is read.
    """

    def __init__(
        self,
        window: int | None = None,
        store: str | os.PathLike[str] | None = None,
        *,
        recall_tool: bool | None = None,
        **settings: Any,
    ) -> None:
        if store is not None:
            settings["store"] = store
        settings |= {"window": window, "recall_tool": recall_tool}
        self._core = Core(_settings.validate(settings))
        self._closed = False

    def prepare(self, request: Json, wire: str = "chat", *, user: str | int | None = None) -> View:
        """The view of a request body, which is never changed. `user` names the end user."""
        self._check_open()
        format, settings, request = wire_named(wire), self._core.settings, jsonutil.plain(request)
        if isinstance(request, dict) and not settings.enabled:
            return View(dict(request), "")
        if isinstance(request, dict) and (cause := format.why_relayed(request)):
            self._core.warn_once(RELAYED.format(cause))
            return View(dict(request), "")
        read = self._read(format, request, user)
        prepared = self._core.prepare(read)
        if prepared.conversation:
            self._core.emit(ModelCall(read, prepared, self._core.clock()))
        return View(
            request=prepared.body,
            point=read.history.points[-1] if read.history.points else "",
            tokens=prepared.budget.counted(prepared.size.tokens),
            folded=prepared.folded,
            recall_tool=read.recall,
            conversation=prepared.conversation,
        )

    @checked
    def recall(
        self,
        point: str,
        query: str | None = None,
        *,
        handle: str | None = None,
        offset: int | None = 0,
        max_tokens: PositiveInt = 2000,
    ) -> str:
        """Text from the history up to `point`: the original that a handle names, or a search.

        A long original comes in pages, each ending in a line that gives the next offset.
        """
        self._check_open()
        wire, items, times = self._core.store.originals(point)
        history = read_items(WIRES[wire], items)
        return self._core.recall(history, times, handle, query, offset or 0, max_tokens)

    @checked
    def recall_images(self, point: str, handle: str) -> list[str]:
        """The images in the original that a handle names: data URIs, or the links they came as."""
        self._check_open()
        wire, items, _ = self._core.store.originals(point)
        return self._core.images.originals(WIRES[wire], read_items(WIRES[wire], items), handle)

    def compact(
        self,
        request: Json | str,
        wire: str = "chat",
        *,
        focus: str = "",
        user: str | int | None = None,
    ) -> Compacted:
        """Fold now, keeping the last turns, and wait for the summary if there is a summariser.

        Give a request body, or a point or conversation id. Later views of that history are folded.
        """
        self._check_open()
        check("focus", focus, str)
        if isinstance(request, str):
            return self._core.compact(request, focus)
        return self._core.compact(
            self._read(wire_named(wire), jsonutil.plain(request), user), focus
        )

    @checked
    def forget(self, conversation: str) -> None:
        """Erase a conversation, given its id or a point."""
        self._check_open()
        self._core.forget(conversation)

    def forget_user(self, user: str | int) -> int:
        """Erase an end user's conversations and memory. Returns how many conversations they had."""
        self._check_open()
        return self._core.forget_user(people.named(user))[0]

    def close(self) -> None:
        self._closed = True
        self._core.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _read(self, wire: Wire, request: Json, user: str | int | None) -> Request:
        offer = bool(self._core.settings.recall_tool)
        return self._core.read(wire, request, offer, people.Sender(user), memory_tools=False)

    def _check_open(self) -> None:
        if self._closed:
            raise FoldlineError("This engine is closed.")


def core_of(engine: Engine) -> Core:
    """The `Core` behind an engine, for the rest of this package. It is not public."""
    return engine._core  # noqa: SLF001


def split_topics(
    messages: Iterable[Mapping[str, Any]],
    *,
    wire: str = "chat",
    times: Iterable[float] = (),
    topic_split_start: int = 5000,
    topic_split_peak: int = 20_000,
) -> list[int]:
    """The indexes at which later blocks start. `times`, in seconds, let a long pause count."""
    ramp = {"topic_split_start": topic_split_start, "topic_split_peak": topic_split_peak}
    settings = _settings.validate(ramp)
    read = read_items(wire_named(wire), jsonutil.plain(_listed("messages", messages))).messages
    seconds = _listed("times", times)
    if not all(isinstance(time, int | float) and math.isfinite(time) for time in seconds):
        raise FoldlineError("'times' must hold numbers of seconds.")
    if seconds and len(seconds) != len(read):
        raise FoldlineError("'times' must hold one time for each message.")
    return topics.block_starts(
        read, times=seconds, start=settings.topic_split_start, peak=settings.topic_split_peak
    )


def _listed(name: str, values: Iterable[Any]) -> list[Any]:
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise FoldlineError(f"'{name}' must be a list.")
    return list(values)


def wire_named(name: str) -> Wire:
    if not isinstance(name, str) or name not in WIRES:
        raise FoldlineError(f"Unknown wire {name!r}; use one of {', '.join(WIRES)}.")
    return WIRES[name]
