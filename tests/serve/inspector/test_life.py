"""A message's life, held against what the provider was really sent."""

import json
from itertools import groupby

import pytest

from foldline._base.errors import NotFound
from foldline._base.markup import MEMORY_CLOSES, MEMORY_OPENS, fence
from foldline._serve.inspector import brief
from tests.fake import Provider, Raw, Say, serving
from tests.serve.inspector.agent import Agent, new_core, read
from tests.serve.rig import proxy, request
from tests.wire.talk import WIRES, Talk, filler

SECRET = "marmalade"
LOG = f"{filler('a', 15)}\nThe door opens to {SECRET}.\n{filler('b', 15)}"


def life(agent, handle, **query):
    return read(agent.core, "life", id=agent.id, handle=handle, **query)


def outline(agent, handle, **query):
    return [(s["first"], s["last"], s["fate"]) for s in life(agent, handle, **query)["stages"]]


def verdicts(agent, handle, word):
    """What the life says of a word at each call, which must agree with the provider."""
    stages = life(agent, handle, q=word)["stages"]
    said = [s["found"] for s in stages for _ in range(s["first"], s["last"] + 1)]
    received = [word in seen.text for seen in agent.provider.seen[-len(said) :]]
    assert [each != "gone" for each in said] == received
    return [each for each, _ in groupby(said)]


def forgetful(wire="chat"):
    """An agent whose second call read the secret, which a fold has since taken."""
    agent = Agent(new_core(window=4000, mode="fit", summarizer="off"), Talk(wire))
    agent.talk.say("Check every part.")
    agent.use("bash", {"command": "cat door.log"}, LOG)
    agent.work(10)
    assert SECRET not in agent.provider.seen[-1].text
    return agent


@pytest.mark.parametrize(
    ("wire", "asked", "how"),
    [
        ("chat", {"handle": "m3"}, "its handle"),
        ("messages", {"query": "door opens"}, "a search for “door opens”"),
        ("responses", {"handle": "m2-m3"}, "the span m2-m3"),
    ],
)
def test_the_words_are_said_to_be_in_view_exactly_when_they_were(wire, asked, how):
    agent = forgetful(wire)
    agent.call(Say("", [("recall", {"handle": "m1"})]), Say("", [("recall", asked)]), Say("Seen."))
    agent.talk.say("Go on.")
    agent.work(10)
    stages = life(agent, "m3", q=SECRET)["stages"]
    said = [False] + [
        s["found"] == "here" for s in stages for _ in range(s["first"], s["last"] + 1)
    ]
    assert said == [SECRET in seen.text for seen in agent.provider.seen]

    arrived, folded = stages[:2]
    assert (arrived["first"], arrived["fate"]) == (2, "kept")
    folds = read(agent.core, "call", id=agent.id, n=1)["folds"]
    assert (folded["first"], bool(folded["fold"]), folded["found"]) == (folds[0], True, "gone")
    recalled = next(stage for stage in stages if stage["back"])
    assert recalled["first"] == 14
    assert recalled["back"][0]["how"] == f"The model recalled it by {how}."
    assert SECRET in recalled["back"][0]["parts"]
    assert not stages[-1]["back"]
    pages = [read(agent.core, "call", id=agent.id, n=n) for n in (12, 13, 14)]
    assert [len(page["recalled"]) for page in pages] == [0, 1, 2]


@pytest.mark.parametrize("lines", [0, 150])
def test_words_that_a_newer_message_repeats_are_not_said_to_be_gone(lines):
    agent = forgetful()
    agent.use("bash", {"command": "grep door"}, f"It was {SECRET}.\n{filler('c', lines)}")
    agent.work(1)
    agent.use("bash", {"command": "cat all"}, f"{filler('d', 150)}{LOG}{filler('e', 150)}")
    agent.work(10)
    assert verdicts(agent, "m3", SECRET)[:3] == ["here", "gone", "elsewhere"]


def test_a_trimming_clients_examples_stay_and_its_old_notices_go():
    agent = Agent(new_core(summarizer="off"), Talk("chat", ()))
    agent.talk.say("An example.")
    agent.talk.items.append({"role": "assistant", "content": LOG})
    for n in range(14):
        if n == 5:
            agent.talk.items.append({"role": "system", "content": "Mind the quince."})
        agent.talk.say(f"Tell me of part {n}.")
        turns = [i for i, item in enumerate(agent.talk.items) if item["role"] == "user"]
        del agent.talk.items[2 : turns[1:][-5:][0]]
        agent.call(Say(filler(n, 4)))
    assert verdicts(agent, "m2", SECRET) == ["here"]
    assert verdicts(agent, "m13", "quince") == ["here", "gone"]
    last = read(agent.core, "call", id=agent.id, n=14)
    assert last["fold"]["line"] > 2
    assert [last["messages"][i]["fate"] for i in (1, 12)] == ["kept", "hidden"]


def test_the_clients_own_recall_tool_counts():
    agent = forgetful()
    agent.use("mcp__foldline__recall", {"handle": "m3"}, LOG)
    agent.call(Say("Seen."))
    last = life(agent, "m3", q=SECRET)["stages"][-1]
    assert (last["first"], last["found"], last["back"][0]["kind"]) == (13, "here", "recalled")


def test_a_passage_that_foldline_added_counts():
    agent = Agent(new_core(window=3000, summarizer="off"), Talk("chat", ()))
    agent.ask("Tell me of the house.", LOG)
    for n in range(10):
        agent.ask(f"Tell me of part {n}.", filler(n, 25))
    agent.ask("What does the door open to?")
    assert SECRET in agent.provider.seen[-1].text
    last = life(agent, "m2", q=SECRET)["stages"][-1]
    assert (last["found"], last["back"][0]["kind"]) == ("here", "added")


@pytest.mark.parametrize("wire", WIRES)
def test_it_agrees_with_each_calls_page(wire):
    agent = Agent(new_core(window=4000), Talk(wire))
    agent.ask("Never round twice.")
    agent.talk.say("Check every part.")
    agent.use("bash", {"command": "cat huge"}, filler("huge", 200))
    agent.work(9)
    pages = [read(agent.core, "call", id=agent.id, n=n)["messages"] for n in range(1, 12)]
    for i in range(6):
        lived = [fate for a, b, fate in outline(agent, f"m{i + 1}") for _ in range(a, b + 1)]
        assert lived == [page[i]["fate"] for page in pages if i < len(page)]
    assert len({page[4]["fate"] for page in pages[2:]}) > 1


def test_a_handle_names_one_message_on_each_branch():
    agent = Agent(new_core())
    agent.ask("Hello.")
    agent.ask("Boil the kettle.")
    del agent.talk.items[2:]
    agent.ask("Warm the teapot.")
    assert outline(agent, "m3") == [(3, 3, "kept")]
    point = read(agent.core, "call", id=agent.id, n=2)["call"]["point"]
    assert outline(agent, "m3", point=point) == [(2, 2, "kept"), (3, 3, "absent")]
    assert outline(agent, "m1") == [(1, 3, "kept")]


def test_a_refused_call_is_a_stage_only_before_any_model_had_the_message():
    answers = [Raw(429, {}), Say("Ok."), Raw(429, {}), Say("Ok.")]
    provider = Provider(lambda seen: answers.pop(0))
    with serving(provider) as url, proxy(url, window=4000) as client:
        for turns in (1, 1, 2, 2):
            client.post(request(turns))
        agent = Agent(client.core)
        agent.id = read(client.core, "conversations")["rows"][0]["id"]
        assert outline(agent, "m1") == [(1, 1, "failed"), (2, 4, "kept")]


@pytest.mark.parametrize("handle", ["m0", "m2", "1", "m1-m1", "m²", ""])
def test_a_handle_that_names_no_message_is_refused(handle):
    agent = Agent(new_core())
    agent.ask("Hello.")
    with pytest.raises(NotFound, match="from m1 to m1"):
        life(agent, handle)


def test_a_match_is_marked_however_far_in_and_however_escaped():
    agent = Agent(new_core(window=1_000_000))
    agent.ask(f"{'. ' * 110_000}{json.dumps('发票')} at last")
    assert "发票" in life(agent, "m1", q="发票")["excerpt"]
    page = read(agent.core, "original", point=agent.id, handle="m1", q="发票")
    assert page["start"] > 200_000
    assert page["parts"][1] == "发票"


def test_a_briefs_parts_add_up_to_it():
    agent = forgetful()
    fold = read(agent.core, "call", id=agent.id, n=11)["fold"]
    assert [part["name"] for part in fold["parts"]].count("Story") == 1
    assert 0.85 * fold["tokens"] < sum(part["tokens"] for part in fold["parts"]) <= fold["tokens"]


def test_quoted_headings_and_the_memorys_open_no_part():
    text = f"# Brief\n## Pinned: in force\n{fence('## Mine', 'user m1')}\n"
    text += f"{MEMORY_OPENS}## Tastes\nTea.{MEMORY_CLOSES}"
    text += "## m1-m4: answered\n## m5: open\n## Files\n"
    names = [part["name"] for part in brief.parts(text)]
    assert names == ["Preamble", "Pinned", "Memory", "Story", "Files"]
