"""What a room remembers of its people. It outlasts the messages."""

import math
from collections import Counter, OrderedDict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ._names import NameIndex
from ._text import TokenizedText

_PEOPLE = 500
_REMARKS_EACH = 8
_REMARKS = 300


class Utterance(NamedTuple):
    """What is left of a message once its text is gone."""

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
    named: bool  # its addressee was spelt out, by name, @ or quote


@dataclass
class Person:
    name: str = ""
    spoken: int = 0
    arrived: int = 0
    # Both have the newest first.
    said: deque[Utterance] = field(default_factory=lambda: deque(maxlen=_REMARKS_EACH))
    heard: deque[Utterance] = field(default_factory=lambda: deque(maxlen=_REMARKS_EACH))


class Participants:
    def __init__(self) -> None:
        self.people: OrderedDict[str, Person] = OrderedDict()
        self.names = NameIndex()
        self.remarks: deque[Utterance] = deque()  # the newest first
        self.position = 0
        self._uses: Counter[str] = Counter()
        self._aliases: dict[str, Sequence[str]] = {}

    def keep(self, id: str, names: Sequence[str]) -> None:
        """Know someone for good, under further names."""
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
        remark = Utterance(id, sender, self.position, time, *shape, to, confidence, named)
        person = self.meet(sender)
        if not person.spoken:
            person.arrived = self.position
        person.spoken += 1
        person.said.appendleft(remark)
        if to is not None:
            self.meet(to).heard.appendleft(remark)
        self.position += 1
        self.remarks.appendleft(remark)
        self._uses.update(remark.terms)
        if len(self.remarks) > _REMARKS:
            self._uncount(self.remarks.pop())

    def forget(self, id: str) -> None:
        for remark in [remark for remark in self.remarks if remark.id == id]:
            self.remarks.remove(remark)
            self._uncount(remark)
            for person in self.people.values():
                for remarks in (person.said, person.heard):
                    if remark in remarks:
                        remarks.remove(remark)

    def rarity(self, term: str) -> float:
        """From 1 for a new term to 0 for one in every message. It stands in for a stop list."""
        total = len(self.remarks) + 20
        return math.log(total / (self._uses[term] + 1)) / math.log(total)

    def _uncount(self, remark: Utterance) -> None:
        for term in remark.terms:
            self._uses[term] -= 1
            if not self._uses[term]:
                del self._uses[term]
