"""Boosted trees score each candidate, and a softmax turns the scores into probabilities."""

import json
import math
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any

from ._features import RankerInput


class Ranker:
    def __init__(self, trees: Sequence[Any]) -> None:
        """A tree is a leaf's value, or [feature, threshold, tree if at most that, tree if over]."""
        self._trees = trees

    def choose(self, choice: RankerInput) -> tuple[str | None, float]:
        scores = {id: self._score(choice.setting + own) for id, own in choice.candidates.items()}
        best = max(scores, key=scores.__getitem__)
        return best, 1 / sum(math.exp(score - scores[best]) for score in scores.values())

    def _score(self, row: Sequence[float]) -> float:
        score = 0.0
        for node in self._trees:
            while type(node) is list:
                feature, threshold, low, high = node
                node = low if row[feature] <= threshold else high
            score += node
        return score


@cache
def shipped() -> Ranker:
    weights = json.loads(files(__package__).joinpath("weights.json").read_bytes())
    return Ranker(weights["trees"])
