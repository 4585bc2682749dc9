"""What the log says about a view. It names messages by handle and never quotes them."""

import logging
from dataclasses import replace

from foldline._base.errors import Unavailable
from foldline._base.history import History, handle
from foldline._base.plan import OWN_TEXT, Plan
from foldline._engine.types import Prepared
from foldline._fold.budget import Budget

log = logging.getLogger("foldline")

_MOST_NAMED = 5

RELAYED = "a request is relayed and cannot be folded, since {}. This is logged only once"
UNKNOWN_WINDOW = (
    "the window of {!r} is unknown, so its token count forces no fold. "
    "Set `window`, or `max_messages`"
)
UNREACHABLE_THRESHOLD = (
    "the system prompt and tools sent to {!r} nearly reach the threshold by themselves, "
    "so folds wait until the window is full"
)
CRAMPED = (
    "the system prompt, the tools and the reply's reserve leave {!r} under an eighth of its window "
    "for the conversation, so results are cut short and folds are frequent. Use a larger window, "
    "fewer tools or a lower output limit"
)
CLIENT_TRIMS = (
    "a history repeats stored messages from another start, with too little evidence to link it. "
    "It is a new conversation, which cannot recall the earlier one"
)


def logged(prepared: Prepared, history: History, before: Plan, seconds: float) -> Prepared:
    """Log a view's fold and its cuts, and return it with its report and its timing."""
    line = (
        _fold(history, before, prepared.plan, prepared.budget, seconds) if prepared.folded else ""
    )
    if line:
        log.info("%s: %s", prepared.conversation, line)
    _cuts(prepared.conversation, history, prepared.plan)
    return replace(prepared, report=line, seconds=seconds)


def no_summary(conversation: str, kept: bool, error: Exception) -> None:
    outcome = "the history is kept" if kept else "the fold goes ahead with digests"
    log.warning("%s: no summary, so %s: %s", conversation or "a new history", outcome, error)


def _fold(history: History, before: Plan, plan: Plan, budget: Budget, seconds: float) -> str:
    kept = len(plan.shown(history))
    old, new = (
        budget.counted(budget.fixed.tokens + p.size(history).tokens) for p in (before, plan)
    )
    why = plan.fold.why if plan.fold else "cut to fit"
    took = f"{seconds:.1f}s" if seconds >= 1 else f"{seconds * 1000:.0f} ms"
    return (
        f"folded {len(history) - kept} messages, kept {kept} "
        f"({old / 1000:.1f}k -> {new / 1000:.1f}k tokens, {why}, {took})"
    )


def _cuts(conversation: str, history: History, plan: Plan) -> None:
    cut = [i for i, edit in plan.edits.items() if edit.id is None and OWN_TEXT in edit.texts]
    last = len(history) - 1
    if plan.fold and plan.fold.id is None and plan.line > last:
        cut += [last] if history.messages[last].role == "user" else []
    names = [f"the user's message {handle(i)}" for i in cut]
    if plan.fold and plan.fold.id is None:
        names += [f"the pin {name}" for name in plan.fold.cut_pins[-_MOST_NAMED:]]
    for name in names:
        log.warning("%s: %s does not fit, and goes as head, tail and handle", conversation, name)


def failure(error: Exception, outcome: str, level: int) -> str:
    """Returns the cause in words that a client may be shown."""
    expected = isinstance(error, Unavailable)
    cause = str(error) if expected else f"An internal error occurred ({type(error).__name__})."
    log.log(level, "%s %s", cause, outcome, exc_info=None if expected else error)
    return cause
