"""The bodies that one exchange sends: the first view, and a new one after each refusal."""

import logging
from dataclasses import replace

from foldline._base import jsonutil
from foldline._base.errors import CannotFit, FoldlineError, Unavailable
from foldline._base.history import total
from foldline._base.jsonutil import Json
from foldline._base.plan import Plan
from foldline._engine import Core, report
from foldline._engine.exchange.chain import Chain
from foldline._engine.exchange.recalls import Recalls
from foldline._engine.models.limits import window_below
from foldline._engine.report import log
from foldline._engine.types import FailedCall, Origin, Prepared
from foldline._wire import overflow
from foldline._wire.request import Request

MAX_RETRIES = 4
# A 400 in unknown words may be an overflow if the view has this many tokens.
LARGE_VIEW = 4000


class Views:
    """Makes each body to send. LangChain's middleware uses it without an `Exchange`."""

    def __init__(
        self, core: Core, request: Request, origin: Origin | None = None, chain: Chain | None = None
    ) -> None:
        self._origin, self._chain = origin, chain
        self._core, self._request = core, request
        self._models = core.models.at(request.sender.upstream)
        self.recalls = Recalls(core, request)
        self._retries = 0
        # The texts of refusals that the wire can repair. The repairs apply to later rounds too.
        self._flaws: list[str] = []
        self.prepared: Prepared | None = None
        # The first view that overflowed, until another is accepted.
        self._overflowed: Prepared | None = None
        # The refusal that led to a trial view, once there has been one.
        self.unexplained: bytes | None = None
        # The last view is a trial: it is not recorded until the upstream accepts it.
        self.on_trial = False

    def build(
        self, *, refused: bool = False, stale_thinking: bool = False, trial: int | None = None
    ) -> bytes:
        """`trial` is the window for a trial view."""
        request, recalls, wire = self._request, self.recalls, self._request.wire
        if wire.compacts(request.body):
            return self._encoded(self._to_compact(refused))
        prepared = self._core.prepare(
            request,
            origin=self._origin,
            pending=recalls.pending,
            refused=refused,
            stale_thinking=stale_thinking,
            record=not trial,
            window=trial,
        )
        self.on_trial = bool(trial)
        changed = self.prepared is not None and prepared.plan != self.prepared.plan
        self.prepared = prepared
        if (changed or stale_thinking) and recalls.signed:
            # The hidden rounds' thinking was signed over the old view, so restart the reply.
            recalls.start_over()
            return self.build(stale_thinking=stale_thinking, trial=trial)
        body = prepared.body
        for flaw in self._flaws:
            body = wire.mended(body, flaw) or body
        body = wire.forbid_calls(body) if recalls.exhausted else body
        return self._encoded(body)

    def to_count(self) -> tuple[bytes, int]:
        """The view that a real call would get, and our own count of it. Nothing is recorded."""
        request = self._request
        try:
            self.prepared = prepared = self._core.prepare(request, record=False)
        except CannotFit:
            size = total([request.fixed, *request.history.sizes])
            return self._encoded(request.body), size.tokens
        return self._encoded(prepared.body), prepared.budget.counted(prepared.size.tokens)

    def retry(self, sent: bytes, status: int, body: bytes) -> bytes | None:
        """Learn from a refusal that another view would cure, and make that view."""
        if self._retries == MAX_RETRIES or self.prepared is None:
            return None
        wire, prepared = self._request.wire, self.prepared
        text, said = body[:8000].decode(errors="replace"), overflow.overflow_in(status, body)
        stale = overflow.refuses_thinking(status, body)
        if self._core.images.refused(self._request, prepared, status, text):
            cause = "broke its limits on images"
        elif said:
            limit, reserve = wire.output_limit(prepared.body), prepared.budget.reserve
            # With no size stated the window is guessed from this sum, and a reserve that the
            # upstream never saw would make the refused view seem to fit.
            reserve = max(reserve, limit) if said.window else min(reserve, limit)
            model, counted = self._request.model, prepared.size.tokens
            self._models.overflowed(model, said, counted, reserve, len(sent))
            self._overflowed, cause = self._overflowed or prepared, "was too large"
        elif stale:
            cause = "held thinking signed over another prefix"
        elif overflow.misses_thinking(status, body) and wire.binds_thinking:
            self._models.missed_thinking(self._request.model)
            self._request = replace(self._request, wire=wire.unbound())
            cause = "lacked thinking that a fold had removed"
        elif status in (400, 500) and self._request.recall and wire.mended(prepared.body, text):
            self._flaws.append(text)
            cause = "held a hidden round in a form that it does not take"
        else:
            return None
        self._retries += 1
        try:
            again = self.build(refused=True, stale_thinking=stale)
        except FoldlineError as error:
            if stale and isinstance(error, Unavailable):
                raise  # Clients retry a 503, unlike a 400, and the store may be back by then.
            # Pass on the upstream's own error, which the client may know how to handle.
            return None
        if again == sent:
            return None
        log.warning("the upstream says that the view %s; sending a new one", cause)
        return again

    def try_smaller(self, sent: bytes, refusal: bytes) -> bytes | None:
        """After a 400 that `retry` cannot explain: one trial view, in case it was an overflow."""
        prepared, wire = self.prepared, self._request.wire
        if self.unexplained is not None or not prepared or prepared.size.tokens < LARGE_VIEW:
            return None
        # Only a history that is stored may be hidden.
        if not prepared.conversation or overflow.overflow_in(400, refusal):
            return None
        self.unexplained, budget = refusal, prepared.budget
        tokens = budget.counted(prepared.size.tokens)
        # The reserve grows with the window, so this much of it leaves less room than was refused.
        reserve = min(wire.output_limit(prepared.body), tokens // 3)
        window = window_below(min(tokens + reserve, budget.window or tokens + reserve))
        try:
            again = self.build(refused=True, trial=window)
        except FoldlineError:
            again = sent
        if len(again) >= len(sent):
            self.prepared, self.on_trial = prepared, False
            return None
        assert self.prepared
        self.prepared = replace(self.prepared, conversation=prepared.conversation)
        log.warning("the upstream refused a large view in unknown words; trying a smaller one")
        return again

    def accept(self) -> None:
        """The upstream has answered the last view. If that was a trial, keep it."""
        if self.on_trial and self.prepared:
            pending, self.on_trial = self.recalls.pending, False
            self.prepared = self._core.adopt(self._request, self.prepared, self._origin, pending)
        refused, self._overflowed = self._overflowed, None
        if refused and self.prepared and self.prepared.conversation:
            self._core.overrule(self._request, refused.budget, self.prepared.plan)

    def failed(self, status: int, message: str, agent: str) -> None:
        """Record that the call was refused or broke. `message` must hold no credential."""
        core, request, prepared = self._core, self._request, self.prepared
        # A view that was sent while the store was failing belongs to no conversation.
        if not request.history.points or (prepared and not prepared.conversation):
            return
        try:
            core.recorder.failed(
                FailedCall(request, prepared, core.clock(), agent, status, message)
            )
        except Exception as error:
            report.failure(error, "A failed call is missing from the inspector", logging.WARNING)

    def calibrate(self, reported: int) -> None:
        if not reported or self.prepared is None or self._request.wire.compacts(self._request.body):
            return
        history, counted = self._request.history, self.prepared.size.tokens
        shown = [history.messages[i] for i in self.prepared.plan.shown(history)]
        # Skip views with attachments or encrypted text: our count of those is only a guess.
        guessed = sum(message.extra_tokens for message in shown) > counted // 10
        attached = self.prepared.size.images or any(message.attachments for message in shown)
        if not guessed and not attached:
            self._models.calibrate(self._request.model, counted, reported)

    def _encoded(self, view: Json) -> bytes:
        return jsonutil.body(self._chain.to_send(view) if self._chain else view)

    def _to_compact(self, refused: bool) -> Json:
        """The body for a provider's own compaction: the originals if they fit, else the view."""
        request = self._request
        try:
            self.prepared = prepared = self._core.prepare(request, refused=refused, record=False)
        except CannotFit:
            return request.body
        cut = request.lineage.cut
        size = total(request.history.sizes[cut.stop if cut else 0 :])
        if size.within(prepared.budget.room) and not refused:
            size = total([request.fixed, size])
            self.prepared = replace(prepared, body=request.body, plan=Plan(), size=size)
        return self.prepared.body
