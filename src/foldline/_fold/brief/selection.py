"""Choose sentences within a budget: the most worth per token, and nothing that misleads alone."""

import re
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from heapq import heapify, heappop, heappush
from itertools import takewhile

from foldline._fold.brief import chat, cues
from foldline._fold.brief.ranker import Ranker
from foldline._fold.brief.sentences import Passage

# A passage's index, and that of one of its sentences.
Key = tuple[int, int]

# About what a passage's handle takes, or the fence around the user's words, and a mark of a gap.
_HANDLE, _FENCE, _GAP = 3, 12, 1
# What a sentence is still worth when all its terms are shown elsewhere.
_REPEAT = 0.35
# A sentence is not worth its tokens below this chance for each, however much room is left.
_LEAST = 0.0001
# The same for the second half of the room, in a small window.
_AMPLE = 0.0006
_OUTCOME, _UNTOLD = 2.0, 3.0
# What the message nearest in meaning to the live request gains, and the lead that is no chance.
_NEAREST, _NEAR = 4.0, 0.05
# The chance given to the user's own sentences that were cut from their message.
_LASTING, _RULE, _FACT = 4.0, 0.6, 0.4
_SHORT_ANSWER = 160
_ANSWERS = re.compile(
    r"\W*(?:(?:yes|yeah|yep|no|nope|ok|okay|sure|go|do|both|the \w+ one)\b|[好是不对對可要])", re.I
)
_OPTION = re.compile(r"(?i:option|approach|选项|方案) ?([A-Z1-9])\b|^\W*([A-Z1-9])\W*$")
_RARE, _SHARED, _UPDATES = 0.55, 2, 2


class Selection:
    def __init__(
        self,
        passages: Sequence[Passage],
        ranker: Ranker,
        nearness: Mapping[int, float],
        is_chat: bool = False,
    ) -> None:
        self._passages, self._rarity = passages, ranker.rarity
        self._worths = ranker.chances()
        self.start((), 0)
        self._retractions = [
            (at, index)
            for at, passage in enumerate(passages)
            if passage.kind in ("user", "reply", "aside") and cues.RETRACTION.search(passage.text)
            for index in range(len(passage.sentences))
            if cues.RETRACTION.search(passage.sentence(index))
        ]
        self._retracted: dict[str, list[Key]] = {}
        for key in self._retractions:
            for term in self._terms(key):
                self._retracted.setdefault(term, []).append(key)
        # Embedding models differ in what unrelated texts score, so only the lead over most counts.
        near = sorted(nearness[each.at] for each in passages if each.at in nearness) or [0.0]
        usual, best = near[len(near) // 2], near[-1]
        for passage, worths in zip(passages, self._worths, strict=True):
            if (lead := nearness.get(passage.at, usual) - usual) > _NEAR:
                worths[:] = [each * (1 + _NEAREST * lead / (best - usual)) for each in worths]
            self._weigh(passage, worths)
        # The model has not yet passed on what was reported since its last reply to the user.
        for at in takewhile(
            lambda at: passages[at].kind != "reply", reversed(range(len(passages)))
        ):
            for index, sentence in enumerate(passages[at].sentences):
                self._worths[at][index] *= _UNTOLD if sentence.signs[0] == "report" else 1
        # In a chat, the user's later statements on the subject of each of their statements.
        self._updates: dict[Key, list[Key]] = {}
        if is_chat:
            self._weigh_chat()

    def start(self, shown: Collection[str], first: int) -> None:
        """Begin anew, from the passage `first` on. `shown` are the terms that the view holds."""
        self._first, self._covered = first, set(shown)
        self._texts: set[str] = set()
        # What was taken, in order, each with all that it brought along.
        self.taken: list[list[Key]] = []
        self._keys: set[Key] = set()
        self._opened: set[int] = set()
        self.tokens = 0

    def retractions_of(self, text: str) -> list[Key]:
        """What takes back a sentence that `text` has from the passages before the first."""
        keys = ((at, i) for at in range(self._first) for i in range(len(self._worths[at])))
        pairs = ((key, later) for key in keys for later in self._taking_back(key))
        return [later for (at, i), later in pairs if self._passages[at].sentence(i) in text]

    def _weigh(self, passage: Passage, worths: list[float]) -> None:
        if passage.kind in ("reply", "aside"):
            # An offer matters only beside its answer, and `questions` finds those.
            for index, sentence in enumerate(passage.sentences):
                worths[index] *= "offer" not in sentence.signs
        if passage.kind == "reply":
            # Each request should stand beside its outcome.
            worths[worths.index(max(worths))] *= _OUTCOME
        elif "own digest" in passage.sentences[0].signs:
            worths[0] += _FACT
        elif passage.kind == "user":
            for index in range(len(worths)):
                text = passage.sentence(index)
                # Pasted documents are full of rules, which are not the user's word to this model.
                share = min(1, 20 / len(worths))
                if cues.is_rule(text):
                    worths[index] += share * (_LASTING if cues.LASTING.search(text) else _RULE)
                elif cues.FACT.search(text):
                    worths[index] += share**2 * _FACT

    def _weigh_chat(self) -> None:
        latest: dict[str, Key] = {}
        for at, passage in reversed(list(enumerate(self._passages))):
            by_user, worths = passage.kind == "user", self._worths[at]
            # Pasted documents are not about the user.
            share = min(1, 20 / len(worths))
            for index in range(len(worths)) if by_user or passage.kind == "reply" else ():
                text, terms = passage.sentence(index), self._terms((at, index))
                rare = sorted(((self._rarity[term], term) for term in terms), reverse=True)
                worth = chat.worth(text, by_user, sum(rarity for rarity, _ in rare[:2]) / 2)
                worths[index] += share * worth
                if by_user and worth and share == 1:
                    later = (latest.setdefault(t, (at, index)) for r, t in rare if r > _RARE)
                    self._updates[at, index] = [key for key in later if key[0] > at][:_UPDATES]

    def whole(self, at: int) -> None:
        """Count a passage as shown in full, at a cost that the caller has met."""
        self._opened.add(at)
        for index, sentence in enumerate(self._passages[at].sentences):
            self._keys.add((at, index))
            self._covered |= sentence.terms

    def take(self, key: Key, room: int) -> bool:
        """Take a sentence and what it needs, if all that was taken then fits `room`."""
        needed = self._needed(key)
        if self.tokens + (cost := self._cost(needed)) > room:
            return False
        self.tokens += cost
        self.taken.append(needed)
        for at, index in needed:
            self._keys.add((at, index))
            self._opened.add(at)
            self._texts.add(self._passages[at].sentence(index))
            self._covered |= self._terms((at, index))
        return True

    def fill(self, passages: Iterable[int], room: int, strictness: float = 0) -> None:
        """Past half of `room` a sentence must be worth more, so a short history gets less."""
        least = max(_AMPLE * strictness, _LEAST)
        keys = [(at, i) for at in passages for i in range(len(self._worths[at]))]
        # A sentence only loses worth as others are taken, so it is weighed again when it is next.
        queue = [
            (-self._worths[at][i] / self._passages[at].sentences[i].tokens, (at, i))
            for at, i in keys
            if (at, i) not in self._keys
        ]
        heapify(queue)
        while queue and room - self.tokens > 8 and -queue[0][0] > _LEAST:
            _, key = heappop(queue)
            passage = self._passages[key[0]]
            # A heading, or a call that its result must follow, says nothing alone.
            leads = (
                "heading" in passage.sentences[key[1]].signs
                or passage.sentence(key[1])[-3:] == " ->"
            )
            if key in self._keys or leads:
                continue
            if passage.kind != "user" and passage.sentence(key[1]) in self._texts:
                continue
            density = self._density(key)
            if queue and density < -queue[0][0] * 0.98:
                heappush(queue, (-density, key))
            elif density <= (least if self.tokens > room // 2 else _LEAST):
                break
            else:
                self.take(key, room)

    def questions(self, at: int) -> Iterator[Key]:
        """What a short answer of the user's refers to, in the reply before it."""
        answer = self._passages[at].text
        replies = (
            i for i in range(at - 1, max(at - 4, -1), -1) if self._passages[i].kind == "reply"
        )
        if len(answer) > _SHORT_ANSWER or (before := next(replies, None)) is None:
            return
        reply = self._passages[before]
        indexes = range(len(reply.sentences))
        asked = [i for i in indexes[-8:] if {"question", "offer"} & set(reply.sentences[i].signs)]
        if len(self._terms((at, 0))) <= 2 or _ANSWERS.match(answer) or _OPTION.search(answer):
            yield from ((before, i) for i in asked[-2:])
        if chosen := _OPTION.search(answer):
            name = chosen[1] or chosen[2]
            label = re.compile(
                rf"\W*(?:(?i:option|approach|选项|方案) ?)?{name}(?:[.):：、—-]| [-—(]|$)"
            )
            for i in [i for i in indexes if label.match(reply.sentence(i))][-1:]:
                yield from ((before, each) for each in indexes[i : i + 2])

    def _density(self, key: Key) -> float:
        at, index = key
        sentence = self._passages[at].sentences[index]
        rarities = [(self._rarity[term], term in self._covered) for term in sorted(sentence.terms)]
        fresh = sum(r for r, covered in rarities if not covered) / (
            sum(r for r, _ in rarities) + 0.1
        )
        worth, tokens = self._worths[at][index] * (_REPEAT + (1 - _REPEAT) * fresh), sentence.tokens
        if sentence.parent >= 0 and (at, sentence.parent) not in self._keys:
            worth += self._worths[at][sentence.parent] * _REPEAT
            tokens += self._passages[at].sentences[sentence.parent].tokens
        return worth / (tokens + _GAP + _HANDLE * (at not in self._opened))

    def _needed(self, key: Key) -> list[Key]:
        """A sentence with its heading, and with whatever later takes it back."""
        needed, waiting, first = [], [key], key
        while waiting:
            key = waiting.pop()
            if key[0] >= self._first and key not in self._keys and key not in needed:
                needed.append(key)
                if (parent := self._passages[key[0]].sentences[key[1]].parent) >= 0:
                    waiting.append((key[0], parent))
                # In a long chat, updates of updates would lead from one subject to all the others.
                if key == first or key not in self._updates:
                    waiting += self._taking_back(key)
        return needed

    def _taking_back(self, key: Key) -> list[Key]:
        """The latest retraction on the same subject, by the same speaker."""
        passage, terms = self._passages[key[0]], self._terms(key)
        by_user, updates = passage.kind == "user", self._updates.get(key, [])
        if by_user and not cues.is_rule(passage.sentence(key[1])):
            return updates
        if not by_user and not {"reason", "finding"} & set(passage.sentences[key[1]].signs):
            return []
        shared: dict[Key, float] = {}
        for term in sorted(terms):
            for later in (
                self._retracted.get(term, ())[-8:] if self._rarity[term] > _RARE or by_user else ()
            ):
                if later[0] > key[0] and (self._passages[later[0]].kind == "user") == by_user:
                    shared[later] = shared.get(later, 0) + self._rarity[term]
        found = [each for each, rarity in shared.items() if rarity >= (0.3 if by_user else _SHARED)]
        if by_user:
            # "Forget that" names no subject, and comes soon after.
            ends = (bisect_left(self._retractions, (key[0] + n, 0)) for n in (1, 5))
            near = self._retractions[slice(*ends)]
            found += [k for k in near if self._passages[k[0]].kind == "user"][:1]
        return sorted(found)[-3 if by_user else -1 :] + updates

    def _cost(self, keys: list[Key]) -> int:
        opened = {at for at, _ in keys} - self._opened
        frames = sum(_FENCE if self._passages[at].kind == "user" else _HANDLE for at in opened)
        return frames + sum(self._passages[at].sentences[i].tokens + _GAP for at, i in keys)

    def _terms(self, key: Key) -> frozenset[str]:
        sentences = self._passages[key[0]].sentences
        return sentences[key[1]].terms if sentences else frozenset()
