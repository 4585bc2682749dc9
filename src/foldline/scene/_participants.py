"""A room's participants and who addressed whom. This is kept longer than the messages."""

import math
from collections import Counter, OrderedDict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ._names import NameIndex
from ._text import TokenizedText

_PEOPLE = 500
_UTTERANCES_EACH = 8
_UTTERANCES = 300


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


@dataclass
class Person:
    name: str = ""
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
        self._aliases: dict[str, Sequence[str]] = {}

    def keep(self, id: str, names: Sequence[str]) -> None:
        """Add a participant who is never evicted, with aliases."""
        self._aliases[id] = names
        self.names.set(id, [self.people.setdefault(id, Person()).name, *names])

    def meet(self, id: str, name: str = "") -> Person:
        person = self.people.setdefault(id, Person())
        self.people.move_to_end(id)
        # Where a platform has no names, as on IRC, people type the id.
        name = name or person.name or ("" if id in self._aliases else id)
        if name != person.name:
            person.name = name
            self.names.set(id, [name, *self._aliases.get(id, ())])
        if len(self.people) > _PEOPLE:
            oldest = next(each for each in self.people if each not in self._aliases)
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
        utterance = Utterance(id, sender, self.position, time, *shape, to, confidence, named)
        person = self.meet(sender)
        if not person.spoken:
            person.arrived = self.position
        person.spoken += 1
        person.said.appendleft(utterance)
        if to is not None:
            self.meet(to).heard.appendleft(utterance)
        self.position += 1
        self.utterances.appendleft(utterance)
        self._uses.update(utterance.terms)
        if len(self.utterances) > _UTTERANCES:
            self._uncount(self.utterances.pop())

    def forget(self, id: str) -> None:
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

    def _uncount(self, utterance: Utterance) -> None:
        for term in utterance.terms:
            self._uses[term] -= 1
            if not self._uses[term]:
                del self._uses[term]
