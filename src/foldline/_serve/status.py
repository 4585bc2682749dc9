"""The figures of each recent session, for `foldline status`. They hold no text of it."""

import secrets
from dataclasses import dataclass, field

from cachetools import LRUCache

from foldline._base import forking
from foldline._base.jsonutil import Json
from foldline._engine import Core
from foldline._engine.types import HelperCall, ModelCall
from foldline._store.totals import totals

_REMEMBERED, _LISTED = 256, 5


@dataclass
class _Session:
    # Its subagents and side requests are conversations of their own.
    conversations: set[str] = field(default_factory=set)
    view: Json = field(default_factory=dict)
    time: float = 0


class Status:
    """A listener of one core. A client that names no session has one for each conversation."""

    def __init__(self, core: Core) -> None:
        self._store, self._lock = core.store, forking.lock()
        self._sessions: LRUCache[str, _Session] = LRUCache(_REMEMBERED)
        # Every answer holds it, and a stranger who has taken the port since cannot know it.
        self.proof = secrets.token_hex(16)
        core.listeners.append(self._note)

    def answer(self, session: str | None) -> Json:
        """That session's figures, or those of the latest few."""
        with self._lock:
            found = [each for name, each in self._sessions.items() if session in (None, name)]
            found.sort(key=lambda each: -each.time)
            listed = [(each.view, list(each.conversations)) for each in found[:_LISTED]]
        figures = [view | totals(self._store, 0, ids).as_json() for view, ids in listed]
        return {"proof": self.proof, "sessions": figures}

    def _note(self, call: ModelCall | HelperCall) -> None:
        if not isinstance(call, ModelCall) or not (conversation := call.prepared.conversation):
            return
        request, budget = call.request, call.prepared.budget
        tokens = call.usage.prompt if call.usage else budget.counted(call.prepared.size.tokens)
        # A side request, as for a title, has no tools.
        has_tools = request.body.get("tools")
        is_main = not request.sender.session or (has_tools and not request.sender.subagent)
        with self._lock:
            session = self._sessions.setdefault(request.sender.session or conversation, _Session())
            session.conversations.add(conversation)
            session.time = call.time
            if is_main or not session.view:
                session.view = {
                    "conversation": conversation,
                    "model": request.model[:100],
                    "view": tokens,
                    "window": budget.window,
                }
