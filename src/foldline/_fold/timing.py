"""Whether to fold now, and why. A fold rewrites the cache, so it must be forced or pay back."""

from typing import NamedTuple

from foldline._base.history import History, Size
from foldline._base.plan import Plan, size_as_sent
from foldline._fold.budget import PlanInputs
from foldline._fold.edits import is_signed
from foldline._fold.summaries import own

# The calls that a fold costs in looking things up again, and what each adds to a cached view.
# Less is lost at a new turn, and less again at a new topic.
REPAIRS_MID_TURN, REPAIRS_BETWEEN_TURNS, _REPAIRS_BETWEEN_TOPICS = 1.0, 0.5, 0.0
REPAIR_INPUT, REPAIR_OUTPUT = 2000, 100
# `balanced` also counts the user's wait for a repair.
_WITH_WAIT = 1.6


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
    if inputs.window is None or size.tokens - least < inputs.brief_tokens * 2 // 5:
        return None
    if size.tokens + ahead.tokens > inputs.high:
        return "threshold"
    if (
        inputs.chat
        and plan.fold
        and size.tokens + ahead.tokens + inputs.passage_tokens > inputs.room.tokens
    ):
        return "room for passages"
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
    wasted = _wasted(history, plan, size, least, inputs)
    wanted = settings.mode == "thrifty" or wasted >= _cost(least, _REPAIRS_BETWEEN_TOPICS, inputs)
    if new_turn and wanted and inputs.opens_block(history):
        return "new topic"
    repairs = REPAIRS_BETWEEN_TURNS if new_turn else REPAIRS_MID_TURN
    repairs *= _WITH_WAIT if settings.mode == "balanced" else 1
    return "pays back" if wasted >= _cost(least, repairs, inputs) else None


def _wasted(history: History, plan: Plan, size: Size, least: int, inputs: PlanInputs) -> float:
    """The cost of rereading foldable tokens since the last fold, in uncached input tokens.

    The calls to come are unknown. Folding once this equals the cost of a fold gives the lowest
    cost per call to a conversation that goes on growing as it has.
    """
    wasted, tokens, calls = 0, size.tokens, inputs.calls
    for i in reversed(range(plan.fold.reach + 1 if plan.fold else 0, len(history))):
        tokens -= size_as_sent(history, plan.edits, i).tokens
        # A history that arrives whole has cost nothing yet, and may never be sent again.
        if tokens <= least or not calls:
            break
        if history.messages[i].role == "assistant" and history.messages[i - 1].role != "assistant":
            wasted, calls = wasted + tokens - least, calls - 1
    return inputs.prices.cache_read * wasted


def _cost(least: int, repairs: float, inputs: PlanInputs) -> float:
    """What a fold costs: writing the view to the cache again, and the repairs after it."""
    prices = inputs.prices
    read, write = prices.cache_read, prices.cache_write
    view = (inputs.window or 0) - inputs.room.tokens + least
    repair = read * view + write * REPAIR_INPUT + prices.output * REPAIR_OUTPUT
    # Without a cache discount the rewrite is free, but a fold still loses detail.
    return max(write - read, write / 2) * least + repairs * repair
