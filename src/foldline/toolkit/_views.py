"""Track the last view that was sent of each history, by listening to the engine."""

from typing import Any, NamedTuple

from cachetools import LRUCache

from foldline._base import forking, jsonutil
from foldline._base.history import History
from foldline._base.plan import Plan
from foldline._engine import Core
from foldline._engine.types import HelperCall, ModelCall, Prepared
from foldline._fold.budget import Budget
from foldline._wire.request import Request
from foldline.toolkit._limits import MIN_TOKENS

UNLIMITED = 10**9


class ResultBudget(NamedTuple):
    """The most tokens that the engine will pass on uncut."""

    result: int
    round: int


class SentView(NamedTuple):
    """A model call without its history, which may take megabytes."""

    point: str
    plan: Plan
    budget: Budget
    tools: Any
    frame: str

    @classmethod
    def of(cls, request: Request, prepared: Prepared) -> "SentView":
        point = request.history.points[-1] if request.history.points else ""
        tools = request.body.get("tools")
        return cls(point, prepared.plan, prepared.budget, tools, frame_of(request))


def frame_of(request: Request) -> str:
    """The model, the system prompt and the tools, less those that Foldline added."""
    names = request.wire.tool_names(request.body, request.system)
    prompt = request.wire.prompt(request.body) | {"tools": None}
    own = [name for name in names if name not in request.ours]
    return jsonutil.content_hash([request.model, request.system, prompt, own])


class ViewTracker:
    """One per engine, shared by all its toolkits."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._calls: LRUCache[str, SentView] = LRUCache(1024)
        self._lock = forking.lock()

    @classmethod
    def of(cls, core: Core) -> "ViewTracker":
        if not any(isinstance(each, cls) for each in core.listeners):
            core.listeners.append(cls(core))
        return next(each for each in core.listeners if isinstance(each, cls))

    def last_call(self, history: History) -> SentView | None:
        with self._lock:
            return next(filter(None, map(self._calls.get, reversed(history.points))), None)

    def budget(self, request: Request | None) -> ResultBudget:
        core = self._core
        if request and (called := self.last_call(request.history)):
            window, room = called.budget.own_window, called.budget.room.tokens
        elif request and (known := core.models.window(request.model)):
            window = int(known.tokens / core.models.scale(request.model))
            room = window - request.fixed.tokens
        else:
            window = room = core.settings.window or 0
        if not window:
            return ResultBudget(UNLIMITED, UNLIMITED)
        # The engine cuts a result over a quarter of the window, which would spoil a page.
        result = max(min(window // 4, room // 3), MIN_TOKENS)
        return ResultBudget(result, max(room // 2, result))

    def __call__(self, call: ModelCall | HelperCall) -> None:
        if isinstance(call, ModelCall):
            shown = SentView.of(call.request, call.prepared)
            with self._lock:
                self._calls[shown.point] = shown
