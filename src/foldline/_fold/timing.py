"""Whether to fold now, and why. A fold rewrites the cache, so it must be forced or pay back."""

from typing import NamedTuple

from foldline._base.history import History, Size
from foldline._base.plan import Plan, size_as_sent
from foldline._fold.budget import PlanInputs
from foldline._fold.edits import is_signed
from foldline._fold.summaries import own

# A fold also loses detail, so its saving must be this multiple of its cost.
_PAYBACK = 1.5
# Detail matters less at a new turn, and less again at a new topic.
_PAYBACK_BETWEEN_TURNS = 1.0
_PAYBACK_BETWEEN_TOPICS = 0.7


class Ahead(NamedTuple):
    """What is expected before the next calls, when asking whether a fold is near."""

    tokens: int = 0
    new_turn: bool = False


def forced(size: Size, inputs: PlanInputs) -> str | None:
    if size.tokens > inputs.room.tokens:
        return "window full"
    if size.bytes > inputs.room.bytes:
        return "too many bytes"
    return "too many images" if size.images > inputs.room.images else None


def due(
    history: History, plan: Plan, size: Size, least: int, inputs: PlanInputs, ahead: Ahead
) -> str | None:
    """Why a view that fits should fold all the same. `least` is its tokens after a fold."""
    settings = inputs.settings
    if size.messages > inputs.room.messages:
        return "max_messages"
    if inputs.window is None or size.tokens - least < inputs.scope // 8:
        return None
    if size.tokens + ahead.tokens > inputs.high:
        return "threshold"
    if settings.mode == "fit":
        return None
    if inputs.cold:
        return "cache expired"

    new_turn = ahead.new_turn or history.messages[-1].role == "user"
    # Inside a turn, signed thinking would make the fold take the open round too.
    signed = any(is_signed(history, plan.edits, i) for i in range(plan.line, len(history)))
    if signed and not new_turn:
        return None
    # The notes are paid for, and each further round is one that they lack.
    if own.noted_until(history, plan, inputs):
        return "notes ready"
    if signed and size.tokens > inputs.high * 3 // 4:
        return "between turns"
    payback = _payback(history, plan, size, least, inputs)
    wanted = settings.mode == "thrifty" or payback >= _PAYBACK_BETWEEN_TOPICS
    if new_turn and wanted and inputs.opens_block(history):
        return "new topic"
    return "pays back" if payback >= (_PAYBACK_BETWEEN_TURNS if new_turn else _PAYBACK) else None


def _payback(history: History, plan: Plan, size: Size, least: int, inputs: PlanInputs) -> float:
    """The cost of rereading foldable tokens since the last fold, over the cost of a fold.

    The calls to come are unknown. Folding once the two are equal gives the lowest cost per call
    to a conversation that goes on growing as it has.
    """
    wasted, tokens, calls = 0, size.tokens, inputs.calls
    for i in reversed(range(plan.fold.reach + 1 if plan.fold else 0, len(history))):
        tokens -= size_as_sent(history, plan.edits, i).tokens
        # A history that arrives whole has cost nothing yet, and may never be sent again.
        if tokens <= least or not calls:
            break
        if history.messages[i].role == "assistant" and history.messages[i - 1].role != "assistant":
            wasted, calls = wasted + tokens - least, calls - 1
    read, write = inputs.prices.cache_read, inputs.prices.cache_write
    # Without a cache discount a fold costs nothing extra, so its cost has a floor.
    return read * wasted / (max(write - read, write / 2, 1e-9) * max(least, 1))
