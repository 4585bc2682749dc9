"""One call of `Core.prepare`, and the view that a plan gives it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from foldline._base import jsonutil
from foldline._base.history import total
from foldline._base.jsonutil import Json
from foldline._base.plan import Plan
from foldline._engine.types import Origin, Prepared
from foldline._fold.budget import Budget
from foldline._fold.plan import is_personal
from foldline._store import Recorded, Stamp, Store
from foldline._wire.request import Request
from foldline._wire.view import write_view


@dataclass(frozen=True, slots=True)
class Task:
    request: Request
    budget: Budget
    origin: Origin | None = None
    pending: Sequence[Json] = ()
    refused: bool = False
    stale_thinking: bool = False
    record: bool = True
    # Set when the user asks for a fold now, to what it should keep or to "".
    focus: str | None = None
    # For a stored history, whose system prompt and tools are gone: the stamp of its last request.
    like: Stamp | None = None

    def stamp(self, now: float) -> Stamp:
        if self.like:
            return self.like._replace(time=now)
        request, budget, settings = self.request, self.budget, self.budget.settings
        limits = [settings.max_images, settings.max_messages]
        # While this stays the same, each view extends the one before.
        setup = [request.model, budget.window, request.frame, limits]
        folder = [os.path.abspath(settings.memory)] if settings.memory else []
        return Stamp(
            setup=jsonutil.content_hash(setup + folder),
            reserve=budget.reserve,
            frame=request.frame,
            scale=budget.scale,
            time=now,
            person=request.person,
            memory=jsonutil.content_hash(folder) if folder else "",
        )

    def last_plan(self, store: Store, stamp: Stamp) -> Recorded | None:
        """The plan to start from. One that holds another person's text is given up."""
        last = store.last_plan(self.request.history, stamp)
        if not last or stamp.same_person(last.stamp) or not is_personal(last.plan):
            return last
        # A migrated plan names no person. Only a short history is likely to be a stranger's too.
        if last.plan.fold and last.stamp.person == last.stamp.frame:
            return last
        return last._replace(plan=Plan(), seen=0)

    def write(self, plan: Plan, conversation: str = "", folded: bool = False) -> Prepared:
        size = total([self.budget.fixed, plan.size(self.request.history)])
        body = write_view(self.request, plan, self.pending)
        if limit := self.budget.lowered_output(size.tokens):
            body = self.request.wire.lower_output(body, limit, self.budget.reserve)
        return Prepared(body, plan, self.budget, size, conversation, folded)
