"""Small logs in each format, and short ways to write and compare them."""

import json

from foldline._cli.replay.logs.read import read_log

NOON = "2026-01-01T12:00:00.000Z"
NOON_SECONDS = 1767268800.0


def jsonl(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def read_bytes(folder, data):
    path = folder / "log"
    path.write_bytes(data)
    return read_log(path)


def read(folder, *records):
    return read_bytes(folder, jsonl(records).encode())


def outline(log):
    """Each message as "role: content", followed by the ids of its calls or of its result."""
    lines = []
    for message in log.messages:
        ids = [call["id"] for call in message.get("tool_calls", [])]
        words = [message["content"], *ids, message.get("tool_call_id")]
        lines.append(f"{message['role']}: {' '.join(filter(None, words))}")
    return lines


def text(words):
    return {"type": "text", "text": words}


def use(call_id):
    return {"type": "tool_use", "id": call_id, "name": "Read", "input": {"path": "a.py"}}


def result(call_id, content):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content}


def chat_call(call_id, arguments='{"command": "ls"}'):
    return {"id": call_id, "type": "function", "function": {"name": "bash", "arguments": arguments}}


def claude(kind, uuid, parent, **more):
    return {"type": kind, "uuid": uuid, "parentUuid": parent, "timestamp": NOON, **more}


def claude_user(uuid, parent, content, **more):
    return claude("user", uuid, parent, message={"role": "user", "content": content}, **more)


def claude_reply(uuid, parent, reply_id, block, model="claude-x", **more):
    message = {"role": "assistant", "id": reply_id, "model": model, "content": [block]}
    return claude("assistant", uuid, parent, message=message, **more)


def codex(kind, **payload):
    return {"timestamp": NOON, "type": kind, "payload": payload}


def codex_item(kind, **fields):
    return codex("response_item", type=kind, **fields)


def codex_says(role, words):
    return codex_item("message", role=role, content=[{"type": "input_text", "text": words}])


def pi(entry_id, parent, role, content, **more):
    message = {"role": role, "content": content, **more}
    entry = {"type": "message", "id": entry_id, "parentId": parent, "timestamp": NOON}
    return entry | {"message": message}


CODEX_COUNT = codex("event_msg", type="token_count", info={"total_token_usage": {}})
PI_CALL = {"type": "toolCall", "id": "c1", "name": "read", "arguments": {"path": "a.py"}}

# One conversation in every format. `str.splitlines` would break the request in three.
ASK = "读一下\u2028a.py\x85please"
OUTLINE = [f"user: {ASK}", "assistant: Looking. c1", "tool: x = 1 c1", "assistant: 好了"]
CHAT = [
    {"role": "user", "content": ASK},
    {"role": "assistant", "content": "Looking.", "tool_calls": [chat_call("c1")]},
    {"role": "tool", "tool_call_id": "c1", "content": "x = 1"},
    {"role": "assistant", "content": "好了"},
]
LOGS = {
    "claude-code": [
        {"type": "file-history-snapshot", "snapshot": {}},
        claude_user("1", None, ASK),
        claude_reply("2", "1", "r1", text("Looking.")),
        claude_reply("3", "2", "r1", use("c1")),
        claude_user("4", "3", [result("c1", [text("x = 1")])]),
        claude_reply("5", "4", "r2", text("好了")),
    ],
    "codex": [
        codex("session_meta", id="s"),
        codex("turn_context", model="gpt-x"),
        codex_says("user", ASK),
        codex("event_msg", type="agent_message", message="Looking."),
        codex_says("assistant", "Looking."),
        codex_item("function_call", call_id="c1", name="shell", arguments="{}"),
        CODEX_COUNT,
        codex_item("function_call_output", call_id="c1", output="x = 1"),
        codex_says("assistant", "好了"),
    ],
    "pi": [
        {"type": "session", "version": 3, "id": "s"},
        pi("1", None, "user", ASK),
        pi("2", "1", "assistant", [text("Looking."), PI_CALL], model="model-x"),
        pi("3", "2", "toolResult", [text("x = 1")], toolCallId="c1"),
        pi("4", "3", "assistant", [text("好了")], model="model-x"),
    ],
    "mini-swe-agent": [{"trajectory_format": "mini-swe-agent-1.1", "messages": CHAT}],
    "messages": CHAT,
}
