"""The hidden rounds of one reply: answer the calls of `recall`, and store what was said."""

import logging
from itertools import takewhile

from foldline._base import jsonutil
from foldline._base.errors import FoldlineError, Unavailable
from foldline._base.history import Call, Message, Size, total
from foldline._base.history import handle as handle_of
from foldline._base.jsonutil import Json, as_dict, as_text
from foldline._base.plan import Hidden
from foldline._engine import Core
from foldline._engine.types import Prepared
from foldline._fold.budget import Budget
from foldline._fold.hidden import reply_key
from foldline._wire.base import UpstreamAnswer
from foldline._wire.request import Request, read_items

log = logging.getLogger("foldline")

MAX_ROUNDS = 4
_LARGEST = 8000
SMALLEST_PAGE = 100
BLANK = "[The original is blank.]"
_NO_MORE = "[No more can be recalled for this reply. Go on with what you have.]"


def page_tokens(budget: Budget) -> int:
    """The most that one round may recall."""
    return min((budget.own_window or 32_000) // 8, _LARGEST)


class Recalls:
    def __init__(self, core: Core, request: Request) -> None:
        self._core, self._request, self._wire = core, request, request.wire
        self._rounds = 0
        self._texts: list[str] = []
        # All that the model has said, which the client sees as one reply.
        self._said: list[Message] = []
        # The model's items and our answers, as the next request carries them.
        self.pending: list[Json] = []
        # The answers to calls that were made beside the client's own.
        self.beside: list[Json] = []

    @property
    def exhausted(self) -> bool:
        return self._rounds > MAX_ROUNDS

    @property
    def signed(self) -> bool:
        return any(self._wire.read(item).signed for item in self.pending)

    def start_over(self) -> None:
        self.pending, self._texts = [], []

    def serve(self, round: UpstreamAnswer, prepared: Prepared) -> bool:
        """Take in a round, and say whether the model must be asked again."""
        items = self._wire.resendable(self._request.body, round.items)
        said = [self._wire.read(item) for item in items]
        calls = [call for message in said for call in message.calls]
        ours = [call for call in calls if call.name in self._request.ours]
        self._said += [message for message in said if message.role == "assistant"]
        if ours and round.complete and not self.exhausted:
            self._rounds += 1
            answers = self._answer(ours, items, prepared)
            if len(ours) == len(calls):
                self.pending += [*items, *answers]
                return True
            self.beside = answers
        # Store the rounds only if all our calls were answered: providers refuse the others.
        if self._rounds and (self.beside or not ours):
            self._save([*self.pending, *items], prepared)
        return False

    def _answer(self, calls: list[Call], items: list[Json], prepared: Prepared) -> list[Json]:
        budget = prepared.budget
        most = min(page_tokens(budget), budget.room.tokens // 3)
        spare = budget.room.tokens - prepared.plan.size(self._request.history).tokens
        spare -= total(read_items(self._wire, items).sizes).tokens + 48 * len(calls)
        # Shorten the page to avoid a fold, but not so far that it is useless.
        tokens = max(max(min(most, spare), most // 8) // len(calls), SMALLEST_PAGE)
        texts = [_NO_MORE if self.exhausted else self._result(c, tokens, prepared) for c in calls]
        self._texts += texts
        if self._rounds == MAX_ROUNDS:
            texts[-1] += f"\n{_NO_MORE}"
        room = Size() if self.exhausted else budget.room
        return self._core.images.answers(self._request, list(zip(calls, texts, strict=True)), room)

    def _result(self, call: Call, max_tokens: int, prepared: Prepared) -> str:
        arguments = as_dict(jsonutil.parsed(call.arguments))
        try:
            if call.name == self._request.recall or not (service := self._core.memory_service):
                return self._recall(arguments, max_tokens, prepared)
            from foldline.memory import Source

            asked = (i for i, m in enumerate(self._request.history.messages) if m.role == "user")
            source = Source(prepared.conversation, (handle_of(max(asked, default=0)),))
            whose = self._request.person, self._request.project
            if call.name == "memory_write":
                memory = service.for_writing(*whose, prepared.conversation)
            else:
                memory = service.memories.of(*whose)
            return memory.call(call.name, arguments, source, max_tokens)
        except FoldlineError as error:
            return f"[{error}]"

    def _recall(self, arguments: Json, max_tokens: int, prepared: Prepared) -> str:
        history = self._request.history
        handle, query = str(arguments.get("handle") or ""), as_text(arguments.get("query"))
        offset = str(arguments.get("offset") or 0).removesuffix(".0")
        if not offset.isdecimal() or len(offset) > 12:
            return "[The offset must be a whole number.]"
        try:
            times = [] if handle else self._core.store.times(history, self._core.clock())
        except Unavailable:
            times = []
        text = self._core.recall(history, times, handle, query, int(offset), max_tokens)
        log.info("%s: recalled by %s", prepared.conversation, "handle" if handle else "search")
        return text if text.strip() else BLANK

    def _save(self, items: list[Json], prepared: Prepared) -> None:
        history = self._request.history
        if not history.points or not prepared.conversation:
            return
        # Store the whole reply: a paused one began in an earlier request.
        begun = takewhile(lambda message: message.role == "assistant", reversed(history.messages))
        paused = [message.raw for message in begun][::-1]
        items = [*self._wire.resendable(self._request.body, paused), *items]
        read = read_items(self._wire, [*items, *self.beside])
        hidden = Hidden(
            items=items,
            answers=self.beside,
            recalled="\n".join(self._texts),
            signed=any(message.signed for message in read.messages),
            size=total(read.sizes),
        )
        key = reply_key(self._said, self._request.ours) + self._request.person
        try:
            self._core.store.save_hidden(history.points[-1], key, prepared.conversation, hidden)
        except Unavailable as error:
            log.warning("%s What was recalled for this reply will not stay in view", error)
