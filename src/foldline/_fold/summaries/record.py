"""A span as text for a summariser, in chunks that fit its window and never split a round."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from foldline._base import tokenizer
from foldline._base.history import Message, handle, original, rounds
from foldline._fold.excerpt import SMALLEST, excerpt

# Reading the whole of a long result costs a local model minutes, and its digest is kept anyway.
_RESULT_TOKENS = 600


class Piece(NamedTuple):
    span: range
    text: str


def pieces(messages: Sequence[Message], span: range, room: int) -> Iterator[Piece]:
    """One piece a round, each within `room`. What is cut is marked with its handle."""
    for each in rounds(messages[: span.stop], span.start):
        share = max(room // len(each), 2 * SMALLEST)
        text = "\n".join(_told(messages[i], i, share) for i in each)
        yield Piece(each, excerpt(text, room, handle(each.start)))


def packed(found: Iterable[Piece], room: int) -> Iterator[list[Piece]]:
    chunk: list[Piece] = []
    used = 0
    for piece in found:
        tokens = tokenizer.count(piece.text) + 1
        if chunk and used + tokens > room:
            yield chunk
            chunk, used = [], 0
        chunk.append(piece)
        used += tokens
    if chunk:
        yield chunk


def joined(chunk: Sequence[Piece]) -> Piece:
    return Piece(range(chunk[0].span.start, chunk[-1].span.stop), "\n".join(p.text for p in chunk))


def _told(message: Message, index: int, room: int) -> str:
    if message.role == "tool":
        room = min(room, _RESULT_TOKENS * len(message.results))
    # Reasoning is long, and its outcome is in the reply.
    text = original(replace(message, reasoning=""))
    return f"[{handle(index)} {message.role}]\n{excerpt(text, room - 8, handle(index))}"
