"""What the pages are given."""

import re

import pytest

from foldline._base.errors import FoldlineError, NotFound
from foldline._store import erase
from tests.fake import Say
from tests.serve.inspector.agent import Agent, new_core, read
from tests.wire.talk import WIRES, Talk, filler

ERRAND = "List every caller of round_amount, with its file and line."


def started(core, words, **fields):
    agent = Agent(core, **fields)
    agent.ask(words)
    return agent


def last_call(agent):
    count = len(read(agent.core, "conversation", id=agent.id)["calls"])
    return read(agent.core, "call", id=agent.id, n=count)


def pieces(page):
    return [piece for part in page["fold"]["parts"] for piece in part["pieces"]]


def outline(core):
    rows = read(core, "conversations")["rows"]
    return [(row["depth"], row["relation"], row["title"]) for row in rows]


@pytest.mark.parametrize("background", [False, True])
def test_forks_and_subagents_sit_under_their_parent_and_bring_it_up(background):
    core = new_core()
    parent = started(core, "<system-reminder>Be brief.</system-reminder>\nFix the tax.")
    parent.talk.say("Go on.")
    launch = parent.call(Say("", [("bash", {"prompt": ERRAND})]))
    if not background:
        started(core, f"Task: {ERRAND}")
    parent.talk.answer(launch, "Started.")
    parent.call(Say("Done."))
    if background:
        started(core, f"Task: {ERRAND}")
    started(core, "Something else.")
    parent.fork(2).ask("Try another way.")
    assert outline(core) == [
        (0, None, "Fix the tax."),
        (1, "fork", "Try another way."),
        (1, "subagent", f"Task: {ERRAND}"),
        (0, None, "Something else."),
    ]
    below = read(core, "conversation", id=parent.id)["below"]
    assert [each["relation"] for each in below] == ["subagent", "fork"]


@pytest.mark.parametrize(
    ("header", "agent"),
    [("claude-cli/2.1.3 (external, cli)", "claude-cli"), ("OpenAI/Python 2.1", "OpenAI/Python")],
)
def test_an_agent_is_named_without_its_version(header, agent):
    core = started(new_core(), "Hello.", name=header).core
    assert read(core, "conversations")["rows"][0]["agent"] == agent


@pytest.mark.parametrize("wire", WIRES)
def test_a_call_shows_what_the_model_was_really_sent(wire):
    agent = Agent(new_core(mode="fit", summarizer="off"), Talk(wire))
    agent.ask("Never round twice.")
    agent.talk.say("Check every part.")
    agent.work(22)
    agent.use("bash", {"command": "cat huge"}, filler("huge", 400))
    agent.call(Say("Done."))
    page, sent = last_call(agent), agent.provider.seen[-1].text
    messages = page["messages"]

    assert len(messages) == len(agent.talk.items) - 1
    lines = [line for piece in pieces(page) for line in piece["text"].splitlines()]
    assert "Never round twice." in lines
    assert all(line in sent for line in lines)
    assert page["fold"]["call"] == page["folds"][-1]
    assert [messages[i]["fate"] for i in (0, 2, -1)] == ["quoted", "kept", "cut"]
    assert messages[-1]["sent"] in sent
    assert "quarter of the window" in messages[-1]["why"]
    results = {f"m{i + 1}": m for i, m in enumerate(messages) if m["role"] == "tool"}
    assert {"digested", "kept"} <= {m["fate"] for m in results.values()}
    for handle, message in results.items():
        whole = read(agent.core, "original", point=page["call"]["point"], handle=handle)["parts"][0]
        assert whole.startswith("entry")
        if message["fate"] != "quoted":
            assert (whole in sent) == (message["fate"] == "kept")
    # An earlier call keeps the view that it had.
    assert {m["fate"] for m in read(agent.core, "call", id=agent.id, n=3)["messages"]} == {"kept"}


def test_a_folded_request_is_called_quoted_only_if_the_brief_has_it():
    agent = started(new_core(window=2000), "Never round twice.")
    for n in range(48):
        agent.ask(f"New topic: part {n}. {filler(n, 2)}", filler(n, 12))
    page = last_call(agent)
    labels = " ".join(piece["label"] or "" for piece in pieces(page))
    quoted = {i + 1 for i, message in enumerate(page["messages"]) if message["fate"] == "quoted"}
    assert 1 in quoted
    assert quoted == {int(n) for n in re.findall(r"user m(\d+)", labels)}
    assert any(m["fate"] == "hidden" and m["role"] == "user" for m in page["messages"])


def test_a_prompt_that_was_edited_and_sent_again_keeps_both_its_wordings():
    agent = started(new_core(), "Hello.")
    agent.ask("Boil the kettle.")
    del agent.talk.items[2:]
    agent.ask("Warm the teapot.")
    calls = read(agent.core, "conversation", id=agent.id)["calls"]
    assert [call["news"] for call in calls] == ["Hello.", "Boil the kettle.", "Warm the teapot."]
    (hit,) = read(agent.core, "search", q="teapot")["results"][0]["hits"]
    assert (hit["handle"], hit["call"]) == ("m3", 3)


def test_a_recall_round_shows_what_was_recalled():
    agent = started(new_core(), "The key is under the kettle.")
    agent.talk.say("Where is it?")
    agent.call(Say("", [("recall", {"handle": "m1"})]), Say("Under the kettle."))
    assert "under the kettle" in last_call(agent)["recalled"][0]


def test_blocks_are_placed_at_their_first_call():
    agent = started(new_core(), "Fix the tax on invoices.")
    agent.ask("And round it once.")
    agent.ask("New topic: plan my holiday.")
    blocks = read(agent.core, "conversation", id=agent.id)["blocks"]
    assert [(b["handles"], b["call"]) for b in blocks] == [("m1-m4", 1), ("m5-m5", 3)]


@pytest.mark.parametrize("wire", WIRES)
def test_a_changed_system_prompt_or_tool_is_shown(wire):
    agent = started(
        new_core(single_user=True), "Hello.", talk=Talk(wire), system="You help. It is 14:01 now."
    )
    agent.system = "You help. It is 14:02 now."
    agent.ask("Again.")
    broke = last_call(agent)["call"]["broke"]
    assert (broke["cause"], broke["same"]) == ("system", "You help. It is 14:0")
    assert (broke["at"], broke["was"], broke["now"]) == (20, "1 now.", "2 now.")
    agent.talk.tools += ("grep",)
    agent.ask("Once more.")
    assert last_call(agent)["call"]["broke"] == {"cause": "tools", "names": ["grep"]}


def test_an_edited_message_is_shown_and_a_rewind_is_no_break():
    agent = started(new_core(), "Check every part.")
    agent.talk.say("Go on.")
    agent.work(6, lines=2)
    agent.talk.items[4]["content"] = "entry 3 [changed]"
    agent.work(1)
    broke = last_call(agent)["call"]["broke"]
    assert (broke["cause"], broke["index"], broke["same"]) == ("message", 4, "entry 3 ")
    assert (broke["was"][:5], broke["now"]) == ("row 0", "[changed]")

    (rewound := agent.fork(2)).ask("No, do it another way.")
    assert last_call(rewound)["call"]["broke"]["cause"] == "branch"
    assert read(agent.core, "conversations")["totals"]["cache_breaks"] == 1


def test_a_new_conversation_that_opens_alike_is_no_break():
    old = started(new_core(), "Hello.", system="It is Monday.")
    old.ask("Go on.")
    started(old.core, "Hello.", system="It is Tuesday.")
    assert last_call(old)["call"]["plain_cached"] == 0
    assert read(old.core, "conversations")["totals"]["cache_breaks"] == 0


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("KETTLE key", ["m1"]),
        ('"key is"', ["m1"]),
        ("“key is”", ["m1"]),
        ('"is key"', []),
        ("发票", ["m3"]),
        ("ПРИВЕТ", ["m3"]),
        ("100%", ["m3"]),
        ("1_0", []),
        (r"C:\temp", ["m3"]),
        ("content", []),
    ],
)
def test_search_finds_the_words_as_typed(query, found):
    agent = started(new_core(), "The key is under the kettle.")
    agent.ask(r"Привет! 把发票放进 C:\temp, 100% of them.")
    results = read(agent.core, "search", q=query)["results"]
    assert [hit["handle"] for result in results for hit in result["hits"]] == found


def test_search_goes_on_from_where_it_stopped():
    core = new_core()
    ids = [started(core, f"Kettle number {n}.").id for n in range(23)]
    first = read(core, "search", q="kettle")
    rest = read(core, "search", q="kettle", **{"from": first["next"]})
    assert [each["id"] for each in first["results"] + rest["results"]] == ids[::-1]
    assert rest["next"] is None
    assert rest["results"][-1]["hits"][0]["parts"] == ["", "Kettle", " number 0."]


def test_what_is_forgotten_is_gone_from_every_page():
    agent = started(new_core(), "The key is under the kettle.")
    core, point = agent.core, last_call(agent)["call"]["point"]
    pulse = read(core, "pulse")
    erase.forget(core.store, agent.id)
    assert read(core, "pulse") != pulse
    assert read(core, "conversations")["totals"]["calls"] == 0
    assert read(core, "search", q="kettle")["results"] == []
    for route in ("conversation", "call", "original", "life"):
        with pytest.raises(NotFound):
            read(core, route, id=agent.id, n=1, point=point, handle="m1")


@pytest.mark.parametrize("n", ["0", "2", "-1", "x", "9" * 40, "²"])
def test_a_call_that_is_not_there_is_refused(n):
    agent = started(new_core(), "Hello.")
    with pytest.raises(FoldlineError):
        read(agent.core, "call", id=agent.id, n=n)


def test_messages_that_notes_stand_for_are_called_summarised():
    agent = Agent(new_core())
    agent.talk.say("Check every part.")
    agent.work(22)
    assert last_call(agent)["messages"][2]["fate"] == "summarised"
