"""Answer the calls of one reply, each within its own budget and all within the round's."""

import logging
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from foldline._base import tokenizer
from foldline._base.errors import FoldlineError, Unavailable
from foldline._base.history import Call, Result
from foldline._base.jsonutil import Json
from foldline._fold.edits import reply_at
from foldline._fold.excerpt import fair_shares
from foldline._wire.recall_tool import NAMES as RECALL
from foldline._wire.request import Request
from foldline.toolkit import _data, _repeats
from foldline.toolkit._caller import Caller, Stop
from foldline.toolkit._limits import MIN_TOKENS
from foldline.toolkit._outputs import Output, Resizable, StoredText
from foldline.toolkit._reading import UNCHANGED, FilePage
from foldline.toolkit._repeats import NOT_RUN
from foldline.toolkit._tools import arguments_of

if TYPE_CHECKING:
    from foldline.toolkit._kit import Toolkit

log = logging.getLogger("foldline")

# A shorter result costs no more than the stub that would stand for it.
_WORTH_A_STUB = 200


class Round:
    """Made by `Toolkit.round`. Its calls may run in any order, and from several threads."""

    def __init__(self, kit: "Toolkit", request: Request, caller: Caller) -> None:
        self._kit, self._request, history = kit, request, request.history
        self._caller = replace(caller, stopped=Stop(caller.stopped), _request=request)
        self._called, self._room = kit._views.last_call(history), kit._views.room(request)
        replied = history.messages and history.anchor == len(history) - 1
        reply = reply_at(history, history.anchor) if replied else range(0)
        self._point = history.points[reply.start - 1] if reply.start else ""
        self.calls: list[Call] = [call for i in reply for call in history.messages[i].calls]
        self._done: dict[Call, tuple[Result, Output]] = {}

    def run(self, call: Call) -> Result:
        """A tool's exception becomes a failed result, which the model can act on."""
        kit, failed = self._kit, False
        if self._caller.stopped.is_set():
            return Result(call.id, NOT_RUN, failed=True)
        try:
            value = self._value(call)
            output = value if isinstance(value, FilePage | Resizable) else self._whole(value)
            text = output.within(min(kit._tokens_for(output), self._room.result))
        except Exception as error:
            if not isinstance(error, FoldlineError):
                log.debug("the tool %s failed", call.name, exc_info=error)
            kind = "" if isinstance(error, FoldlineError) else f"{type(error).__name__}: "
            output, failed = self._whole(f"{_repeats.ERROR}{kind}{error}"), True
            text = output.within(min(kit.limits.result_tokens, self._room.result))
        result = Result(call.id, text if failed else self._stub(call, text, output) or text, failed)
        self._done[call] = result, output
        return result

    def stop(self) -> None:
        """Tell the running tools to stop, and start no more. Any thread may call this."""
        self._caller.stopped.set()

    def results(self) -> list[Json]:
        """The items to append to the history. Every call has a result, so it stays valid."""
        if not self.calls:
            return []
        done = dict(self._done)
        results = [done[c][0] if c in done else Result(c.id, NOT_RUN, True) for c in self.calls]
        wants = tokenizer.count_each([result.text for result in results])
        shares = fair_shares(wants, min(self._kit.limits.round_tokens, self._room.round))
        for i, call in enumerate(self.calls):
            if wants[i] > (share := max(shares[i], MIN_TOKENS)):
                results[i] = results[i]._replace(text=done[call][1].within(share))
        items = self._request.wire.answers([(each.call_id, each.text) for each in results])
        if self._request.wire.name == "messages":
            for block, result in zip(items[0]["content"], results, strict=True):
                block.update({"is_error": True} if result.failed else {})
        return items

    def _value(self, call: Call) -> Any:
        kit, caller = self._kit, self._caller
        function = kit._functions.get(call.name)
        # Under `Engine.prepare` the engine declares `recall`, but leaves its calls to us.
        if not function and call.name in RECALL:
            return kit._recall_tool(arguments_of(call.arguments), caller)
        if not function or not caller._may_use(call.name):
            known = ", ".join(filter(caller._may_use, kit._functions)) or "none"
            raise FoldlineError(f"You have no tool {call.name[:64]!r}. Yours are: {known}.")
        return function(arguments_of(call.arguments), caller)

    def _whole(self, value: Any) -> StoredText:
        text = "" if value is None else _data.as_text(value)
        store = partial(self._kit._store, point=self._point)
        # Some providers refuse an empty result.
        return StoredText(
            text if text.strip() else "[No output.]", store, self._kit.limits.cell_chars
        )

    def _stub(self, call: Call, text: str, output: Output) -> str | None:
        function, history = self._kit._functions.get(call.name), self._request.history
        if not (function and function.idempotent and self._called and len(text) > _WORTH_A_STUB):
            return None
        # An older call's plan says nothing of what the last one was shown.
        if self._called.point != self._point:
            return None
        if not _repeats.in_view(call, text, history, self._called.plan):
            return None
        if isinstance(output, FilePage):
            return UNCHANGED
        try:
            whole = output if isinstance(output, StoredText) else self._whole(text)
            return _repeats.SAME.format(whole.handle)
        except Unavailable:
            return None
