"""One call of `Core.prepare`: its arguments, and the load and write steps that they decide."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from foldline._base import jsonutil
from foldline._base.history import total
from foldline._base.jsonutil import Json
from foldline._base.plan import Plan
from foldline._base.prices import Prices
from foldline._engine.types import Origin, Prepared
from foldline._fold import hidden
from foldline._fold.budget import Budget, PlanInputs, Sources
from foldline._fold.lineage import handover
from foldline._fold.plan import is_personal
from foldline._fold.turns import is_chat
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
    # The stamp of an earlier plan that this one replaces, as for a stored history.
    like: Stamp | None = None
    # A plan that the upstream has already accepted, which is recorded as it is.
    accepted: Plan | None = None

    def stamp(self, now: float) -> Stamp:
        """The conditions that the plan is made under, which are stored with it."""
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
            memory=jsonutil.content_hash([*folder, request.project]) if folder else "",
        )

    def last_plan(self, store: Store, stamp: Stamp) -> Recorded:
        """The plan to start from: an empty one, if the last holds another person's text."""
        last = store.last_plan(self.request.history, stamp)
        if not last:
            return Recorded(Plan(), stamp, seen=0, repeat=False, calls=0)
        if stamp.same_person(last.stamp) or not is_personal(last.plan):
            return last
        # A migrated plan names no person. Keep a fold: two people rarely share a history that long.
        if last.plan.fold and last.stamp.person == last.stamp.frame:
            return last
        return last._replace(plan=Plan(), seen=0)

    def load(self, store: Store, now: float) -> tuple["Task", Recorded, Stamp]:
        """The task to go on with, the last plan with its hidden rounds in place, and the stamp."""
        task, request, history = self, self.request, self.request.history
        last = self.last_plan(store, stamp := self.stamp(now))
        if last.repeat and not self.refused:
            # A repeated request gets the same view, even if the token scale has moved since.
            task = replace(self, budget=replace(self.budget, scale=last.stamp.scale))
            stamp = task.stamp(now)
        task.budget.check()
        if self._summariser_may_read_all(last):
            last = last._replace(plan=Plan(), seen=len(history))
        if points := hidden.points_to_ask(history, last.plan, last.seen):
            found, owners = store.hidden_at(points), (request.person, request.frame)
            last = last._replace(plan=hidden.restore(history, last.plan, last.seen, found, owners))
        return task, last, stamp

    def _summariser_may_read_all(self, last: Recorded) -> bool:
        """An agent's summary is better made from its own messages than from a brief of them."""
        history, cut = self.request.history, self.request.lineage.cut
        start = cut.stop if cut else 0
        if last.repeat or last.plan.line <= start or not handover.agent_compacts(history):
            return False
        # Thinking was signed over the folded view, and is valid only there.
        signed = any(message.signed for message in history.messages[start:])
        return not signed and total(history.sizes[start:]).within(self.budget.room)

    def inputs(self, last: Recorded, stamp: Stamp, prices: Prices, sources: Sources) -> PlanInputs:
        request, idle = self.request, stamp.time - last.stamp.time
        cold = prices.cache_lifetime is not None and idle > prices.cache_lifetime
        return PlanInputs(
            settings=self.budget.settings,
            prices=prices.lasting(request.wire.cache_lifetime(request.body)),
            window=self.budget.own_window,
            room=self.budget.room,
            high=self.budget.high,
            sources=sources,
            calls=last.calls,
            cold=cold and idle > (request.wire.cache_lifetime(request.body) or 0),
            # A summariser that is about to replace the history gains nothing from a fold.
            repeat=last.repeat or handover.agent_compacts(request.history),
            pending=bool(self.pending),
            stale_thinking=self.stale_thinking or last.stamp.frame != stamp.frame,
            compacting=self.focus is not None,
            focus=self.focus or "",
            lineage=request.lineage,
            reserve=int(self.budget.reserve / self.budget.scale),
            previous=last.seen if last.stamp.setup == stamp.setup else 0,
            recall=request.recall or "",
            chat=not request.wire.tool_names(request.body, request.system)
            and is_chat(request.history),
        )

    def write(self, plan: Plan, conversation: str = "", folded: bool = False) -> Prepared:
        size = total([self.budget.fixed, plan.size(self.request.history)])
        body = write_view(self.request, plan, self.pending)
        if limit := self.budget.lowered_output(size.tokens):
            body = self.request.wire.lower_output(body, limit, self.budget.reserve)
        return Prepared(body, plan, self.budget, size, conversation, folded)
