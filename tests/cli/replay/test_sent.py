"""A log is replayed in the wire format that its agent sent."""

import pytest

from foldline._base.history import original
from foldline._base.settings import validate
from foldline._cli.replay.run import Replay
from foldline._cli.replay.sent import as_sent
from foldline._wire import WIRES
from tests.cli.replay.logs.samples import (
    CHAT,
    LOGS,
    PI_CALL,
    claude,
    claude_reply,
    claude_user,
    codex_item,
    codex_says,
    pi,
    read,
    result,
    text,
    use,
)
from tests.wire.talk import filler

THINKING = {"type": "thinking", "thinking": "Hm.", "signature": "EqQBCkgIBxAB"}
STEER = "oh and never touch the depot modules"


def view(log, number, **settings):
    return Replay(log, validate(settings)).view_at(number, lambda done, steps: None)


def reminder(words):
    return f"<system-reminder>\n{words}\n</system-reminder>"


def queued(uuid, parent, **more):
    attachment = {"type": "queued_command", "prompt": STEER}
    return claude("attachment", uuid, parent, attachment=attachment, **more)


def test_claude_code_sends_signed_thinking_and_a_reminder_inside_the_result(tmp_path):
    failed = result("a", "No such file") | {"is_error": True}
    log = read(
        tmp_path,
        claude_user("1", None, "Go"),
        claude_reply("2", "1", "r1", THINKING),
        claude_reply("3", "2", "r1", use("a")),
        claude_user("4", "3", [failed]),
        queued("5", "4"),
        claude_reply("6", "5", "r2", text("Done")),
    )
    body = view(log, 2)
    assert "input_schema" in body["tools"][0]
    _, reply, answer = body["messages"]
    assert reply["content"] == [THINKING, use("a")]
    said = reminder(f"The user sent a new message while you were working:\n{STEER}")
    assert answer["content"] == [failed | {"content": f"No such file\n\n{said}"}]


@pytest.mark.parametrize("system_turns", [False, True])
def test_a_newer_claude_code_logs_its_prompt_and_each_reminder(tmp_path, system_turns):
    def attached(uuid, kind, words, role="system"):
        more = {"rendered": [{"content": reminder(words)}], "renderedRole": role}
        return claude("attachment", uuid, "", attachment={"type": kind}, **more)

    tool = {"name": "Read", "input_schema": {"type": "object"}}
    prompt = {"systemPrompt": ["Be brief."], "tools": [{"name": "Read", "schema": tool}]}
    prompt |= {"type": "prompt_snapshot", "systemTurns": system_turns}
    log = read(
        tmp_path,
        claude_user("1", None, "Go"),
        attached("2", "date", "Monday"),
        attached("3", "remote_session_change", "Sign it", "user"),
        claude("attachment", "4", "3", attachment=prompt),
        claude_reply("5", "4", "r1", use("a")),
        claude_user("6", "5", [result("a", "A")]),
        attached("7", "queued_command", "Stop"),
        claude_reply("8", "7", "r2", text("Done")),
    )
    body = view(log, 2)
    assert (body["system"], body["tools"][0], log.notes) == ([text("Be brief.")], tool, [])
    go, date, sign = text("Go"), text(reminder("Monday")), text(reminder("Sign it"))
    as_system = [[go, sign], [text("Monday")], [use("a")], [result("a", "A"), text("Stop")]]
    as_user = [[go, date, sign], [use("a")], [result("a", f"A\n\n{reminder('Stop')}")]]
    assert [each["content"] for each in body["messages"]] == (
        as_system if system_turns else as_user
    )
    assert body["messages"][1]["role"] == ("system" if system_turns else "assistant")


def test_a_message_typed_during_a_turn_outlives_the_fold_of_its_round(tmp_path):
    lines = [claude_user("u0", None, "Rename the limit everywhere.")]
    for n in range(1, 30):
        lines.append(claude_reply(f"a{n}", lines[-1]["uuid"], f"r{n}", use(f"c{n}")))
        lines.append(claude_user(f"u{n}", f"a{n}", [result(f"c{n}", filler(n, 40))]))
        lines += [queued("q", "u2")] * (n == 2)
    first, *rest = view(read(tmp_path, *lines), 29, window=8000)["messages"]
    assert STEER in str(first) and "Rename the limit everywhere." in str(first)
    assert "'c2'" not in str(rest)


def test_codex_sends_its_items_as_they_were_logged(tmp_path):
    records = [
        codex_says("developer", "No network."),
        codex_says("user", "Go"),
        codex_item("reasoning", summary=[], encrypted_content="gAAAA"),
        codex_item("custom_tool_call", call_id="a", name="apply_patch", input="*** Begin"),
        codex_item("custom_tool_call_output", call_id="a", output="A"),
        codex_says("assistant", "Done"),
    ]
    assert view(read(tmp_path, *records), 2)["input"] == [r["payload"] for r in records[:-1]]


@pytest.mark.parametrize(
    ("api", "wire"),
    [
        ("anthropic-messages", "messages"),
        ("openai-codex-responses", "responses"),
        ("openai-completions", "chat"),
    ],
)
def test_pi_sends_the_format_of_its_provider(tmp_path, api, wire):
    reply = pi("2", "1", "assistant", [text("Looking."), PI_CALL], api=api)
    log = read(tmp_path, *LOGS["pi"][:2], reply, *LOGS["pi"][3:])
    messages = list(map(WIRES[wire].read, WIRES[wire].items(view(log, 2))))
    assert log.wire == wire
    assert "\n".join(map(original, messages[1:])).replace(": ", ":").splitlines() == [
        "Looking.",
        '[call] read {"path":"a.py"}',
        "x = 1",
    ]


def test_a_request_body_is_sent_in_its_own_format(tmp_path):
    tool = {"name": "Read", "description": "Read a file.", "input_schema": {"type": "object"}}
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/gif", "data": "R0"}}
    messages = [
        {"role": "user", "content": [text("Go"), image]},
        {"role": "assistant", "content": [THINKING, use("a")]},
        {"role": "user", "content": [result("a", [text("A"), image]), text("Then stop")]},
    ]
    body = {"model": "m", "system": [text("Be brief.")], "tools": [tool], "messages": messages}
    assert as_sent(read(tmp_path, body))[0] == body
    assert as_sent(read(tmp_path, *CHAT))[0]["messages"] == CHAT
