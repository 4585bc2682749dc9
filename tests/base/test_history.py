"""Identity, rounds, turns and handles."""

import json

import pytest

from foldline import FoldlineError
from foldline._base.history import look_up, rounds, turns
from foldline._wire import WIRES
from foldline._wire.request import read_items, read_request
from tests.chats import body, reply, user, work

SYSTEM = {"role": "system", "content": "Be brief."}
HISTORY = [user("a"), user("b"), *work("x", "c", "d"), SYSTEM, reply("e"), reply("f"), user("g")]


def read(messages):
    return read_items(WIRES["chat"], messages)


def test_a_round_holds_a_whole_reply_and_a_turn_a_whole_request():
    history = read(HISTORY)
    assert [span.start for span in rounds(history.messages)] == [0, 1, 2, 6, 8]
    assert turns(history.messages) == [range(8), range(8, 9)]
    assert (history.anchor, read(HISTORY[:2]).anchor) == (7, -1)


def test_points_ignore_what_clients_vary_between_calls():
    varied = json.loads(json.dumps(HISTORY).replace('command\\": ', 'command\\":'))
    varied[0] = user([{"type": "text", "text": "a", "cache_control": {"type": "ephemeral"}}])
    assert varied[2] != HISTORY[2]
    request = read_request(WIRES["chat"], body([SYSTEM, *varied]), False)
    assert request.history.points == read(HISTORY).points


def test_a_change_renames_every_later_point_and_no_earlier_one():
    changed = read([HISTORY[0], user("B"), *HISTORY[2:]]).points
    assert set(changed) & set(read(HISTORY).points) == {changed[0]}


@pytest.mark.parametrize(
    ("handle", "text"),
    [("m4", "c"), (" M5 ", "d"), ("m4.1", "c"), ("m1-m2", "[m1 user]\na\n[m2 user]\nb")],
)
def test_a_handle_names_a_message_a_result_or_a_span(handle, text):
    assert look_up(read(HISTORY).messages, handle) == text


@pytest.mark.parametrize("handle", ["m0", "m10", "m4.2", "m4.0", "m3-m2", "m" + "9" * 5000, ""])
def test_any_other_handle_is_refused(handle):
    with pytest.raises(FoldlineError, match="from m1 to m9"):
        look_up(read(HISTORY).messages, handle)
