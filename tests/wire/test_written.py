"""A view is written as it is, whatever its conversation was sent before."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from foldline._base import jsonutil
from foldline._wire import WIRES, resent, written
from foldline._wire.request import read_request
from tests.chats import reply, user

CHAT = WIRES["chat"]
OPENING = [user("a"), reply("b"), user("c"), reply("d")]
PARSED = read_request(CHAT, resent.loads(CHAT, json.dumps({"messages": OPENING}).encode()), False)
# Each is equal to its neighbour, or nearly.
ALIKE = [1, 1.0, True, 0.0, -0.0, float("inf"), "é", "é\n", [], {}, [1], [True], [1, 1]]
ALIKE += [{"a": "x", "b": "x"}, {"b": "x", "a": "x"}, {"a": "x"}, {"a": ["x"]}, {"a": "\ud800"}]


@given(st.lists(st.lists(st.sampled_from(ALIKE), max_size=3), max_size=6))
def test_each_view_is_written_as_it_is(views):
    for items in views:
        view = {"model": "é", "messages": [*OPENING, *json.loads(json.dumps(items))], "n": 1}
        assert written.dumps(PARSED, view, "one") == jsonutil.body(view)


@pytest.mark.parametrize("first", ALIKE, ids=ascii)
def test_a_value_is_not_taken_for_one_like_it(first):
    for second in ALIKE:
        written.dumps(PARSED, {"messages": [first]}, "two")
        view = {"messages": [second]}
        assert written.dumps(PARSED, view, "two") == jsonutil.body(view)


def test_a_caller_may_change_its_own_items_between_calls():
    body = {"messages": [*OPENING, last := user("before")]}
    written.dumps(read_request(CHAT, body, False), body, "three")
    last["content"] = "after"
    assert json.loads(written.dumps(read_request(CHAT, body, False), body, "three")) == body
