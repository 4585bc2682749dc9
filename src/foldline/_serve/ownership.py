"""Keep each tenant to its own stored responses and conversations on the upstream.

Tenants may share a provider's key, or use a server that has none, and then the upstream cannot
tell them apart. So a tenant may name only an id that it was given through Foldline.
"""

import asyncio
import logging
import re
from typing import Self

from foldline._base import jsonutil
from foldline._base.errors import Forbidden, NotFound, Unavailable
from foldline._base.jsonutil import Json, as_dict, as_text
from foldline._engine import Core
from foldline._store import issued
from foldline._wire import sse

log = logging.getLogger("foldline")

_COLLECTIONS = ("responses", "conversations")
_ACTIONS = (["compact"], ["input_tokens"])


class Ownership:
    """Checks the ids that one request names, and records the id that its answer gives out."""

    def __init__(self, core: Core, method: str, below: list[str]) -> None:
        """`below` is the rest of the path, after the collection's name."""
        if not below and method != "POST":
            raise Forbidden("The upstream's list tells of other tenants, so is not relayed.")
        self._core = core
        is_action = method == "POST" and below in _ACTIONS
        self._named: list[object] = [] if is_action else [*below[:1]]
        self._awaits_id = not below or is_action
        self._received = bytearray()
        self._events: sse.Splitter | None = None

    @classmethod
    def of(cls, core: Core, method: str, path: str) -> Self | None:
        """None for a path that has nothing to do with stored responses."""
        parts = [part for part in re.split(r"[/\\]|;[^/]*", path) if part not in ("", ".")]
        at = next((i for i, part in enumerate(parts) if part.lower() in _COLLECTIONS), None)
        return None if at is None else cls(core, method, parts[at + 1 :])

    def check(self, body: Json) -> None:
        """Another tenant's id gets the same error as one that does not exist."""
        conversation = as_dict(body.get("conversation")).get("id") or body.get("conversation")
        self._named += filter(None, (body.get("previous_response_id"), conversation))
        if not all(issued.holds(self._core.store, id) for id in self._named):
            raise NotFound(
                "The request names a stored response or conversation that this tenant did not "
                "make through Foldline."
            )
        # vLLM lets a client choose the id with `request_id`, so it might choose another tenant's.
        if body.get("store") is False or body.get("request_id"):
            self._awaits_id = False

    async def feed(self, data: bytes) -> None:
        """Call this with each piece of the answer, before the client is sent it."""
        if not self._awaits_id or not (id := self._id_in(data)):
            return
        self._awaits_id, core = False, self._core
        try:
            await asyncio.to_thread(issued.add, core.store, [id, *self._named], core.clock())
        except Unavailable as error:
            log.warning("%s A request that names this reply will be refused", error)

    def _id_in(self, data: bytes) -> str:
        self._received += data
        if self._events is None and sse.opens_stream(self._received):
            self._events, data = sse.Splitter(), bytes(self._received)
        if self._events is not None:
            found = [event.json().get("response") for event in self._events.feed(data)]
        else:
            found = [jsonutil.parsed(bytes(self._received))] if data.rstrip().endswith(b"}") else []
        return next(filter(None, (as_text(as_dict(each).get("id")) for each in found)), "")
