"""When Foldline itself fails: the last good view and the new messages, or a refusal."""

import logging
from contextlib import suppress
from dataclasses import replace

from foldline._base.cache import Recent
from foldline._base.errors import Unavailable
from foldline._base.plan import Plan
from foldline._engine import report as _report
from foldline._engine.task import Task
from foldline._engine.types import Prepared
from foldline._fold.lineage.cut import outdates
from foldline._store import Store
from foldline._wire.request import Request


class Fallback:
    def __init__(self, store: Store) -> None:
        self._store = store
        # The plans of recent requests by person and point, for when the store cannot even be read.
        self._recent = Recent[tuple[str, str], Plan](512, _weight)

    def remember(self, request: Request, plan: Plan) -> None:
        history, person, anchor = request.history, request.person, request.history.anchor
        # A client may rewrite what follows the last reply, so keep a plan without that too.
        if anchor >= (plan.fold.reach if plan.fold else 0):
            lasting = {i: edit for i, edit in plan.edits.items() if i <= anchor}
            self._recent[person, history.points[anchor]] = Plan(plan.fold, lasting)
        self._recent[person, history.points[-1]] = plan

    def clear(self) -> None:
        self._recent.clear()

    def view(self, task: Task, error: Exception) -> Prepared:
        """Reuse a recorded plan only, so that nothing is hidden that the store lacks."""
        task.budget.check()
        if task.stale_thinking:
            # The last good view is the one that the upstream has just refused.
            cause = _report.failure(error, "A refused view cannot be mended", logging.ERROR)
            raise Unavailable(f"{cause} The request needs a new view, which cannot be made.")
        plan, cut = self._last_good_plan(task), task.request.lineage.cut
        if cut and (plan.line < cut.stop or outdates(plan, task.request.lineage)):
            # No recorded fold stands for what the client cut, so its history goes as it came.
            task, plan = replace(task, request=task.request.as_sent), Plan()
        if plan.size(task.request.history).within(task.budget.room):
            outcome = "Sending the last good view and the new messages"
            _report.failure(error, outcome, logging.WARNING)
            return task.write(plan)
        outcome = "The request does not fit as it is, and was refused"
        cause = _report.failure(error, outcome, logging.ERROR)
        raise Unavailable(f"{cause} The request needs a fold, which cannot be made.") from error

    def _last_good_plan(self, task: Task) -> Plan:
        history, stamp = task.request.history, task.stamp(0)
        with suppress(Exception):
            # Prefer the store to the cache: the conversation may have been erased elsewhere.
            return task.last_plan(self._store, stamp).plan
        keys = ((task.request.person, point) for point in reversed(history.points))
        return next(filter(None, map(self._recent.get, keys)), Plan())


def _weight(plan: Plan) -> int:
    return min(1 + plan.image_bytes // 250_000, 256)
