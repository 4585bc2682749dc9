"""Which requests go through an exchange."""

from collections.abc import Sequence

from foldline._base.errors import Unavailable
from foldline._base.jsonutil import Json
from foldline._engine import Core
from foldline._engine.report import log
from foldline._store import redirects
from foldline._wire import WIRES
from foldline._wire.base import Wire
from foldline._wire.responses.format import Compaction

_ROUTED = (*WIRES.values(), Compaction())


def route(path: str) -> tuple[Wire, bool] | None:
    """The wire that a URL's path belongs to, and whether it asks only for a count of tokens."""
    for wire in _ROUTED:
        if wire.counting_path and path.endswith(wire.counting_path):
            return wire, True
        if wire.serves(path):
            return wire, False
    return None


def is_relayed(core: Core, wire: Wire, body: Json) -> bool:
    return wire.is_relayed(body) and redirected(core, wire, body) is None


def redirect(
    core: Core, conversation: str, known_as: str, last: str, answers: Sequence[Json]
) -> None:
    """Record how to follow a reply that the server keeps and that took hidden rounds."""
    try:
        redirects.save(core.store, conversation, known_as, last, answers)
    except Unavailable as error:
        log.warning("%s This reply cannot be continued by `previous_response_id`", error)


def redirected(core: Core, wire: Wire, body: Json) -> Json | None:
    """A request that follows such a reply, as the server needs it. Otherwise None."""
    if not (known_as := wire.continues(body)):
        return None
    try:
        found = redirects.load(core.store, known_as)
    except Unavailable as error:
        # Most replies need no redirect. The server refuses one that does: its call is unanswered.
        log.warning("%s `previous_response_id` is relayed as it came", error)
        return None
    return wire.continued(body, *found) if found else None
