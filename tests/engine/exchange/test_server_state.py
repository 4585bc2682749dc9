"""Responses requests that lean on the server: its history, and its compaction."""

import json
import logging

import pytest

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
def test_history_that_the_server_holds_is_relayed_with_one_log_line(bench, stream, options, caplog):
    bench.talk.options = options
    bench.ask()
    bench.ask()
    assert bench.provider.seen[0].body == bench.talk.body() | ({"stream": True} if stream else {})
    (line,) = [text for _, level, text in caplog.record_tuples if level >= logging.WARNING]
    assert "is relayed and cannot be folded" in line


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
