"""What was read before must never change what a history is read as."""

import copy

from hypothesis import given
from hypothesis import strategies as st

from foldline._base.history import chain
from foldline._wire import WIRES
from foldline._wire.request import read_items
from tests.chats import reply, user

CHAT = WIRES["chat"]
OPENING = [user("a"), reply("b"), user("c"), reply("d")]
ENDINGS = st.lists(st.sampled_from([user("x"), user("xy"), user(1), user(True), user(1.0), []]))


@given(st.lists(ENDINGS, max_size=6))
def test_histories_that_share_an_opening_are_each_read_as_they_are(endings):
    for ending in endings:
        items = copy.deepcopy([*OPENING, *ending])
        history = read_items(CHAT, items)
        assert history.messages == [CHAT.read(item) for item in items]
        assert all(m.raw is item for m, item in zip(history.messages, items, strict=True))
        assert history.points == chain(read_items(CHAT, [item]).keys[0] for item in items)


def test_a_message_changed_in_place_is_read_anew():
    items = [*OPENING, user("before"), reply()]
    read_items(CHAT, items)
    items[4]["content"] = "after"
    assert read_items(CHAT, items).messages[4].text == "after"


def test_a_long_history_read_again_points_at_the_new_requests_own_objects():
    messages = [{"role": "user", "content": f"{n} " + "word " * 200} for n in range(70)]
    first, again = (copy.deepcopy(messages) for _ in range(2))
    read = [read_items(WIRES["chat"], items).messages for items in (first, again)]
    assert [message.text for message in read[1]] == [each["content"] for each in messages]
    assert all(message.raw is raw for message, raw in zip(read[1], again, strict=True))
