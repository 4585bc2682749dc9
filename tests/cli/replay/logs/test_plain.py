import pytest

from foldline._base.errors import FoldlineError
from foldline._cli.replay.sent import as_sent
from tests.cli.replay.logs.samples import (
    CHAT,
    NOON_SECONDS,
    chat_call,
    outline,
    read,
    result,
    text,
    use,
)

FUNCTION = {"name": "Read", "description": "Read a file.", "parameters": {"type": "object"}}
TOOLS = [{"type": "function", "function": FUNCTION}]
URL = "data:image/gif;base64,R0lG"
IMAGES = [
    {"type": "image_url", "image_url": {"url": URL}},
    {"type": "image", "source": {"type": "base64", "media_type": "image/gif", "data": "R0lG"}},
    {"type": "image", "source": {"type": "url", "url": URL}},
    {"type": "image", "mimeType": "image/gif", "data": "R0lG"},
    {"type": "input_image", "image_url": URL},
]


def test_a_chat_request_is_unchanged(tmp_path):
    messages = [*CHAT, {"role": "assistant", "content": "More", "reasoning_content": "Why"}]
    log = read(tmp_path, {"model": "model-x", "tools": TOOLS, "messages": messages})
    assert (log.model, log.tools, log.messages, log.notes) == ("model-x", TOOLS, messages, [])


def test_an_anthropic_request_becomes_chat(tmp_path):
    tool = {"name": "Read", "description": "Read a file.", "input_schema": {"type": "object"}}
    messages = [
        {"role": "user", "content": [text("Go"), {"type": "document", "source": {}}]},
        {"role": "assistant", "content": [{"type": "redacted_thinking", "data": "x"}, use("a")]},
        {"role": "user", "content": [text("Then stop"), result("a", [text("A"), IMAGES[1]])]},
    ]
    log = read(tmp_path, {"system": [text("Be brief.")], "tools": [tool], "messages": messages})
    assert log.tools == TOOLS
    assert outline(log) == [
        "system: Be brief.",
        "user: Go\n[document]",
        "assistant: a",
        "tool: A\n[image] a",
        "user: Then stop",
    ]


@pytest.mark.parametrize("image", IMAGES)
def test_a_users_image_is_kept(tmp_path, image):
    log = read(tmp_path, {"role": "user", "content": [text("See"), image]})
    assert log.messages[0]["content"] == [text("See"), IMAGES[0]]


def test_pairing_is_made_valid(tmp_path):
    log = read(
        tmp_path,
        {"role": "tool", "tool_call_id": "gone", "content": "Orphan"},
        {"role": "assistant", "tool_calls": [chat_call("a"), chat_call("b")]},
        {"role": "user", "content": "Wait"},
        {"role": "tool", "tool_call_id": "b", "content": "Late"},
        {"role": "assistant", "tool_calls": [chat_call("a"), chat_call(None)]},
        {"role": "tool", "tool_call_id": "a", "content": "Same id"},
        {"role": "tool", "content": "No id"},
    )
    assert outline(log) == [
        "assistant: a b",
        "tool: Late b",
        "tool: [interrupted: no result] a",
        "user: Wait",
        "assistant: a_2 call_3",
        "tool: Same id a_2",
        "tool: No id call_3",
    ]
    assert log.notes == [
        "Interrupted calls, given a placeholder result: 1.",
        "Results that answer no call, left out: 1.",
    ]


@pytest.mark.parametrize("stamp", ["2026-01-01 12:00:00", NOON_SECONDS, NOON_SECONDS * 1000])
def test_times_are_epoch_seconds(tmp_path, stamp):
    assert read(tmp_path, CHAT[0] | {"timestamp": stamp}).times == [NOON_SECONDS]


ITEMS = [
    {"role": "user", "content": "Go"},
    {"type": "reasoning", "summary": [], "encrypted_content": "x"},
    {"role": "assistant", "content": "Looking."},
    {"type": "function_call", "call_id": "a", "name": "Read", "arguments": "{}"},
    {"type": "function_call_output", "call_id": "a", "output": "A"},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done"}]},
]


def test_a_responses_request_or_its_bare_items(tmp_path):
    said = ["user: Go", "assistant: Looking. a", "tool: A a", "assistant: Done"]
    times = [NOON_SECONDS + n for n in range(6)]
    log = read(tmp_path, {"instructions": "Be brief.", "input": ITEMS, "times": times})
    assert outline(log) == ["system: Be brief.", *said]
    assert log.times == [None, *times[:2], *times[4:]]
    sent = as_sent(log)[0]["input"]
    assert sent[2:] == [
        item if "type" in item else item | {"type": "message"} for item in ITEMS[1:]
    ]
    bare = read(tmp_path, *ITEMS)
    assert (outline(bare), bare.wire) == (said, "responses")


def test_an_export_names_its_wire_format(tmp_path):
    assert read(tmp_path, {"wire": "messages", "messages": CHAT[:1]}).wire == "messages"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"content": [{"type": "tool-call", "toolName": "ls"}]}, "part of type 'tool-call'"),
        ({"content": [{"toolUse": {"name": "ls"}}]}, "part of type ''"),
        ({"toolCalls": [{"name": "ls"}]}, '"toolCalls", which is not read'),
        ({"tool_calls": [{"name": "ls", "args": {}}]}, "not a list of Chat Completions calls"),
    ],
)
def test_another_librarys_messages_are_refused(tmp_path, fields, cause):
    with pytest.raises(FoldlineError, match=cause):
        read(tmp_path, CHAT[0], CHAT[3] | fields)


def test_a_request_without_its_history_is_refused(tmp_path):
    with pytest.raises(FoldlineError, match="only the server holds"):
        read(tmp_path, {"previous_response_id": "r1", "input": ITEMS})
