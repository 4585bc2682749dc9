"""Boosted trees score each candidate, and a softmax turns the scores into probabilities.

Walking each tree would take most of a message's time, so all are evaluated at once, as in
QuickScorer (Lucchese et al., 2015). One integer holds a bit for every leaf. Each test that sends
a row to the right clears the leaves on its left, and a tree's answer is its first leaf left over.
"""

import json
import math
import sys
from bisect import bisect_left
from collections.abc import Sequence
from functools import cache, reduce
from importlib.resources import files
from itertools import accumulate
from operator import and_, getitem
from typing import Any

from ._features import FEATURES, RankerInput

# The most leaves that a tree may have: the bits of an unsigned int.
LEAVES = 32


class Ranker:
    def __init__(self, trees: Sequence[Any]) -> None:
        """A tree is a leaf's value, or [feature, threshold, tree if at most that, tree if over]."""
        self._leaves: list[dict[int, float]] = []
        cleared: list[dict[float, int]] = [{} for _ in FEATURES]
        for tree in trees:
            self._leaves.append({})
            self._read(tree, cleared)
        self._ones = sum(1 << LEAVES * i for i in range(len(trees)))
        everything = (1 << LEAVES * len(trees)) - 1
        self._thresholds = [sorted(tests) for tests in cleared]
        # For each feature: the leaves that remain, by how many of its thresholds are exceeded.
        self._masks = [
            list(accumulate((~tests[t] for t in sorted(tests)), and_, initial=everything))
            for tests in cleared
        ]

    def choose(self, choice: RankerInput) -> tuple[str | None, float]:
        common = self._remaining(choice.setting, 0)
        scores = {
            id: self._score(common & self._remaining(candidate, len(choice.setting)))
            for id, candidate in choice.candidates.items()
        }
        best = max(scores, key=scores.__getitem__)
        return best, 1 / sum(math.exp(score - scores[best]) for score in scores.values())

    def _remaining(self, values: Sequence[float], first: int) -> int:
        exceeded = map(bisect_left, self._thresholds[first:], values)
        masks: map[int] = map(getitem, self._masks[first:], exceeded)
        return reduce(and_, masks)

    def _score(self, remaining: int) -> float:
        # Every tree keeps a leaf, so the subtraction never borrows from the next tree.
        firsts = remaining & ~(remaining - self._ones)
        packed = firsts.to_bytes(len(self._leaves) * LEAVES // 8, sys.byteorder)
        bits = memoryview(packed).cast("I")[:: 1 if sys.byteorder == "little" else -1]
        return sum(map(dict.__getitem__, self._leaves, bits))

    def _read(self, node: Any, cleared: list[dict[float, int]]) -> int:
        """Enter a node of the last tree. Returns the bits of its leaves."""
        leaves = self._leaves[-1]
        if not isinstance(node, list):
            bit = 1 << len(leaves)
            leaves[bit] = node
            return bit << LEAVES * (len(self._leaves) - 1)
        feature, threshold, low, high = node
        left = self._read(low, cleared)
        cleared[feature][threshold] = cleared[feature].get(threshold, 0) | left
        return left | self._read(high, cleared)


@cache
def shipped() -> Ranker:
    weights = json.loads(files(__package__).joinpath("weights.json").read_bytes())
    return Ranker(weights["trees"])
