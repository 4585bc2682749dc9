"""Each provider's rules hold after a fold. The fake provider raises when one is broken."""

import base64
import io
import json

import pytest
from PIL import Image

from foldline._base.history import Size, measure
from foldline._base.plan import Edit
from foldline._wire import WIRES
from foldline._wire.request import read_request
from tests.fake import Say
from tests.wire.talk import Talk, filler, tool

every_wire = pytest.mark.parametrize("wire", WIRES)
messages = pytest.mark.parametrize("wire", ["messages"])
responses = pytest.mark.parametrize("wire", ["responses"])


@every_wire
def test_a_short_history_passes_untouched(agent):
    agent.talk.tools = ()
    agent.talk.chat(2)
    agent.talk.say("Go.")
    asked = agent.talk.body()
    agent.call()
    assert agent.provider.seen[0].body == asked


@every_wire
def test_thinking_holds_across_folds_between_turns_and_restarts(agent):
    for turn in range(18):
        agent.talk.say(filler(turn, 100))
        agent.call(Say("Noted.", thinking=f"Turn {turn}."))
        if turn % 2:
            agent.restart()
    assert 2 <= agent.folds <= 6


@every_wire
def test_thinking_holds_across_folds_inside_a_turn_and_restarts(agent):
    agent.talk.say("Read everything.")
    for _ in range(6):
        agent.work(3, thinking="Next file.")
        agent.restart()
    assert 2 <= agent.folds <= 6
    assert all("Read everything." in seen.text for seen in agent.provider.seen)


@messages
@pytest.mark.parametrize("inside_a_turn", [False, True])
def test_thinking_holds_when_the_tools_change(agent, inside_a_turn):
    agent.talk.options = {"thinking": {"type": "adaptive"}}
    agent.talk.say("Go.")
    agent.work(2, thinking="Next.")
    if not inside_a_turn:
        agent.call(Say("Done.", thinking="Enough."))
        agent.talk.say("Again.")
    agent.talk.tools = ("bash", "grep")
    agent.work(3, thinking="Next.")
    assert agent.folds == 1


@messages
def test_reordered_tools_cost_no_thinking(agent):
    agent.talk.tools = ("bash", "grep")
    agent.talk.say("Go.")
    agent.work(1, thinking="Worth keeping.")
    agent.talk.tools = ("grep", "bash")
    agent.call()
    assert agent.provider.seen[-1].body["messages"] == agent.talk.items[:-1]


def fixed_tokens(talk: Talk, tools: list[dict]) -> int:
    return read_request(WIRES[talk.wire], talk.body() | {"tools": tools}, False).fixed.tokens


@pytest.mark.parametrize("by_server", [False, True])
def test_a_deferred_tool_takes_room_only_once_it_is_found(by_server):
    talk, loaded = Talk("messages"), [tool("messages", "bash")]
    vast = tool("messages", "vast") | {"description": filler(0, 100), "defer_loading": True}
    talk.say("Go.")
    assert fixed_tokens(talk, [*loaded, vast]) == fixed_tokens(talk, loaded)
    found = [{"type": "tool_reference", "tool_name": "vast"}]
    result = {"type": "tool_result", "content": found}
    if by_server:
        result = {"type": "tool_search_tool_result", "content": {"tool_references": found}}
    talk.items.append({"role": "assistant" if by_server else "user", "content": [result]})
    assert fixed_tokens(talk, [*loaded, vast]) > 1000


@messages
def test_a_loaded_tool_stays_loaded_when_its_reference_is_folded(agent):
    deferred = [tool("messages", name) | {"defer_loading": True} for name in ("db", "unused")]
    agent.talk.options = {"tools": [tool("messages", "bash"), *deferred]}
    found = [{"type": "tool_reference", "tool_name": "db"}]
    agent.talk.say("Go.")
    for step in range(16):
        reply = agent.call(Say(calls=[("bash", {})], thinking="Hm."))
        # The second search finds a tool that a fold has already declared.
        agent.talk.answer(reply, found if step in (0, 12) else filler(step, 60))
    views = [seen.body for seen in agent.provider.seen[1:]]
    for view in views:
        _, db, unused = view["tools"][:3]
        assert "defer_loading" not in db or "tool_reference" in json.dumps(view["messages"])
        assert unused == deferred[1]
    declared = ["defer_loading" not in view["tools"][1] for view in views]
    assert declared == sorted(declared) and not declared[0] and declared[10]


@pytest.mark.parametrize("namespaced", [False, True])
@pytest.mark.parametrize("deferred", [False, True])
def test_a_deferred_functions_schema_takes_no_room(namespaced, deferred):
    talk, schema = Talk("responses"), {"description": filler(0, 100)}
    tools = [tool("responses", "vast") | {"parameters": schema, "defer_loading": deferred}]
    if namespaced:
        tools = [{"type": "namespace", "name": "crm", "tools": tools}]
    talk.say("Go.")
    assert (fixed_tokens(talk, tools) < 100) == deferred


@messages
def test_an_image_in_a_result_that_is_folded_unseen_still_reaches_the_model(agent):
    agent.talk.say("Look.")
    for shade in range(9):
        Image.new("L", (8, 8), shade).save(file := io.BytesIO(), "PNG")
        data = base64.b64encode(file.getvalue()).decode()
        source = {"type": "base64", "media_type": "image/png", "data": data}
        result = [{"type": "text", "text": filler(shade, 100)}, {"type": "image", "source": source}]
        agent.talk.answer(agent.call(Say(calls=[("bash", {})], thinking="Hm.")), result)
        agent.call()
        agent.talk.items.pop()
        assert data in json.dumps(agent.provider.seen[-1].body)
    assert agent.folds


@messages
def test_words_beside_results_stay_behind_them(agent):
    agent.talk.say("Go.")
    for _ in range(7):
        agent.talk.answer(agent.call(Say(calls=[("bash", {})] * 2)), filler(agent.folds, 300))
        agent.talk.items[-1]["content"].append({"type": "text", "text": "Mind the gap."})
    agent.call()
    assert agent.folds
    assert agent.provider.seen[-1].body["messages"][-1]["content"][-1]["text"] == "Mind the gap."


@pytest.mark.parametrize("wire", ["chat"])
@pytest.mark.parametrize("rule", ["deepseek", "gemini", "qwen", "mistral"])
def test_a_dialects_rules_hold_across_folds_and_hidden_rounds(agent, rule):
    agent.provider.rules = [rule]
    for turn in range(2):
        agent.talk.say(f"Task {turn}.")
        agent.work(8)
        agent.call(Say(calls=[("recall", {"handle": "m1"})]), Say("Done."))
    agent.talk.say("Thanks.")
    agent.call()
    assert agent.folds >= 2


@messages
def test_a_system_message_that_adds_a_tool_outlives_a_fold(agent):
    added = {"role": "system", "content": [{"type": "tool_addition", "tool": {"name": "grep"}}]}
    agent.talk.chat(1)
    agent.talk.items.insert(1, added)
    agent.talk.chat(25)
    agent.talk.say("Go.")
    agent.talk.items.append({"role": "system", "content": "It is Tuesday."})
    agent.call()
    assert added in agent.provider.seen[0].body["messages"]


@messages
def test_a_compaction_block_stays_ahead_of_the_brief(agent):
    block = {"type": "compaction", "content": "We chose Rust.", "signature": "s"}
    agent.talk.items.append({"role": "assistant", "content": [block]})
    agent.talk.chat(25)
    agent.talk.say("Go.")
    agent.call()
    assert agent.provider.seen[0].body["messages"][0]["content"] == [block]


@messages
def test_a_server_tools_late_result_is_never_orphaned(agent):
    agent.talk.say("Search.")
    late = []
    for round in range(12):
        use = {"type": "server_tool_use", "id": f"srv{round}", "name": "web_search", "input": {}}
        reply = agent.call(Say(calls=[("bash", {})]))
        agent.talk.items[-1]["content"][:0] = [*late, use]
        late = [{"type": "web_search_tool_result", "tool_use_id": use["id"], "content": []}]
        agent.talk.answer(reply, filler(round, 100))
    assert agent.folds


@messages
def test_a_paused_reply_keeps_its_start_when_its_end_has_hidden_rounds(agent):
    use = {"type": "server_tool_use", "id": "srv", "name": "web_search", "input": {"q": "otters"}}
    found = {"type": "web_search_tool_result", "tool_use_id": "srv", "content": []}
    agent.talk.say("Search.")
    agent.talk.items.append({"role": "assistant", "content": [use, found]})
    agent.call(Say(calls=[("recall", {"handle": "m1"})]), Say("Done."))
    agent.talk.say("Thanks.")
    agent.call()
    assert not agent.folds


@messages
def test_a_fold_at_a_paused_reply_tells_it_rather_than_drop_its_thinking(agent):
    agent.talk.chat(12)
    agent.talk.say("Search.")
    agent.call(Say("So far: otters.", thinking="Look it up."))
    use = {"type": "server_tool_use", "id": "srv", "name": "web_search", "input": {}}
    agent.talk.items[-1]["content"] += [{"type": "text", "text": filler("x", 250)}, use]
    agent.call()
    seen = agent.provider.seen[-1]
    assert (seen.extends, seen.body["messages"][-1]["role"]) == (False, "user")
    assert "So far: otters." in seen.text


@messages
def test_a_file_that_is_unchanged_is_resupplied_in_a_round_that_is_told(agent):
    def read(path: str, result: str) -> None:
        reply = agent.call(Say(calls=[("Read", {"file_path": path})], thinking="Next."))
        agent.talk.answer(reply, result)

    agent.talk.say("Go.")
    read("a.txt", text := filler("a", 40))
    agent.work(2, thinking="Next.")
    read("a.txt", "File unchanged since last read.")
    agent.talk.tools = ("bash", "grep")
    agent.call()
    assert f"which is folded. It read:]\n{text}" in agent.provider.seen[-1].text


@messages
def test_hidden_rounds_return_though_the_client_filled_in_a_default(agent):
    agent.talk.say("Go.")
    calls = [("recall", {"handle": "m1"})], [("bash", {"command": "ls"})]
    reply = agent.call(*(Say(calls=each, thinking="Hm.") for each in calls))
    agent.talk.items[-1]["content"][-1]["input"]["timeout"] = 120
    agent.talk.answer(reply, "a.txt")
    agent.call()
    assert not agent.folds


@messages
def test_a_lowered_output_limit_stays_above_a_thinking_budget_that_seldom_changes(agent):
    agent.talk.options = {
        "max_tokens": 7000,
        "thinking": {"type": "enabled", "budget_tokens": 6999},
    }
    for turn in range(12):
        agent.talk.say(filler(turn, 35))
        agent.call()
    bodies = [seen.body for seen in agent.provider.seen]
    assert len({body["max_tokens"] for body in bodies}) > 8
    assert len({body["thinking"]["budget_tokens"] for body in bodies}) == 2


@pytest.mark.parametrize(
    ("signature", "signed"),
    [("", False), ("0b9f6c1e-7d55-4a0e-9c53-2f1f0d6b8a11", False), ("EqQBCkgIAxgC" * 20, True)],
)
def test_only_a_real_signature_counts(signature, signed):
    block = {"type": "thinking", "thinking": "Hm.", "signature": signature}
    assert WIRES["messages"].read({"role": "assistant", "content": [block]}).signed == signed


@responses
def test_input_may_be_a_string(agent):
    agent.talk.options = {"input": "Go."}
    agent.call(Say(calls=[("recall", {"handle": "m1"})]), Say("Done."))
    first, second = agent.provider.seen
    assert (first.body["input"], second.results) == ("Go.", ["Go."])


@responses
def test_items_that_no_brief_can_stand_for_outlive_a_fold(agent):
    carried = [
        {"type": "compaction", "encrypted_content": "gAAA"},
        {
            "type": "additional_tools",
            "role": "developer",
            "tools": [{"type": "custom", "name": "x"}],
        },
    ]
    agent.talk.chat(1)
    agent.talk.items += carried
    agent.talk.chat(25)
    agent.talk.say("Go.")
    agent.call()
    assert agent.provider.seen[0].body["input"][:2] == carried


@responses
@pytest.mark.parametrize(
    ("kind", "call", "output"),
    [
        ("custom_tool_call", {"name": "exec", "input": "ls()"}, lambda text: text),
        (
            "apply_patch_call",
            {"operation": {"type": "delete_file", "path": "a"}},
            lambda text: text,
        ),
        ("local_shell_call", {"action": {"command": ["ls"]}}, lambda text: text),
        ("shell_call", {"action": {"commands": ["ls"]}}, lambda text: [{"stdout": text}]),
    ],
)
def test_every_kind_of_call_is_paired_and_its_output_cut(agent, kind, call, output):
    agent.talk.say("Go.")
    for round in range(8):
        id = {"call_id": f"c{round}"}
        result = {"type": f"{kind}_output", "output": output(filler(round, 900))} | id
        agent.talk.items += [{"type": kind} | id | call, result]
    agent.call()
    made, answered = agent.provider.seen[0].body["input"][-2:]
    assert made == agent.talk.items[-3]
    assert type(answered["output"]) is type(result["output"])


def test_a_screenshot_that_is_left_out_leaves_a_valid_output():
    screenshot = {"type": "computer_screenshot", "image_url": "data:image/png;base64,AAAA"}
    raw = {"type": "computer_call_output", "call_id": "c", "output": screenshot}
    assert WIRES["responses"].read(raw).attachments
    url = WIRES["responses"].edit(raw, Edit(Size(), detached=1))["output"]["image_url"]
    assert Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).getpixel((0, 0)) == 0


def test_encrypted_reasoning_is_priced_as_its_plain_text():
    sealed = base64.b64encode(filler(0, 100).encode()).decode()
    raw = {"type": "reasoning", "summary": [], "encrypted_content": sealed}
    assert 700 < measure(WIRES["responses"].read(raw)).tokens < 1400


def test_reasoning_that_the_server_did_not_keep_is_not_sent_back():
    call = {"type": "function_call", "call_id": "c", "name": "recall", "arguments": "{}"}
    items = [{"type": "reasoning", "id": "rs_1", "summary": []}, call | {"id": "fc_1"}]
    assert WIRES["responses"].resendable({"store": False}, items) == [call]
    assert WIRES["responses"].resendable({}, items) == items
