import json

from tests.cli.replay.logs.samples import CODEX_COUNT, codex, codex_item, codex_says, outline, read


def call_and_result(call_id):
    return [
        codex_item("function_call", call_id=call_id, name="shell", arguments="{}"),
        codex_item("function_call_output", call_id=call_id, output="ok"),
    ]


def test_the_items_of_a_reply_are_one_call(tmp_path):
    log = read(
        tmp_path,
        codex("session_meta", base_instructions={"text": "Be brief."}),
        codex("turn_context", model="gpt-x"),
        codex_says("developer", "No network."),
        codex_item("reasoning", summary=[{"type": "summary_text", "text": "Patch it."}]),
        codex_item("web_search_call", action={"query": "x"}),
        codex_item("custom_tool_call", call_id="a", name="apply_patch", input="*** Begin"),
        codex_item("local_shell_call", call_id="b", action={"command": ["ls"]}),
        codex_item("custom_tool_call_output", call_id="a", output="A"),
        codex_item("function_call_output", call_id="b", output="B"),
    )
    assert outline(log) == [
        "system: Be brief.",
        "system: No network.",
        "assistant: [web_search_call] a b",
        "tool: A a",
        "tool: B b",
    ]
    assert (log.model, log.messages[2]["reasoning_content"]) == ("gpt-x", "Patch it.")
    functions = [call["function"] for call in log.messages[2]["tool_calls"]]
    assert [(f["name"], json.loads(f["arguments"])) for f in functions] == [
        ("apply_patch", {"input": "*** Begin"}),
        ("local_shell", {"command": ["ls"]}),
    ]


def test_a_token_count_ends_a_reply(tmp_path):
    records = [*call_and_result("a"), *call_and_result("b"), CODEX_COUNT, *call_and_result("c")]
    assert outline(read(tmp_path, *records))[::3] == ["assistant: a b", "assistant: c"]


def test_in_the_first_format_a_result_ends_a_reply(tmp_path):
    items = [record["payload"] for record in call_and_result("a") + call_and_result("b")]
    log = read(tmp_path, {"id": "s"}, {"record_type": "state"}, *items)
    assert outline(log) == ["assistant: a", "tool: ok a", "assistant: b", "tool: ok b"]


def test_rolled_back_turns_are_left_out(tmp_path):
    log = read(
        tmp_path,
        codex_says("user", "First"),
        codex_says("assistant", "One"),
        codex_says("user", "Wrong"),
        *call_and_result("a"),
        codex_says("user", "<turn_aborted>Stopped.</turn_aborted>"),
        codex("event_msg", type="thread_rolled_back", num_turns=1),
        codex_says("user", "Right"),
    )
    assert outline(log) == ["user: First", "assistant: One", "user: Right"]


def test_compaction_is_read_through(tmp_path):
    log = read(
        tmp_path,
        codex_says("user", "First"),
        codex_says("assistant", "One"),
        CODEX_COUNT,
        codex("compacted", message="", replacement_history=[{"type": "compaction"}]),
        codex_says("assistant", "So far: one."),
        codex("compacted", message="Another model wrote this.\nSo far: one."),
        codex_says("user", "Next"),
    )
    assert outline(log) == ["user: First", "assistant: One", "user: Next"]
    assert log.notes[-1].endswith("without their summaries: 2.")
