"""A room's participants and who addressed whom. This is kept longer than the messages."""

import math
from collections import Counter, OrderedDict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from ._chinese import is_chinese, opening_title, own_nickname
from ._messages import SURE
from ._names import NameIndex
from ._text import TokenizedText

_PEOPLE = 500
_UTTERANCES_EACH = 8
_UTTERANCES = 300
_LEARNT_NAMES = 4
_ANSWER_SECONDS = 120


class Utterance(NamedTuple):
    """The features of a message, without its text."""

    id: str
    sender: str
    position: int
    time: float
    terms: frozenset[str]
    words: float
    asks: bool
    is_command: bool
    to: str | None
    confidence: float
    named: bool  # its addressee was explicit, by name, @ or quote
    chinese: bool
    title: str  # the form of address that opens it, if nobody is known by that


@dataclass
class Person:
    name: str = ""
    aliases: Sequence[str] = ()
    # The names that the room has learnt, by the id of the message that taught each.
    learnt: dict[str, str] = field(default_factory=dict)
    spoken: int = 0
    arrived: int = 0
    # Both have the newest first.
    said: deque[Utterance] = field(default_factory=lambda: deque(maxlen=_UTTERANCES_EACH))
    heard: deque[Utterance] = field(default_factory=lambda: deque(maxlen=_UTTERANCES_EACH))


class Participants:
    def __init__(self) -> None:
        self.people: OrderedDict[str, Person] = OrderedDict()
        self.names = NameIndex()
        self.utterances: deque[Utterance] = deque()  # the newest first
        self.position = 0
        self._uses: Counter[str] = Counter()
        self._kept: set[str] = set()

    def keep(self, id: str, names: Sequence[str]) -> None:
        """Add a participant who is never evicted, with aliases."""
        self._kept.add(id)
        self.meet(id, aliases=names)

    def meet(self, id: str, name: str = "", aliases: Sequence[str] = ()) -> Person:
        person = self.people.setdefault(id, Person())
        self.people.move_to_end(id)
        # Where a platform has no names, as on IRC, people type the id.
        name = name or person.name or ("" if id in self._kept else id)
        aliases = (person.aliases if id in self._kept else ()) or aliases or person.aliases
        if (name, aliases) != (person.name, person.aliases):
            person.name, person.aliases = name, aliases
            self._index(id)
        if len(self.people) > _PEOPLE:
            oldest = next(each for each in self.people if each not in self._kept)
            del self.people[oldest]
            self.names.drop(oldest)
        return person

    def note(
        self,
        id: str,
        sender: str,
        time: float,
        text: TokenizedText,
        to: str | None,
        confidence: float,
        named: bool,
    ) -> None:
        shape = text.terms, text.words, text.asks, text.is_command
        title = "" if sender in self._kept else self._unclaimed(opening_title(text.folded))
        chinese = is_chinese(text.folded)
        utterance = Utterance(
            id, sender, self.position, time, *shape, to, confidence, named, chinese, title
        )
        person = self.meet(sender)
        if not person.spoken:
            person.arrived = self.position
        person.spoken += 1
        person.said.appendleft(utterance)
        if to is not None:
            self.meet(to).heard.appendleft(utterance)
        self._learn_names(utterance, text)
        self.position += 1
        self.utterances.appendleft(utterance)
        self._uses.update(utterance.terms)
        if len(self.utterances) > _UTTERANCES:
            self._uncount(self.utterances.pop())

    def forget(self, id: str) -> None:
        for each, person in self.people.items():
            if person.learnt.pop(id, None):
                self._index(each)
        for utterance in [utterance for utterance in self.utterances if utterance.id == id]:
            self.utterances.remove(utterance)
            self._uncount(utterance)
            for person in self.people.values():
                for utterances in (person.said, person.heard):
                    if utterance in utterances:
                        utterances.remove(utterance)

    def rarity(self, term: str) -> float:
        """From 1 for a new term to 0 for one in every message. It stands in for a stop list."""
        total = len(self.utterances) + 20
        return math.log(total / (self._uses[term] + 1)) / math.log(total)

    def speaks_chinese(self, text: TokenizedText) -> bool:
        """Whether a message is Chinese, or is a word or a sticker in a room that is."""
        lately = [utterance.chinese for utterance in islice(self.utterances, 10)]
        return is_chinese(text.folded) or (text.words <= 2 and 2 * sum(lately) > len(lately))

    def _learn_names(self, said: Utterance, text: TokenizedText) -> None:
        self._learn(said.sender, own_nickname(text.folded), said.id)
        if said.to is not None and said.confidence == 1:
            self._learn(said.to, said.title, said.id)
        # Whoever answers a call to 群主 at once, and does not speak of them, is taken to be them.
        call = self.utterances[0] if self.utterances else None
        if call and call.title and said.to == call.sender and said.confidence >= SURE:
            of_another = any(word in text.folded for word in (call.title, "他", "她"))
            if not of_another and said.time - call.time < _ANSWER_SECONDS:
                self._learn(said.sender, call.title, call.id)

    def _learn(self, id: str, name: str, message: str) -> None:
        """No message can rename the bot, or take a name that someone has."""
        if id not in self._kept and self._unclaimed(name):
            person = self.people[id]
            person.learnt = dict([*person.learnt.items(), (message, name)][-_LEARNT_NAMES:])
            self._index(id)

    def _unclaimed(self, name: str) -> str:
        return name if name and not self.names.find(TokenizedText(name)) else ""

    def _index(self, id: str) -> None:
        person = self.people[id]
        self.names.set(id, [person.name, *person.aliases, *person.learnt.values()])

    def _uncount(self, utterance: Utterance) -> None:
        for term in utterance.terms:
            self._uses[term] -= 1
            if not self._uses[term]:
                del self._uses[term]
