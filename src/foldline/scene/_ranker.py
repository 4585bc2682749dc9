"""Boosted trees score each candidate, and a softmax turns the scores into probabilities."""

import json
import math
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

from ._features import RankerInput


class Ranker:
    def __init__(self, trees: Sequence[Any]) -> None:
        """A tree is a leaf's value, or [feature, threshold, tree if at most that, tree if over]."""
        self._trees = trees

    def choose(self, choice: RankerInput) -> tuple[str | None, float]:
        return likeliest(self.chances(choice))

    def chances(self, choice: RankerInput) -> dict[str | None, float]:
        candidates = choice.candidates.items()
        return softmax({id: self._score(choice.setting + own) for id, own in candidates})

    def _score(self, row: Sequence[float]) -> float:
        score = 0.0
        for node in self._trees:
            while type(node) is list:
                feature, threshold, low, high = node
                node = low if row[feature] <= threshold else high
            score += node
        return score


def softmax(scores: Mapping[str | None, float]) -> dict[str | None, float]:
    best = max(scores.values())
    total = sum(math.exp(score - best) for score in scores.values())
    return {id: math.exp(score - best) / total for id, score in scores.items()}


def likeliest(chances: Mapping[str | None, float]) -> tuple[str | None, float]:
    return max(chances.items(), key=lambda pair: pair[1])


@cache
def shipped() -> Ranker:
    weights = json.loads(files(__package__).joinpath("weights.json").read_bytes())
    return Ranker(weights["trees"])
