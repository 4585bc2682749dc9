"""How likely each sentence is to state something that the work still depends on.

It is a logistic regression. `training/sentences.py` fits its weights.
"""

import json
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.resources import files
from itertools import accumulate

from foldline._base.history import History
from foldline._fold.brief.sentences import Passage, Sentence

_DIALOGUE = ("user", "plan", "reply", "aside")
# Signs mean one thing in prose and another in a tool's text, so each has a weight for both.
_PROSE = frozenset((*_DIALOGUE, "handover", "report"))


class Ranker:
    def __init__(self, history: History, passages: Sequence[Passage], request: frozenset[str]):
        """`request` holds the terms of what the user asked last."""
        self._passages, self._request = passages, request
        self._ends = list(accumulate(size.tokens for size in history.sizes))
        # In how many passages each term is, and the first and last of them.
        self._holders: Counter[str] = Counter()
        self._discussed: Counter[str] = Counter()
        self._first: dict[str, int] = {}
        self._last: dict[str, int] = {}
        self._asked: set[str] = set()
        for at, passage in enumerate(passages):
            terms = frozenset[str]().union(*(each.terms for each in passage.sentences))
            self._holders.update(terms)
            self._first |= dict.fromkeys(terms.difference(self._first), at)
            self._last |= dict.fromkeys(terms, at)
            if passage.kind in _DIALOGUE:
                self._discussed.update(terms)
            if passage.kind == "user" and len(passage.sentences) < 30:
                self._asked |= terms
        most = math.log(len(passages) + 2)
        # From near 0 for a term that is everywhere, to near 1 for one that is in one place.
        self.rarity = {t: 1 - math.log(n + 0.5) / most for t, n in self._holders.items()}
        self._replies = [at for at, each in enumerate(passages) if each.kind == "reply"]
        self._latest = {each.sentence(0)[:40]: each.at for each in passages if each.kind == "step"}

    def chances(self) -> list[list[float]]:
        """For each sentence of each passage."""
        weights = _weights()
        found = []
        for at, passage in enumerate(self._passages):
            shared = sum(weights.get(name, 0) * value for name, value in self._of_passage(at))
            odds = (
                shared
                + _wording(each.signs)
                + sum(weights.get(name, 0) * value for name, value in self._of_terms(at, each))
                for each in passage.sentences
            )
            found.append([1 / (1 + math.exp(-each)) for each in odds])
        return found

    def features(self, at: int, sentence: Sentence) -> dict[str, float]:
        """All that `chances` weighs, for fitting."""
        signs = dict.fromkeys(_named(sentence.signs), 1.0)
        return signs | dict(self._of_passage(at)) | dict(self._of_terms(at, sentence))

    def _of_passage(self, at: int) -> Iterator[tuple[str, float]]:
        passage = self._passages[at]
        group = "tool" if passage.kind == "step" else "prose"
        age = self._ends[self._passages[-1].at] - self._ends[passage.at]
        yield "bias", 1
        yield f"{group}: age", math.log1p(min(age, 200_000) / 2000) / 4
        yield f"{group}: passages", math.log(min(len(self._passages), 1000)) / 4
        yield "last reply", at in self._replies[-1:]
        yield (
            "run again",
            passage.kind == "step" and self._latest[passage.sentence(0)[:40]] > passage.at,
        )

    def _of_terms(self, at: int, sentence: Sentence) -> list[tuple[str, float]]:
        whole = new = kept = discussed = asked = live = 0.0
        for term in sorted(sentence.terms):
            rarity = self.rarity[term]
            whole += rarity
            new += rarity * (self._first[term] == at)
            kept += rarity * (self._last[term] > at)
            discussed += rarity * min(self._discussed[term], 4) / 4
            asked += rarity * (term in self._asked)
            live += rarity * (term in self._request)
        names = _TERM_FEATURES[sentence.signs[0] in _PROSE]
        shares = (each / (whole + 0.5) for each in (new, kept, discussed, asked, live))
        return list(zip(names, (math.log1p(whole), *shares), strict=True))


_TERM_FEATURES = [
    [f"{group}: {name}" for name in ("content", "new", "recurs", "discussed", "asked", "live")]
    for group in ("tool", "prose")
]


def _named(signs: tuple[str, ...]) -> list[str]:
    kind, *others = signs
    group = "prose" if kind in _PROSE else "tool"
    return [kind, *(f"{group}: {sign}" for sign in others)]


def _wording(signs: tuple[str, ...]) -> float:
    weights = _weights()
    return sum(weights.get(name, 0) for name in _named(signs))


@cache
def _weights() -> dict[str, float]:
    weights: dict[str, float] = json.loads((files(__package__) / "ranker.json").read_bytes())
    return weights
