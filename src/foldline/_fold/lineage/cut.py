"""When a client's own cut calls for a fold, and how large that fold's brief is."""

from foldline._base.history import History, Size
from foldline._base.lineage import Lineage
from foldline._base.plan import Plan, size_of
from foldline._fold.budget import PlanInputs

# A client trims to keep its requests small. The brief and the lag take these shares of what it
# sends, within these bounds.
_BRIEF_SHARE, _LEAST_BRIEF, _MOST_BRIEF = 4, 800, 2000
_FRAME_TOKENS = 100
_LAG_SHARE, _LEAST_LAG, _MOST_LAG = 3, 600, 8000


def outdates(plan: Plan, lineage: Lineage) -> bool:
    """Whether a plan shows what may have been deleted, or omits what was only trimmed."""
    return lineage.in_doubt != bool(plan.fold and plan.fold.omits)


def due(history: History, plan: Plan, seen: int, inputs: PlanInputs) -> str | None:
    """A window that slides at every call would change the view's start as often.

    So the line lags behind it, and catches up in steps.
    """
    cut = inputs.lineage.cut
    if not cut or plan.line >= cut.stop:
        return None
    why = f"the client {cut.cause}"
    if not cut.may_lag or not seen:
        return why
    lag = size_of(history, plan.edits, range(max(plan.line, cut.start), cut.stop)).tokens
    most = min(max(inputs.lineage.tokens // _LAG_SHARE, _LEAST_LAG), _MOST_LAG)
    return why if lag > most else None


def is_enough(size: Size, inputs: PlanInputs) -> bool:
    """Whether a view of this size needs no deeper fold."""
    most = inputs.room.tokens if inputs.repeat else inputs.high
    return size.tokens <= most and size.messages <= inputs.room.messages


def brief_tokens(history: History, line: int, inputs: PlanInputs) -> int:
    """A brief that stands only for what the client left out is smaller than the usual one."""
    lineage = inputs.lineage
    if not lineage.cut or line > lineage.cut.stop:
        return inputs.brief_tokens
    if lineage.cut.cause == "compacted":
        return max(inputs.brief_tokens // 2, min(inputs.brief_tokens, _LEAST_BRIEF))
    small = min(max(lineage.tokens // _BRIEF_SHARE, _LEAST_BRIEF), _MOST_BRIEF)
    small = _FRAME_TOKENS if lineage.in_doubt else small
    # The brief also quotes the request that the client keeps at its start.
    kept = size_of(history, {}, range(lineage.lead, lineage.cut.start)).tokens
    return min(small + 2 * kept, inputs.brief_tokens)
