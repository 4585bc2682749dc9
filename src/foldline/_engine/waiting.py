"""A fold that waits for its summary, because the user asked for the fold or for the wait."""

import logging
from collections.abc import Callable
from dataclasses import replace

from foldline._base.errors import FoldlineError
from foldline._base.plan import Plan
from foldline._engine.background.idle import Idle
from foldline._engine.background.schedule import StoredRequest
from foldline._engine.sources import RequestSources
from foldline._fold.budget import PlanInputs
from foldline._fold.summaries import Summary

log = logging.getLogger("foldline")


def with_summary(
    idle: Idle,
    sources: RequestSources,
    unfolded: StoredRequest,
    folded: Plan,
    replan: Callable[[PlanInputs], Plan],
) -> tuple[Plan, Summary | None]:
    """The same fold with its summary. Without one the history is kept, as long as it fits."""
    inputs, before = unfolded.inputs, unfolded.prepared.plan
    conversation = unfolded.prepared.conversation
    kept = None if inputs.compacting else replan(replace(inputs, repeat=True))
    fits = kept is not None and kept.fold is before.fold
    # A summariser that has just failed is not waited for at every call.
    if kept and fits and idle.failed_lately(unfolded):
        return kept, None
    try:
        summary = idle.summary_now(unfolded, folded.line)
    except FoldlineError as error:
        if kept is None:
            raise
        outcome = "the history is kept" if fits else "the fold goes ahead with digests"
        log.warning("%s: no summary, so %s: %s", conversation or "a new history", outcome, error)
        return kept if fits else folded, None
    sources.add_summary(summary)
    return replan(inputs), summary
