"""ChatGPT, Claude.ai, SillyTavern and ShareGPT."""

import json

import pytest

from tests.cli.replay.logs.samples import (
    NOON,
    NOON_SECONDS,
    gpt,
    gpt_chat,
    outline,
    output,
    read,
    tavern,
    text,
    turns,
)


@pytest.mark.parametrize(
    ("shown", "reply"), [("2", "First"), ("retry", "Second"), (None, "Second")]
)
def test_chatgpt_is_read_along_the_branch_that_was_shown(tmp_path, shown, reply):
    chat = gpt_chat(gpt("user", "Go"), gpt("assistant", "First"), current_node=shown, title="Plan")
    retry = gpt("assistant", "Second", create_time=NOON_SECONDS)
    chat["mapping"] = {"retry": {"parent": "1", "message": retry}} | chat["mapping"]
    log = read(tmp_path, chat)
    assert outline(log) == ["user: Go", f"assistant: {reply}"]
    assert log.notes[0] == 'Its title is "Plan".'


def test_chatgpts_hidden_messages_are_read_as_the_model_had_them(tmp_path):
    custom = {"content_type": "user_editable_context", "user_instructions": "Be brief."}
    chat = gpt_chat(
        gpt("user", content=custom),
        gpt("user", {"content_type": "image_asset_pointer"}, "See"),
        gpt("tool", "An upload"),
        gpt("assistant", content={"content_type": "thoughts", "thoughts": [{"content": "Hm"}]}),
        gpt("system", ""),
        gpt("assistant", "search()", recipient="web.run"),
        gpt("assistant", "Done", metadata={"model_slug": "gpt-x"}),
    )
    chat["mapping"]["0"]["parent"] = "7"
    log = read(tmp_path, chat)
    assert outline(log) == [
        "system: Be brief.",
        "user: [image]\nSee",
        output("An upload"),
        "assistant: search()\nDone",
    ]
    assert (log.model, log.messages[-1]["reasoning_content"]) == ("gpt-x", "Hm")


def test_claude_ai_is_read_along_its_newest_branch(tmp_path):
    def said(uuid, parent, sender, words, **more):
        links = {"uuid": uuid, "parent_message_uuid": parent, "created_at": NOON}
        return {"sender": sender, "content": [text(words)], **links, **more}

    root = "00000000-0000-4000-8000-000000000000"
    messages = [
        said("1", root, "human", "Typo"),
        said("2", "1", "assistant", "What?"),
        said("3", root, "human", "Go", attachments=[{"extracted_content": "A file"}]),
        said("4", "3", "assistant", "First"),
        said("5", "3", "assistant", "Second"),
    ]
    log = read(tmp_path, {"chat_messages": messages})
    assert outline(log) == [output("A file"), "user: Go", "assistant: Second"]
    assert (log.wire, log.times) == ("messages", [NOON_SECONDS] * 3)


def test_sillytavern_gives_the_chosen_swipe_and_names_a_groups_speakers(tmp_path):
    log = read(
        tmp_path,
        tavern("Me", "Hidden", is_system=True),
        tavern("Ada", "Two", swipes=["One", "Two"], swipe_id=1, extra={"model": "model-x"}),
        tavern("Note", "A comment", is_system=True, extra={"type": "comment"}),
        tavern("System", "It rains.", extra={"type": "narrator"}),
        tavern("Bo", "Hello"),
    )
    said = ["user: Hidden", "assistant: Ada: Two", "system: It rains.", "assistant: Bo: Hello"]
    assert (outline(log), log.model) == (said, "model-x")


@pytest.mark.parametrize(
    "date",
    [NOON, "January 1, 2026 12:00pm", "2026-1-1 @12h 00m 00s 5ms", "2026-01-01@12h00m00s120ms"],
)
def test_sillytaverns_dates(tmp_path, date):
    assert read(tmp_path, tavern("Me", "Hi", send_date=date)).times == [NOON_SECONDS]


def test_sharegpt_has_tools_parallel_calls_and_calls_in_text(tmp_path):
    chat = turns(
        ("function_call", json.dumps([{"name": "a"}, {"name": "b"}])),
        ("observation", "Both"),
        ("gpt", "<tool_call>a</tool_call>"),
        ("tool", "One"),
        system="Be brief.",
        tools=json.dumps([{"name": "a"}]),
    )
    log = read(tmp_path, chat)
    assert outline(log) == [
        "system: Be brief.",
        "assistant: call_0 call_1",
        "tool: Both call_0",
        "tool: call_1",
        "assistant: <tool_call>a</tool_call>",
        output("One"),
    ]
    assert [tool["function"]["name"] for tool in log.tools] == ["a"]
