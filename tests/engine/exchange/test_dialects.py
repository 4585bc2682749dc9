"""Servers with rules of their own accept folded views and hidden rounds."""

import json

import pytest

from foldline import Engine
from tests.fake import Provider, Say
from tests.promises.formats import FORMATS, picture
from tests.wire.talk import Talk, filler

BASH, FIRST = ("bash", {"command": "ls"}), ("recall", {"handle": "m1"})
only_chat = pytest.mark.parametrize("wire", ["chat"])


def send(bench):
    """The SDK's own joining of a stream knows none of these servers' fields."""
    return bench.raw_events() if bench.stream else bench.ask().body


@pytest.mark.parametrize(
    ("wire", "rule", "model"),
    [
        ("chat", "openrouter", "anthropic/claude-opus-5.5"),
        ("chat", "litellm", "an-alias"),
        ("chat", "kimi", "kimi-k2.6"),
        ("messages", "kimi", "kimi-for-coding"),
    ],
)
def test_thinking_stays_valid_across_folds(wire, rule, model):
    provider = Provider(lambda seen: Say("On.", [BASH], f"Step {seen.number}."), rules=[rule])
    talk = Talk(wire, options={"model": model})
    with Engine(4000, ":memory:", mode="fit") as engine:
        for step in range(30):
            if step % 8 == 0:
                talk.items += [{"role": "assistant", "content": "Done."}] * bool(step)
                talk.say(f"Task {step}.")
            view = engine.prepare(talk.body(), wire)
            talk.answer(talk.hear(provider.answer(view.request, wire)), filler(step, 20))
    folded = [seen for seen in provider.seen if not seen.extends]
    assert len(folded) >= 2
    if rule == "kimi":
        assert all(f"Step {seen.number - 1}." in seen.text for seen in folded)


@pytest.mark.parametrize(("wire", "stream"), [("messages", False)])
def test_kimi_under_another_name_is_known_by_one_refusal(bench):
    bench.provider.rules = ["kimi"]
    bench.script(Say(calls=[BASH], thinking="Look."), Say("Done.", thinking="Enough."))
    bench.talk.answer(bench.ask("Go."), "a.txt")
    bench.ask()
    for day in ("Monday.", "Tuesday."):
        bench.talk.options = {"system": day}
        assert bench.ask("And now?").text == "Done."
    assert len(bench.provider.rejected) == 1


@only_chat
@pytest.mark.filterwarnings("ignore:Pydantic serializer")
@pytest.mark.parametrize("rule", ["openrouter", "litellm", "mistral-api"])
def test_a_hidden_round_goes_back_whole(bench, rule):
    bench.provider.rules = [rule]
    bench.script(Say("Let me look.", [FIRST], "I should look."), Say("Found.", thinking="Enough."))
    bench.talk.say("Go.")
    shown = json.dumps(send(bench))

    first, second = bench.provider.seen
    said = bench.provider.render(first, Say("Let me look.", [FIRST], "I should look."))
    assert second.body["messages"][-2] == said["choices"][0]["message"]
    assert not bench.provider.rejected
    assert "recall" not in shown
    assert bench.stream or ("Let me look." in shown and "Found." in shown)


@only_chat
@pytest.mark.parametrize("stream", [False], ids=["whole"])
@pytest.mark.parametrize("rule", ["mistral", "mistral-api"])
@pytest.mark.parametrize(("model", "refusals"), [("devstral-2", 0), ("an-alias", 2)])
def test_a_recalled_image_does_not_follow_results_on_mistral(bench, rule, model, refusals):
    bench.provider.rules, bench.talk.options = [rule], {"model": model}
    bench.script(Say(calls=[FIRST]), Say("A square."))
    bench.talk.items.append(FORMATS["chat"].user("Look.", [picture(280)]))
    assert bench.ask().text == "A square."
    bench.ask("Thanks.")
    assert [part.kind for part in bench.provider.seen[-1].prompt.parts].count("image") == 2
    assert all(seen.extends for seen in bench.provider.seen)
    assert len(bench.provider.rejected) == refusals
