"""Describe a message, and each person it may be for, in numbers that hold in any language.

The weights are trained on exactly these: after any change, run training/scene.py again.
"""

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from ._names import MatchGrade, NameMatch
from ._participants import Participants, Person, Utterance
from ._text import TokenizedText

_SPEAKERS = 9
_NAMED = 4
_PARTNERS = 3
# Caps on a gap in messages and a pause in seconds. They also stand for "never".
_FAR = 300
_LONG = 7200.0
# The decay of a message's weight with each later message.
_FADE = 0.96


class MessageFeatures(NamedTuple):
    """The features that are the same for every candidate."""

    words: float
    asks: bool
    is_command: bool
    has_link: bool
    opens_with_label: bool
    silence: float
    speakers_near: int
    speakers_lately: int
    room_naming: float
    own_gap: int
    own_pause: float
    own_spoken: int
    own_naming: float
    own_last_aimed: float
    own_last_named: bool
    own_last_asks: bool
    own_last_words: float
    own_overlap: float
    heard_gap: int
    heard_pause: float
    heard_since: float
    best_grade: int
    best_place: int
    best_overlap: float


class CandidateFeatures(NamedTuple):
    """The features of one possible addressee. The defaults describe the group."""

    rank: int = -1
    grade: int = -1
    place: int = -1
    set_off: int = -1
    name_letters: int = -1
    name_share: float = -1
    name_rarity: float = -1
    name_rank: int = -1
    gap: int = -1
    pause: float = -1
    spoken: int = -1
    stay: int = -1
    spoke_since: int = -1
    last_asks: int = -1
    last_words: float = -1
    last_is_command: int = -1
    last_to_sender: float = -1
    last_to_group: float = -1
    last_to_other: float = -1
    last_named: int = -1
    last_follows_sender: int = -1
    open_gap: int = -1
    open_answers: float = -1
    sender_last_to: float = -1
    to_gap: int = -1
    to_named_gap: int = -1
    to_weight: float = -1
    from_gap: int = -1
    from_named_gap: int = -1
    from_weight: float = -1
    from_is_latest: int = -1
    shared_partner: int = -1
    overlap_last: float = -1
    overlap: float = -1
    overlap_rarest: float = -1
    overlap_behind: float = -1


FEATURES = MessageFeatures._fields + CandidateFeatures._fields


class RankerInput(NamedTuple):
    setting: MessageFeatures
    candidates: dict[str | None, CandidateFeatures]
    named: dict[str, NameMatch]
    # Every match of a candidate's name, the doubtful ones too.
    typed: dict[str, NameMatch]


def describe(
    participants: Participants, sender: str, time: float, text: TokenizedText
) -> RankerInput:
    builder = _FeatureBuilder(participants, sender, time, text)
    candidates: dict[str | None, CandidateFeatures] = {None: CandidateFeatures()}
    for rank, id in enumerate(builder.people):
        candidates[id] = builder.candidate(id, rank)
    named = {id: typed for id, typed in builder.typed.items() if typed.grade >= MatchGrade.PART}
    return RankerInput(builder.setting(), candidates, named, builder.matches)


class _FeatureBuilder:
    def __init__(
        self, participants: Participants, sender: str, time: float, text: TokenizedText
    ) -> None:
        self.participants, self.sender, self.time, self.text = participants, sender, time, text
        self.me = participants.people.get(sender) or Person()
        self.mine = _first(self.me.said)
        self.my_positions = {utterance.position for utterance in self.me.said}
        self.rarity = {term: participants.rarity(term) ** 2 for term in text.terms}
        typed = participants.names.find(text)
        typed.pop(sender, None)
        likeliest = sorted(typed, key=lambda id: (typed[id], -self._last_gap(id)), reverse=True)
        self.matches = {id: typed[id] for id in likeliest[:_NAMED]}
        self.typed = {id: each for id, each in self.matches.items() if each.grade}
        self.people = self._shortlist()
        self.shared = {
            id: self._shared(islice(participants.people[id].said, 4)) for id in self.people
        }
        self.best_overlap = max(map(sum, self.shared.values()), default=0)

    def setting(self) -> MessageFeatures:
        text, me, mine = self.text, self.me, self.mine
        lately = list(islice(self.participants.utterances, 40))
        heard = _first(me.heard)
        best = next(iter(self.typed.values()), NameMatch())
        return MessageFeatures(
            words=text.words,
            asks=text.asks,
            is_command=text.is_command,
            has_link=text.has_link,
            opens_with_label=bool(text.units) and text.mark_after(0) in (":", ","),
            silence=self._pause(_first(lately)),
            speakers_near=len({r.sender for r in lately[:8]} - {self.sender}),
            speakers_lately=len({r.sender for r in lately if self._pause(r) < 330} - {self.sender}),
            room_naming=(sum(r.named for r in lately) + 1) / (len(lately) + 3),
            own_gap=self._gap(mine),
            own_pause=self._pause(mine),
            own_spoken=min(me.spoken, 20),
            own_naming=(sum(r.named for r in me.said) + 0.5) / (len(me.said) + 1.5),
            own_last_aimed=mine.confidence * (-1 if mine.to is None else 1) if mine else 0,
            own_last_named=bool(mine and mine.named),
            own_last_asks=bool(mine and mine.asks),
            own_last_words=mine.words if mine else -1,
            own_overlap=sum(self._shared(islice(me.said, 4))),
            heard_gap=self._gap(heard),
            heard_pause=self._pause(heard),
            heard_since=sum(r.confidence for r in me.heard if self._gap(r) < self._gap(mine)),
            best_grade=best.grade,
            best_place=best.place,
            best_overlap=self.best_overlap,
        )

    def candidate(self, id: str, rank: int) -> CandidateFeatures:
        person, mine, sender = self.participants.people[id], self.mine, self.sender
        typed = self.typed.get(id, NameMatch())
        last = _first(person.said)
        to = [r for r in self.me.said if r.to == id]
        back = [r for r in person.said if r.to == sender]
        opening = _first(r for r in person.said if r.to is None)
        shared, horizon = self.shared[id], self.participants.position - _FAR
        own_position = max(mine.position, horizon) if mine else horizon
        open_position = max(opening.position, horizon) if opening else horizon
        return CandidateFeatures(
            rank=rank,
            grade=typed.grade,
            place=typed.place,
            set_off=typed.set_off,
            name_letters=min(typed.letters, 8),
            name_share=typed.share,
            name_rarity=self.participants.rarity(typed.unit[:6]) if typed.grade else 0,
            name_rank=list(self.typed).index(id) if typed.grade else _NAMED,
            gap=self._gap(last),
            pause=self._pause(last),
            spoken=min(person.spoken, 20),
            stay=min(self.participants.position - person.arrived, _FAR) if last else _FAR,
            spoke_since=len([r for r in person.said if r.position > own_position]),
            last_asks=bool(last and last.asks),
            last_words=last.words if last else 0,
            last_is_command=bool(last and last.is_command),
            last_to_sender=last.confidence if last and last.to == sender else 0,
            last_to_group=last.confidence if last and last.to is None else 0,
            last_to_other=last.confidence if last and last.to not in (None, sender) else 0,
            last_named=bool(last and last.named),
            last_follows_sender=last is not None and last.position - 1 in self.my_positions,
            open_gap=self._gap(opening),
            open_answers=sum([r.confidence for r in person.heard if r.position > open_position]),
            sender_last_to=mine.confidence if mine and mine.to == id else 0,
            to_gap=self._gap(_first(to)),
            to_named_gap=self._gap(_first(r for r in to if r.named)),
            to_weight=self._weight(to),
            from_gap=self._gap(_first(back)),
            from_named_gap=self._gap(_first(r for r in back if r.named)),
            from_weight=self._weight(back),
            from_is_latest=bool(self.me.heard) and self.me.heard[0].sender == id,
            shared_partner=bool(last and mine and last.to is not None and last.to == mine.to),
            overlap_last=sum(self._shared([last])) if last and shared else 0,
            overlap=sum(shared),
            overlap_rarest=max(shared, default=0),
            overlap_behind=self.best_overlap - sum(shared),
        )

    def _shortlist(self) -> list[str]:
        """The latest speakers, whoever is named and the sender's partners: the latest first."""
        speakers: dict[str, None] = {}
        for utterance in self.participants.utterances:
            if utterance.sender != self.sender:
                speakers[utterance.sender] = None
                if len(speakers) == _SPEAKERS:
                    break
        told = [r.to for r in self.me.said if r.to is not None][:_PARTNERS]
        heard = [r.sender for r in islice(self.me.heard, _PARTNERS)]
        ids = dict.fromkeys([*speakers, *self.matches, *told, *heard])
        known = (id for id in ids if id in self.participants.people and id != self.sender)
        return sorted(known, key=self._last_gap)

    def _shared(self, utterances: Iterable[Utterance]) -> list[float]:
        """The rarity of each term in common. Sorted, so that sums come out the same every run."""
        terms = {term for utterance in utterances for term in utterance.terms & self.text.terms}
        return sorted(self.rarity[term] for term in terms)

    def _weight(self, utterances: list[Utterance]) -> float:
        return sum(r.confidence * _FADE ** self._gap(r) for r in utterances)

    def _last_gap(self, id: str) -> int:
        return self._gap(_first(self.participants.people[id].said))

    def _gap(self, utterance: Utterance | None) -> int:
        return min(self.participants.position - utterance.position, _FAR) if utterance else _FAR

    def _pause(self, utterance: Utterance | None) -> float:
        return min(max(self.time - utterance.time, 0), _LONG) if utterance else _LONG


def _first(utterances: Iterable[Utterance]) -> Utterance | None:
    return next(iter(utterances), None)
