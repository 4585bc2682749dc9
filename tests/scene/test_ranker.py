import json
import math
import random
from importlib.resources import files

import pytest

from foldline.scene._features import FEATURES, CandidateFeatures, MessageFeatures, RankerInput
from foldline.scene._ranker import shipped

WEIGHTS = json.loads(files("foldline.scene").joinpath("weights.json").read_bytes())


def test_the_weights_are_for_these_features_and_carry_their_credit():
    assert WEIGHTS["features"] == list(FEATURES)
    assert "Kummerfeld" in WEIGHTS["credit"]


def walk(tree, row):
    while isinstance(tree, list):
        feature, threshold, low, high = tree
        tree = low if row[feature] <= threshold else high
    return tree


def test_all_trees_at_once_give_what_walking_each_gives():
    chance = random.Random(0)

    def some(kind):
        return kind(*chance.choices([-1, 0, 0.3, 0.9, 1, 1.5, 4, 20, 300], k=len(kind._fields)))

    for _ in range(30):
        choice = RankerInput(
            some(MessageFeatures), {id: some(CandidateFeatures) for id in (None, "a", "b")}, {}, []
        )
        odds = {
            id: math.exp(sum(walk(tree, choice.setting + candidate) for tree in WEIGHTS["trees"]))
            for id, candidate in choice.candidates.items()
        }
        best = max(odds, key=odds.get)
        assert shipped().choose(choice) == (best, pytest.approx(odds[best] / sum(odds.values())))
