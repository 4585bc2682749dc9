"""A long chat with no tools, whose model sees only what is put in its view."""

import json
import random
from contextlib import closing

import pytest

from foldline import Engine
from foldline._base.history import Message
from foldline._base.markup import FOR_THIS_TURN
from foldline._base.settings import validate
from foldline._engine import Core, forgetting
from foldline._fold.search import Index, for_turn
from foldline._wire import WIRES
from foldline._wire.request import read_items
from tests.chats import body, reply, user

FILLER = ("weather", "film", "traffic", "music", "lunch", "garden", "weekend", "news", "office")
DOG = "Biscuit is a fine name for a dog."


def small_talk(turns, seed=0, **fields):
    rng, found = random.Random(seed), []
    for _ in range(turns):
        found.append(user(f"I like the {' and the '.join(rng.sample(FILLER, 4))}.") | fields)
        found.append(reply(f"Quite so, the {' '.join(rng.choices(FILLER, k=25))}."))
    return found


def passages(view):
    last = view.request["messages"][-1]["content"]
    found = [] if isinstance(last, str) else [part["text"] for part in last]
    return "".join(text for text in found if text.startswith(FOR_THIS_TURN))


def brief(view):
    parts = view.request["messages"][0]["content"]
    return "".join(part["text"] for part in parts if not part["text"].startswith(FOR_THIS_TURN))


@pytest.fixture
def engine():
    with Engine(window=4000, store=":memory:") as engine:
        yield engine


def long_answer(text):
    """A reply whose middle a brief has no room for."""
    return reply(f"{'so ' * 140}{text.lower()[:-1]} {'so ' * 100}")


EARLY = [user("Hello."), long_answer(DOG), *small_talk(100)]
ASKED = [*EARLY, user("What's my dog's name?")]


def test_passages_come_for_one_turn_and_only_that_turn_is_rewritten(engine):
    view = engine.prepare(body(ASKED))
    assert "biscuit" in passages(view)
    assert engine.prepare(body(ASKED)).request == view.request

    later = engine.prepare(body([*ASKED, reply(), user("Thanks!")]))
    kept = view.request["messages"][:-1]
    assert later.request["messages"] == [*kept, ASKED[-1], reply(), user("Thanks!")]
    assert not later.folded


def test_passages_come_and_leave_in_front_of_a_closing_instruction(engine):
    note = {"role": "system", "content": "Stay in character."}
    engine.prepare(body([*EARLY[:-1], note]))
    view = engine.prepare(body([*ASKED, note]))
    *kept, asked, last = view.request["messages"]
    assert "biscuit" in asked["content"][-1]["text"] and last == note
    assert engine.prepare(body([*ASKED, note])).request == view.request

    later = engine.prepare(body([*ASKED, reply(), user("Thanks!"), note]))
    assert later.request["messages"] == [*kept, ASKED[-1], reply(), user("Thanks!"), note]


def test_a_follow_up_takes_its_subject_from_the_turn_before(engine):
    engine.prepare(body(ASKED))
    assert "biscuit" in passages(engine.prepare(body([*ASKED, reply(), user("Why that one?")])))


def test_passages_stay_once_thinking_is_signed_over_them(engine):
    view = engine.prepare(body(ASKED, max_tokens=200), "messages")
    thought = [{"type": "thinking", "thinking": "Hm.", "signature": "s"}]
    messages = [*ASKED, reply([*thought, {"type": "text", "text": "Biscuit."}]), user("Thanks!")]
    later = engine.prepare(body(messages, max_tokens=200), "messages")
    assert passages(view) and later.request["messages"][:-2] == view.request["messages"]


@pytest.mark.parametrize("automatic", [True, False])
def test_a_cache_marker_goes_before_the_passages(engine, automatic):
    marker = {"cache_control": {"type": "ephemeral"}}
    asked = user([{"type": "text", "text": ASKED[-1]["content"]} | ({} if automatic else marker)])
    request = body([*EARLY, asked], max_tokens=200, **marker if automatic else {})
    own, added = engine.prepare(request, "messages").request["messages"][-1]["content"]
    assert "cache_control" in own and "cache_control" not in added


def test_what_was_edited_away_or_forgotten_does_not_come_back(engine):
    view = engine.prepare(body(ASKED))
    edited = body([ASKED[0], reply("Hi."), *ASKED[2:]])
    assert "biscuit" not in json.dumps(engine.prepare(edited).request)
    engine.forget(view.conversation)
    assert "biscuit" not in json.dumps(engine.prepare(body(ASKED[2:])).request)


def test_a_later_statement_comes_with_an_earlier_one_and_each_has_its_date():
    texts = ["I drink 3 cups of coffee a day.", *["Tea is a drink.", "Quite."] * 150]
    texts.insert(200, "Big news, after all these years of jitters and bad nights I quit coffee.")
    index = Index([Message(None, "user", text) for text in texts])
    times = [86_400.0 * i for i in range(len(texts))]
    asked = "How many cups of coffee do I drink a day?"
    found = for_turn(index, asked, 80, before="", shown="", times=times, nearness={})
    assert found.index("1970-01-01") < found.index("3 cups") < found.index("1970-07-20")
    assert found.index("1970-07-20") < found.index("I quit coffee")


def test_the_brief_keeps_facts_rules_and_promises_ahead_of_small_talk(engine):
    said = [
        "My sister Odile lives in Ghent.",
        "The wedding is on the fourteenth of June.",
        "婚礼定在六月十四号。",
        "房租三千五。",
        "Antworte ab jetzt immer auf Deutsch.",
        "これからは必ず敬語で答えてください。",
        "I drink three cups of coffee daily.",
        "Coffee is over for me.",
    ]
    promise = "I'll remind you about the dentist on Friday."
    messages = [user("Hello."), reply(f"Lovely weather. {promise} Enjoy the film.")]
    for n, text in enumerate(said):
        messages += [user(text), reply(), *small_talk(20, n)]
    told = brief(engine.prepare(body([*messages, user("Ok.")])))
    assert [text for text in [*said, promise] if text not in told] == []


def test_a_speakers_name_is_recalled_and_searched_and_does_not_sign_the_brief(engine):
    messages = [user("Peanuts make me ill.") | {"name": "Marisol"}, reply()]
    messages += [*small_talk(100, name="Kofi"), user("Ok.") | {"name": "Kofi"}]
    view = engine.prepare(body(messages))
    assert "name" not in view.request["messages"][0]
    assert "named Marisol" in brief(view) and '[from "Kofi"]I like' in brief(view)
    assert engine.recall(view.point, handle="m1") == '[from "Marisol"]\nPeanuts make me ill.'
    assert "Peanuts" in engine.recall(view.point, query="Marisol", max_tokens=60)


def test_a_long_history_read_from_the_cache_shows_a_change_made_in_place():
    messages = small_talk(50)
    before = read_items(WIRES["chat"], messages)
    messages[40]["content"] = "Changed."
    after = read_items(WIRES["chat"], messages)
    assert after.points[:40] == before.points[:40]
    assert not set(after.points[40:]) & set(before.points)
    assert after.keys[41:] == before.keys[41:]


def test_a_long_historys_times_are_right_from_the_cache_and_after_it_is_erased():
    now, messages = [1.0], [*small_talk(70), user("Ok.")]
    history = read_items(WIRES["chat"], messages)
    with closing(Core(validate({"store": ":memory:"}), lambda: now[0])) as core:
        for now[0], count in ((1.0, 101), (2.0, 139)):
            sent = core.prepare(core.read(WIRES["chat"], body(messages[:count]), False))
        expected = [1] * 101 + [2] * 38 + [3] * 2
        assert core.store.times(history, 3) == core.store.times(history, 3) == expected
        forgetting.forget(core.store, None, sent.conversation)  # As another process would.
        now[0] = 4.0
        core.prepare(core.read(WIRES["chat"], body(messages), False))
        assert core.store.times(history, 5) == [4] * 141
