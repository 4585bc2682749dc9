"""Split turns into blocks, each on one topic.

A turn is judged by what precedes it and by its first message alone, so no later message can move
a boundary. Weighted features sum to the log odds of a new topic, which must pass a threshold.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from foldline._base import cache as memo
from foldline._base import words
from foldline._base.history import Message, turns
from foldline._fold import voices

_FILLER = r"^(?:\W|(?:ok|okay|alright|great|good|cool|well|so|thanks|好的?)[,.!，。！ ])*+"


class Cue(StrEnum):
    """Wording that shows the course of a conversation: patterns over lower-case text."""

    # In a request.
    SWITCH = (
        r"(?:^|[.!?,:]\s|\n)\W*(?:(?:ok|okay|now|so|an?|on an?|let'?s|let us|time for an?) )*"
        r"(?:(?:new|next|different|another|separate|unrelated) "
        r"(?:topic|subject|task|question|note|matter)\b(?! (?:is|was|should|does))"
        r"|(?:chang|switch)(?:e|ing)? (?:of |the )?(?:topics?|subjects?|gears)"
        r"|mov(?:e|ing) on\b|unrelated(?:ly)?[,:]|off.topic|(?:talk about )?something else[,:.])"
        r"|(?<![不别別要])[换換][个個一]{0,2}(?:话题|話題)|(?:^|[，。！\s])(?:新的?(?:话题|話題|任务|任務)"
        r"|(?:另外?|下)一[个個件](?:问题|問題|事|任务|任務|话题|話題)|[说說聊][点點些][别別]的|题外话|題外話)"
    )
    ASIDE = (
        _FILLER
        + r"(?:(?:by the way|btw|anyway|next|now)\b|[对對]了|另外|接下[来來]|[顺順]便|[话話][说說])"
    )
    GREETING = r"^\W*(?:(?:hi|hello|hey|good (?:morning|afternoon|evening))\b|[你您]好|嗨|在[吗嗎])"
    OPENING = (
        r"\b(?:looking (?:for|to)|help (?:me|us)|(?:need|want|like) (?:an?|some|help|to find)"
        r"|find|where|how (?:do|can) (?:i|we)|tell me about|information (?:on|about))\b"
        r"|我想|我需要|[请請][问問]|如何|有[没沒]有"
    )
    # The openings that mark any question in Chinese, a follow-up too.
    ASKING = r"[请請][问問]|如何|有[没沒]有|我想(?:知道|[问問]|了解)"
    REPLY = (
        r"^\W*(?:(?:yes|yeah|yep|yup|no|nope|nah|sure|ok|okay|alright|great|perfect|good(?! \w+ing)"
        r"|sounds|that|fine|cool|awesome|excellent|wonderful)\b"
        r"|好|嗯|是的|[对對](?!了)|不|可以|行|[没沒](?:有|错|錯|问题|問題))"
    )
    SEQUEL = (
        r"^\W*(?:(?:and|but|or|so|then|also|actually|wait|oh|hmm+|well|sorry|just|why|continue"
        r"|go (?:on|ahead))\b|那|[还還][有是]|但|所以|然[后後]|等等|再|[继繼][续續])"
        r"|\b(?:(?:how|what) about|instead|still|again|either|as well|too)\b"
    )
    # An "it" behind a verb, as in "is it late?", often stands for nothing.
    REFERENCE = (
        r"\b(?:(?<!is )(?<!will )it|its|that|they|them|their|those|these|one|same|both|above)\b"
        r"|它|[这這那][个個些样樣里裡]|上面|[刚剛][才刚剛]"
    )
    THANKS = r"\b(?:thanks?|thx|bye|goodbye|that(?:'s| is| will be) all)\b|[谢謝]|再[见見]"
    QUESTION = r"[?？]"
    # At the end of a reply: the matter is done, and any question is only "anything else?".
    CLOSING = (
        r"\b(?:(?:you're|you are) (?:\w+ )?welcome|my pleasure|(?:glad|happy) to help|(?:good)?bye"
        r"|have a \w+ (?:day|night|evening)|(?:any ?thing|something) (?:else|more|further)"
        r"|be all|any (?:other|more|further) questions)\b"
        r"|不客[气氣]|不用[谢謝]|再[见見]|祝[你您]|[还還]有(?:什么|什麼|其[他它]|[别別]的)"
    )


_PATTERNS = [(cue, re.compile(cue.value)) for cue in Cue]
_SWITCH = re.compile(Cue.SWITCH.value, re.IGNORECASE)
# Cues sit where a request starts and where a reply ends; further in they are part of the subject.
_CUE_CHARACTERS = 160


@memo.by_text(1)
def _cues(text: str) -> tuple[Cue, ...]:
    text = text.lower().replace("’", "'")
    return tuple(cue for cue, pattern in _PATTERNS if pattern.search(text))


def refers_back(request: str) -> bool:
    """Whether a request leans on the turn before it: "and her?", "why is that?"."""
    return not {Cue.SEQUEL, Cue.REFERENCE}.isdisjoint(_cues(request[:_CUE_CHARACTERS]))


def without_switch(request: str) -> str:
    """Remove phrases such as "new topic", so that they don't count as shared subject words."""
    return _SWITCH.sub(" ", request[:_CUE_CHARACTERS]) + request[_CUE_CHARACTERS:]


# Every weight is in log odds: above zero favours a new topic.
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
# In a chat, where no file ties a request to its block, new words alone are weak evidence: people
# seldom repeat themselves, least of all in a block of a turn or two.
_UNCUED, _YOUNG = -0.9, -1.0
_OPENERS = frozenset({Cue.SWITCH, Cue.GREETING, Cue.ASIDE})
_ONLY_ASKING = -2.0
# Most pairs of characters are new in any Chinese sentence, so single ones are compared too.
_KNOWN_CHARACTERS = -2.0
# A pause starts to count after ten minutes, and counts in full after six hours.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 600, 21_600

_FEW_WORDS = 4
_READ_CHARACTERS = 2000


class _Wording(NamedTuple):
    subjects: frozenset[str]
    names: frozenset[str]
    glyphs: frozenset[str]


@dataclass(slots=True)
class _Block:
    """What the open block has said so far."""

    characters: int = 0
    requests: int = 0
    # The characters of its subjects, in scripts without spaces.
    glyphs: set[str] = field(default_factory=set)
    subjects: set[str] = field(default_factory=set)
    names: set[str] = field(default_factory=set)

    def add(self, message: Message) -> None:
        if message.text and message.role != "system":
            said = _said(message)
            wording = _wording(said[:_READ_CHARACTERS])
            self.characters += len(said)
            self.requests += message.role == "user"
            self.subjects |= wording.subjects
            self.glyphs |= wording.glyphs
            self.names |= wording.names
        for call in message.calls:
            self.names |= _names(call.arguments[:_CUE_CHARACTERS])


def block_starts(
    messages: Sequence[Message],
    *,
    times: Sequence[float] = (),
    start: int = 5000,
    peak: int = 20000,
) -> list[int]:
    """The indexes of the user messages at which later blocks start.

    The threshold is even odds until a block holds `start` characters of dialogue, and falls
    linearly to zero at `peak`, where any turn starts a block.
    """
    starts: list[int] = []
    block, last, is_chat = _Block(), range(0), True
    for turn in turns(messages):
        before = [messages[i] for i in last]
        # The first request starts no new block, even after a greeting from the assistant.
        if any(message.role == "user" for message in before):
            pause = times[turn.start] - times[last[-1]] if turn.start < len(times) else 0
            odds = _odds(messages[turn.start], before, block) + _pause_odds(pause)
            odds += _caution(messages[turn.start], before, block) if is_chat else 0
            if 1 / (1 + math.exp(-odds)) >= _threshold(block.characters, start, peak):
                starts.append(turn.start)
                block = _Block()
        for i in turn:
            block.add(messages[i])
            is_chat = is_chat and not messages[i].calls
        last = turn
    return starts


def read_ahead(messages: Sequence[Message]) -> None:
    """Fill the caches of each message's words, so that a later split is quick."""
    for message in messages:
        _Block().add(message)


def _threshold(characters: int, start: int, peak: int) -> float:
    if characters >= peak:
        return 0
    return 0.5 if characters <= start else 0.5 * (peak - characters) / (peak - start)


def _odds(request: Message, before: Sequence[Message], block: _Block) -> float:
    said = _said(request)
    asked = _said(next(message for message in before if message.role == "user"))
    reply = next(message for message in reversed(before) if message.role != "system")
    ending = _cues(reply.text[-_CUE_CHARACTERS:])
    closed = Cue.CLOSING in ending

    subjects, names, _ = _wording(said[:_READ_CHARACTERS])
    known = len(subjects & block.subjects)
    recent = [_wording(text[:_READ_CHARACTERS]).subjects for text in (asked, reply.text)]
    echoed = len(subjects & recent[0] | subjects & recent[1])
    features = (
        (_CLOSED, closed),
        (_THANKED, Cue.THANKS in _cues(asked[:_CUE_CHARACTERS])),
        (_ASKED, Cue.QUESTION in ending and not closed),
        (_INTERRUPTED, reply.role == "tool"),
        (_SHORT, len(subjects) < 2 or (len(subjects) < _FEW_WORDS and words.is_unspaced(said))),
        (_FRESH_WORDS, (len(subjects) - known) / max(len(subjects), _FEW_WORDS)),
        (_KNOWN_WORDS, known / max(len(subjects), 1)),
        # One word in common means much in a short request, and nothing in a long one.
        (_ECHO, min(1, 5 * echoed / max(len(subjects), 1))),
        (_KNOWN_NAME, len(names & block.names) / max(len(names), 1)),
    )
    cued = sum(_IN_REQUEST.get(cue, 0) for cue in _cues(said[:_CUE_CHARACTERS]))
    return _PRIOR + cued + sum(weight * strength for weight, strength in features)


def _caution(request: Message, before: Sequence[Message], block: _Block) -> float:
    said = _said(request)
    glyphs, cues = _wording(said[:_READ_CHARACTERS]).glyphs, _cues(said[:_CUE_CHARACTERS])
    opens = not _OPENERS.isdisjoint(cues) or (Cue.OPENING in cues and Cue.ASKING not in cues)
    closed = Cue.CLOSING in _cues(before[-1].text[-_CUE_CHARACTERS:])
    closed = closed or Cue.THANKS in _cues(_said(before[0])[:_CUE_CHARACTERS])
    return (
        _UNCUED * (not (opens or closed))
        + _YOUNG / max(block.requests, 1) ** 2
        + _ONLY_ASKING * (Cue.ASKING in cues)
        + _KNOWN_CHARACTERS * len(glyphs & block.glyphs) / max(len(glyphs), 1)
    )


def _pause_odds(seconds: float) -> float:
    if seconds <= _SHORTEST_PAUSE:
        return 0
    return _PAUSE * min(1, math.log(seconds / _SHORTEST_PAUSE, _LONGEST_PAUSE / _SHORTEST_PAUSE))


def _said(message: Message) -> str:
    return message.text if message.role == "assistant" else voices.query(message.text)


@memo.by_text(7)
def _wording(text: str) -> _Wording:
    subjects = words.subjects(text)
    glyphs = "" if text.isascii() else "".join(filter(words.is_unspaced, subjects))
    return _Wording(frozenset(subjects), _names(text), frozenset(glyphs))


@memo.by_text(2)
def _names(text: str) -> frozenset[str]:
    # A user names a file, where a call gives its whole path.
    return frozenset(name.rpartition("/")[2] for name in words.names(text))
