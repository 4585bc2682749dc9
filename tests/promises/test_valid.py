"""Valid: the provider accepts every view. A malformed history is still fitted and forwarded."""

import json
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foldline import Engine
from foldline._base import jsonutil
from foldline._wire import WIRES
from tests.fake import Provider, Say

from .client import logged, play
from .formats import FORMATS, picture
from .stories import EXAMPLES, for_every_story


def valid(wire, story):
    def check(call):
        # As it would arrive: some faults show only once the view is bytes.
        Provider().accept(json.loads(jsonutil.dumps(call.view.request)), wire)

    return check


@for_every_story
def test_the_provider_accepts_every_view(wire, story):
    play(story, wire, valid(wire, story))


@cache
def _items(wire):
    """Sound items, to be put in any order."""
    format, long = FORMATS[wire], "word " * 500
    provider = Provider(lambda seen: Say("On it.", [("run", {"command": "ls"})] * 2, "Hm."))
    reply, ids = format.reply(provider.answer(format.body("S", [format.user("Go.")]), wire))
    return [
        *reply,
        *format.results([(ids[0], long, [picture(280)]), (ids[1], long * 6, [])]),
        *(format.user(text) for text in ("Go.", "", long, long * 6)),
        format.user(long, [picture(280)]),
        *({"role": role, "content": long} for role in ("system", "assistant", "nobody")),
        {"role": "user", "content": [{"type": "unknown", "data": long * 6}]},
    ]


_JUNK = st.sampled_from([None, 7, True, "", "word " * 3000, [], {}, [None], [[]], {"type": []}])


@st.composite
def _damaged(draw, value):
    """The value, with junk in place of itself or of one thing somewhere inside it."""
    if not isinstance(value, dict | list) or not value or draw(st.integers(0, 4)) == 4:
        return draw(_JUNK)
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    copy = value.copy()
    copy[key] = draw(_damaged(value[key]))
    return copy


@pytest.mark.parametrize("wire", WIRES)
@settings(max_examples=EXAMPLES * 4)
@given(data=st.data())
def test_a_malformed_history_is_fitted_and_forwarded(wire, data):
    format, sound = FORMATS[wire], st.sampled_from(_items(wire))
    items = data.draw(st.lists(sound | sound.flatmap(_damaged), min_size=3, max_size=16))
    most = data.draw(st.sampled_from([None, 3]))
    with Engine(2000, ":memory:", max_messages=most) as engine, logged():
        for length in range(1, len(items) + 1):
            view = engine.prepare(format.body("S", [format.user("Hi."), *items[:length]]), wire)
            assert view.tokens <= 2000 - 125
            assert view.request[format.field]
        # Without the opening there may be no user message at all.
        replies = [item for item in items if WIRES[wire].read(item).role in ("assistant", "tool")]
        if replies:
            assert engine.prepare(format.body("S", replies), wire).tokens <= 2000 - 125
