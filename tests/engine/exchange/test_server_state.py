"""Responses requests that lean on the server: its history, and its compaction."""

import json

import pytest

from foldline._store import erase
from tests.engine.exchange.conftest import both_ways
from tests.fake import Say

pytestmark = pytest.mark.parametrize("wire", ["responses"])
RECALL = ("recall", {"handle": "m1"})
OUTPUT = {"type": "function_call_output", "call_id": "call_1", "output": "a.txt"}
TRIGGER = {"type": "compaction_trigger"}


@pytest.mark.parametrize(
    "options",
    [
        {"previous_response_id": "resp_1", "input": [OUTPUT]},
        {"conversation": "conv_1", "input": [OUTPUT]},
        {"input": [{"type": "item_reference", "id": "fc_1"}, OUTPUT]},
        {"input": [{"id": "fc_1"}, OUTPUT]},
        {"background": True, "input": "Go."},
    ],
)
def test_history_that_the_server_holds_is_relayed(bench, stream, options):
    bench.talk.options = options
    bench.ask()
    assert bench.provider.seen[0].body == bench.talk.body() | ({"stream": True} if stream else {})


def go_on(bench, reply, items: list):
    bench.talk.options = {"previous_response_id": reply.body["id"], "input": items}
    return bench.ask()


@both_ways
def test_a_reply_with_hidden_rounds_is_continued_from_its_last_round(bench):
    bench.script(Say(calls=[RECALL]), Say("Found."), Say("Yes."))
    items, first = [{"role": "user", "content": "More."}], bench.ask("Go.")
    second = go_on(bench, first, items)
    go_on(bench, second, items)
    # A stream gives its id before the last round is known.
    assert (first.body["id"], second.text) == (f"resp_fake{0 if bench.stream else 1}", "Yes.")
    sent = [(s.body["previous_response_id"], s.body["input"]) for s in bench.provider.seen[2:]]
    assert sent == [("resp_fake1", items), ("resp_fake2", items)]


@both_ways
def test_a_continuation_answers_the_recall_that_was_left_open(bench):
    bench.script(Say(calls=[RECALL, ("bash", {})]), Say("Done."))
    assert go_on(bench, bench.ask("Go."), [OUTPUT]).text == "Done."
    assert [item["output"] for item in bench.provider.seen[1].body["input"]] == ["Go.", "a.txt"]


def test_another_process_continues_it_alike(bench):
    bench.script(Say(calls=[RECALL]), Say(calls=[RECALL, ("bash", {})]), Say("Done."))
    reply = bench.ask("Go.")
    bench.start()
    go_on(bench, reply, [OUTPUT])
    sent = bench.provider.seen[2].body
    assert sent["previous_response_id"] == "resp_fake1"
    assert [item["output"] for item in sent["input"]] == ["Go.", "a.txt"]


@pytest.mark.parametrize("how", ["forget", "gc"])
def test_what_was_recalled_for_it_goes_with_its_conversation(bench, how):
    bench.script(Say(calls=[RECALL, ("bash", {})]), Say("Done."))
    reply, store = bench.ask("Go."), bench.core.store
    if how == "forget":
        erase.forget(store, store.conversations()[0].id)
    else:
        erase.expire(store, bench.core.clock() + 1)
    go_on(bench, reply, [OUTPUT])
    assert bench.provider.seen[1].body["input"] == [OUTPUT]


def test_such_a_reply_can_be_compacted(bench):
    bench.script(Say(calls=[RECALL]), Say("Found."))
    go_on(bench, bench.ask("Go."), [TRIGGER])
    sent = bench.provider.seen[2].body
    assert (sent["previous_response_id"], sent["input"]) == ("resp_fake1", [TRIGGER])


@pytest.mark.parametrize("turns", [3, 30])
def test_a_compaction_gets_the_originals_if_they_fit_and_else_the_view(bench, turns):
    bench.talk.chat(turns)
    bench.ask("Go.")
    bench.talk.items.append(TRIGGER)
    asked = bench.talk.body()
    assert [item["type"] for item in bench.ask().items] == ["compaction"]
    sent = bench.provider.seen[-1].body
    assert sent["input"][-1] == TRIGGER
    assert sent["tools"] == asked["tools"]
    assert (sent["input"] == asked["input"]) == (turns == 3)


@pytest.mark.parametrize("stream", [False], ids=["whole"])
@pytest.mark.parametrize("turns", [3, 30])
def test_so_does_the_compaction_path(bench, turns):
    bench.talk.chat(turns)
    api = bench.sdk.responses.with_raw_response
    echo = json.loads(api.compact(model="fake", input=bench.talk.items).text)
    assert echo["path"] == "/v1/responses/compact"
    assert (echo["body"] == {"model": "fake", "input": bench.talk.items}) == (turns == 3)


@pytest.mark.parametrize("namespaced", [False, True])
def test_a_client_whose_tools_are_an_item_gets_recall_there(bench, namespaced):
    tools = [{"type": "custom", "name": "exec"}]
    if namespaced:
        tools = [{"type": "namespace", "name": "functions", "description": "", "tools": tools}]
    bench.talk.tools, bench.talk.options = (), {"store": False}
    bench.talk.items.append({"type": "additional_tools", "role": "developer", "tools": tools})
    bench.talk.chat(20)
    bench.script(Say(calls=[RECALL], thinking="Hm."), Say(calls=[("exec", "ls()")]), Say("Done."))
    ((id, name),) = bench.ask("Go.").calls
    bench.talk.items.append({"type": "custom_tool_call_output", "call_id": id, "output": "a"})
    bench.ask()
    assert name == "exec"
    for seen in bench.provider.seen:
        assert (seen.tools, seen.extends, "tools" in seen.body) == (["exec", "recall"], True, False)
