"""The bodies that one exchange sends: the first view, and a new one after each refusal."""

import logging
from dataclasses import replace

from foldline._base import jsonutil
from foldline._base.errors import CannotFit, FoldlineError, Unavailable
from foldline._base.history import total
from foldline._base.jsonutil import Json
from foldline._base.plan import Plan
from foldline._engine import Core
from foldline._engine.exchange.chain import Chain
from foldline._engine.exchange.recalls import Recalls
from foldline._engine.types import Origin, Prepared
from foldline._wire import overflow
from foldline._wire.request import Request

log = logging.getLogger("foldline")

MAX_RETRIES = 4


class Views:
    """Makes each body to send. LangChain's middleware uses it without an `Exchange`."""

    def __init__(
        self, core: Core, request: Request, origin: Origin | None = None, chain: Chain | None = None
    ) -> None:
        self._origin, self._chain = origin, chain
        self._core, self._request = core, request
        self.recalls = Recalls(core, request)
        self._retries = 0
        # The texts of refusals that the wire can repair. The repairs apply to later rounds too.
        self._flaws: list[str] = []
        self.prepared: Prepared | None = None

    def build(self, *, refused: bool = False, stale_thinking: bool = False) -> bytes:
        request, recalls, wire = self._request, self.recalls, self._request.wire
        if wire.compacts(request.body):
            return self._encoded(self._to_compact(refused))
        prepared = self._core.prepare(
            request,
            origin=self._origin,
            pending=recalls.pending,
            refused=refused,
            stale_thinking=stale_thinking,
        )
        changed = self.prepared is not None and prepared.plan != self.prepared.plan
        self.prepared = prepared
        if (changed or stale_thinking) and recalls.signed:
            # The hidden rounds' thinking was signed over the old view, so restart the reply.
            recalls.start_over()
            return self.build(stale_thinking=stale_thinking)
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
            self._core.models.overflowed(model, said, counted, reserve, len(sent))
            cause = "was too large"
        elif stale:
            cause = "held thinking signed over another prefix"
        elif status == 400 and self._request.recall and wire.mended(prepared.body, text):
            self._flaws.append(text)
            cause = "held reasoning apart from what followed it"
        else:
            return None
        self._retries += 1
        try:
            again = self.build(refused=True, stale_thinking=stale)
        except FoldlineError as error:
            if stale and isinstance(error, Unavailable):
                raise  # Clients retry a 503, unlike a 400, and the store may be back by then.
            return (
                None  # Pass on the upstream's own error, which the client may know how to handle.
            )
        if again == sent:
            return None
        log.warning("the upstream says that the view %s; sending a new one", cause)
        return again

    def calibrate(self, reported: int) -> None:
        if not reported or self.prepared is None or self._request.wire.compacts(self._request.body):
            return
        history, counted = self._request.history, self.prepared.size.tokens
        shown = [history.messages[i] for i in self.prepared.plan.shown(history)]
        # Skip views with attachments or encrypted text: our count of those is only a guess.
        guessed = sum(message.extra_tokens for message in shown) > counted // 10
        attached = self.prepared.size.images or any(message.attachments for message in shown)
        if not guessed and not attached:
            self._core.models.calibrate(self._request.model, counted, reported)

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
