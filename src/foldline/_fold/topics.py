"""Split turns into blocks, each on one topic.

A turn is judged by what precedes it and by its first message alone, so no later message can move
a boundary. The signs add up to the odds of a new topic, and those are held against a bar.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from foldline._base import cache as memo
from foldline._base import words
from foldline._base.history import Message, turns
from foldline._fold.cues import CUE_CHARACTERS, Cue, cues

# Every weight is in log odds: above zero speaks for a new topic.
_PRIOR = -0.5
_IN_REQUEST = {
    Cue.SWITCH: 12.0,
    Cue.GREETING: 2.0,
    Cue.OPENING: 2.0,
    Cue.ASIDE: 1.5,
    Cue.REFERENCE: -1.5,
    Cue.SEQUEL: -2.0,
    Cue.THANKS: -2.0,
    Cue.REPLY: -2.5,
}
_CLOSED = 1.25
_THANKED = 1.25
_ASKED = -2.0
_INTERRUPTED = -3.0
_SHORT = -1.5
_FRESH_WORDS = 1.5
_KNOWN_WORDS = -2.0
_ECHO = -1.5
_KNOWN_NAME = -1.5
_PAUSE = 4.0
# A pause starts to count after ten minutes, and counts in full after six hours.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 600, 21_600

_FEW_WORDS = 4
_READ_CHARACTERS = 2000


class _Wording(NamedTuple):
    subjects: frozenset[str]
    names: frozenset[str]


@dataclass(slots=True)
class _Block:
    """What the open block has said so far."""

    characters: int = 0
    subjects: set[str] = field(default_factory=set)
    names: set[str] = field(default_factory=set)

    def add(self, message: Message) -> None:
        if message.text and message.role != "system":
            said = _said(message)
            wording = _wording(said[:_READ_CHARACTERS])
            self.characters += len(said)
            self.subjects |= wording.subjects
            self.names |= wording.names
        for call in message.calls:
            self.names |= _names(call.arguments[:CUE_CHARACTERS])


def block_starts(
    messages: Sequence[Message],
    *,
    times: Sequence[float] = (),
    start: int = 5000,
    peak: int = 20000,
) -> list[int]:
    """The indexes of the user messages at which later blocks start.

    The bar is even odds until a block holds `start` characters of dialogue, and falls linearly
    to nothing at `peak`, where any turn starts a block.
    """
    starts: list[int] = []
    block, last = _Block(), range(0)
    for turn in turns(messages):
        before = [messages[i] for i in last]
        # A greeting from the assistant is no topic for the first request to leave.
        if any(message.role == "user" for message in before):
            pause = times[turn.start] - times[last[-1]] if turn.start < len(times) else 0
            odds = _odds(messages[turn.start], before, block) + _pause_odds(pause)
            if 1 / (1 + math.exp(-odds)) >= _bar(block.characters, start, peak):
                starts.append(turn.start)
                block = _Block()
        for i in turn:
            block.add(messages[i])
        last = turn
    return starts


def read_ahead(messages: Sequence[Message]) -> None:
    """What is read of a message is cached."""
    for message in messages:
        _Block().add(message)


def _bar(characters: int, start: int, peak: int) -> float:
    if characters >= peak:
        return 0
    return 0.5 if characters <= start else 0.5 * (peak - characters) / (peak - start)


def _odds(request: Message, before: Sequence[Message], block: _Block) -> float:
    said = _said(request)
    asked = _said(next(message for message in before if message.role == "user"))
    reply = next(message for message in reversed(before) if message.role != "system")
    ending = _cues(reply.text[-CUE_CHARACTERS:])
    closed = Cue.CLOSING in ending

    subjects, names = _wording(said[:_READ_CHARACTERS])
    known = len(subjects & block.subjects)
    recent = [_wording(text[:_READ_CHARACTERS]).subjects for text in (asked, reply.text)]
    echoed = len(subjects & recent[0] | subjects & recent[1])
    signs = (
        (_CLOSED, closed),
        (_THANKED, Cue.THANKS in _cues(asked[:CUE_CHARACTERS])),
        (_ASKED, Cue.QUESTION in ending and not closed),
        (_INTERRUPTED, reply.role == "tool"),
        (_SHORT, len(subjects) < 2 or (len(subjects) < _FEW_WORDS and words.is_unspaced(said))),
        (_FRESH_WORDS, (len(subjects) - known) / max(len(subjects), _FEW_WORDS)),
        (_KNOWN_WORDS, known / max(len(subjects), 1)),
        # One word in common means much in a short request, and nothing in a long one.
        (_ECHO, min(1, 5 * echoed / max(len(subjects), 1))),
        (_KNOWN_NAME, len(names & block.names) / max(len(names), 1)),
    )
    cued = sum(_IN_REQUEST.get(cue, 0) for cue in _cues(said[:CUE_CHARACTERS]))
    return _PRIOR + cued + sum(weight * strength for weight, strength in signs)


def _pause_odds(seconds: float) -> float:
    if seconds <= _SHORTEST_PAUSE:
        return 0
    return _PAUSE * min(1, math.log(seconds / _SHORTEST_PAUSE, _LONGEST_PAUSE / _SHORTEST_PAUSE))


def _said(message: Message) -> str:
    return message.text if message.role == "assistant" else words.typed(message.text)


_cues = memo.by_text(1)(cues)


@memo.by_text(7)
def _wording(text: str) -> _Wording:
    return _Wording(frozenset(words.subjects(text)), _names(text))


@memo.by_text(2)
def _names(text: str) -> frozenset[str]:
    # A user names a file, where a call gives its whole path.
    return frozenset(name.rpartition("/")[2] for name in words.names(text))
