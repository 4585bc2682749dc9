import json
import math
from importlib.resources import files

import pytest

from foldline.scene._features import FEATURES, CandidateFeatures, MessageFeatures, RankerInput
from foldline.scene._ranker import Ranker

WEIGHTS = json.loads(files("foldline.scene").joinpath("weights.json").read_bytes())


def test_the_weights_are_for_these_features_and_carry_their_credit():
    assert WEIGHTS["features"] == list(FEATURES)
    assert "Kummerfeld" in WEIGHTS["credit"]


def test_leaves_add_up_and_a_value_on_the_threshold_goes_low():
    def features(kind, first):
        return kind(first, *[0] * (len(kind._fields) - 1))

    own = len(MessageFeatures._fields)
    ranker = Ranker([[own, 1, 0, math.log(2)], [0, 5, 9, [own, 1, 0, math.log(2)]]])
    candidates = {None: features(CandidateFeatures, 1), "a": features(CandidateFeatures, 2)}
    for first, odds in ((5, 2), (6, 4)):
        choice = RankerInput(features(MessageFeatures, first), candidates, {}, [])
        assert ranker.choose(choice) == ("a", pytest.approx(odds / (odds + 1)))
