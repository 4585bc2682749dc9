import pytest

from foldline import Engine
from tests import chats
from tests.chats import reply, user, words
from tests.fake import Provider

DETAIL = "The greenhouse thermostat wiring uses the violet terminal."
EARLY = [
    user("Tell me about the house."),
    reply(
        f"{words(150)}\n\n{words(20)}{DETAIL} so {words(20)}"
        f"温室的恒温器接在紫色端子上。\n\n{words(150)}"
    ),
]


def body(messages):
    """With a tool. A chat without any has tests of its own."""
    tool = {"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}
    return chats.body(messages, tools=[tool])


@pytest.fixture
def folded():
    """An engine whose view of these messages no longer holds the detail."""
    engine, messages = Engine(window=8000, store=":memory:"), list(EARLY)
    for n in range(8):
        fixes = (f"Fixed `x{n}y{k}` in {n}a{k}b9f2." for k in range(60))
        messages += [user(f"New topic: chatter {n}."), reply(" ".join(fixes))]
    messages += [user("Any more chatter?")]
    view = engine.prepare(body(messages))
    assert view.folded
    assert DETAIL not in Provider().accept(view.request).text
    return engine, [*messages, reply()]


@pytest.mark.parametrize(
    "asked", ["How was the greenhouse thermostat wired?", "温室的恒温器怎么接？"]
)
def test_a_return_to_a_folded_topic_brings_its_original_once_and_the_prefix_holds(folded, asked):
    engine, messages = folded
    provider = Provider()
    provider.accept(engine.prepare(body(messages[:-1])).request)

    messages += [user(asked)]
    view = engine.prepare(body(messages))
    own, recalled = (part["text"] for part in view.request["messages"][-1]["content"])
    assert own == asked
    assert DETAIL in recalled
    assert "```m2 assistant" in recalled
    assert provider.accept(view.request).extends
    assert engine.prepare(body(messages)).request == view.request

    later = provider.accept(engine.prepare(body([*messages, reply(), user(asked)])).request)
    assert later.extends
    assert later.text.count(DETAIL) == 1


def test_any_other_request_is_sent_as_it_came(folded):
    engine, messages = folded
    view = engine.prepare(body([*messages, user("Write a poem about volcanoes.")]))
    assert view.request["messages"][-1] == user("Write a poem about volcanoes.")
