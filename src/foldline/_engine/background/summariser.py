"""Make checked summaries: chunk to the model's window, ask, check, and merge in stages."""

from collections.abc import Callable, Iterator, MutableMapping, Sequence
from dataclasses import dataclass
from functools import partial

from foldline._base import jsonutil, tokenizer
from foldline._base.errors import in_full
from foldline._base.history import Message, span_handle
from foldline._engine.background.model import Model, answer_tokens, room_for, shrinking
from foldline._fold.excerpt import excerpt
from foldline._fold.summaries import checks, prompts, record
from foldline._fold.summaries.record import Piece
from foldline._fold.summaries.source import Source
from foldline._fold.summaries.types import Rejected, Summary

# A text with fewer tokens is not summarised, since the summary would be no shorter.
_TINY = 300


@dataclass(frozen=True, slots=True)
class Summariser:
    model: Model
    messages: Sequence[Message]
    own_prompt: str | None
    # Accepted answers by their question, so that a preempted job resumes where it stopped.
    answers: MutableMapping[str, str]

    def summary(self, span: range, known: Sequence[Summary], tokens: int, focus: str = "") -> str:
        """`known` summaries stand for their spans, and so are merged into this one."""
        return shrinking(lambda: self._staged(span, known, tokens, focus))

    def _checked(self, span: range, said: str, read: int) -> str:
        source = Source(self.messages, span)
        return checks.summary(said, source, read, own_prompt=bool(self.own_prompt))

    def _staged(self, span: range, known: Sequence[Summary], tokens: int, focus: str) -> str:
        room = self._room(prompts.summary(self.own_prompt, focus, tokens))
        tokens = min(tokens, room // 3, answer_tokens(self.model) * 2 // 3)
        instruction = prompts.summary(self.own_prompt, focus, tokens)

        def summarise(chunk: list[Piece]) -> str:
            whole = record.joined(chunk)
            return self._ask(whole.text, instruction, partial(self._checked, whole.span))

        def shorten(chunk: list[Piece]) -> Piece:
            whole = record.joined(chunk)
            lone_note = len(chunk) == 1 and whole.text.startswith("[notes on")
            if lone_note or tokenizer.fits(whole.text, min(_TINY, room // 2 - 2)):
                return whole
            return _noted(whole.span, summarise(chunk), room)

        if ready := next((each.text for each in known if each.span == span), None):
            return ready
        pieces = list(self._pieces(span, known, room))
        # Each stage leaves pieces of which any two fit a chunk, so the next one halves them.
        while len(chunks := list(record.packed(pieces, room))) > 1:
            pieces = [shorten(chunk) for chunk in chunks]
        return summarise(chunks[0])

    def _pieces(self, span: range, known: Sequence[Summary], room: int) -> Iterator[Piece]:
        at = span.start
        for each in sorted(known, key=lambda each: (each.span.start, -each.span.stop)):
            if at <= each.span.start and each.span.stop <= span.stop:
                yield from record.pieces(self.messages, range(at, each.span.start), room - 1)
                yield _noted(each.span, each.text, room)
                at = each.span.stop
        yield from record.pieces(self.messages, range(at, span.stop), room - 1)

    def _ask(self, text: str, instruction: str, check: Callable[[str, int], str]) -> str:
        question, read = prompts.of_record(text, instruction), tokenizer.count(text)
        name = jsonutil.content_hash(question)
        if answer := self.answers.get(name):
            return answer
        try:
            answer = check(
                self.model.ask(prompts.SYSTEM, question, answer_tokens(self.model)), read
            )
        except Rejected as flaw:
            question = prompts.again(question, in_full(flaw))
            answer = check(
                self.model.ask(prompts.SYSTEM, question, answer_tokens(self.model)), read
            )
        self.answers[name] = answer
        return answer

    def _room(self, instruction: str) -> int:
        return room_for(self.model, instruction, least=_TINY // 2)


def _noted(span: range, text: str, room: int) -> Piece:
    name = span_handle(span)
    return Piece(span, f"[notes on {name}]\n{excerpt(text, room // 2 - 16, name)}")
