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


def opencode(role, *parts, **info):
    return {
        "info": {"role": role, "time": {"created": NOON_SECONDS * 1000}, **info},
        "parts": parts,
    }


def opencode_tool(call_id, **state):
    return {"type": "tool", "callID": call_id, "tool": "read", "state": {"input": {}, **state}}


def openhands_says(source, words):
    return {"source": source, "action": "message", "args": {"content": words}, "timestamp": NOON}


def openhands_call(call_id, message, **response):
    """An action, and the observation that answers it."""
    response = {"id": "r1", "choices": [{"message": message}], **response}
    shared = {"tool_call_metadata": {"tool_call_id": call_id, "model_response": response}}
    return [
        {"source": "agent", "action": "run", "args": {}, **shared},
        {"source": "agent", "observation": "run", "content": "x = 1", "extras": {}, **shared},
    ]


def sdk_says(event_id, role, words, **more):
    message = {"role": role, "content": [text(words)]}
    return {"kind": "MessageEvent", "id": event_id, "llm_message": message, **more}


def tavern(name, words, **more):
    return {"name": name, "is_user": name == "Me", "mes": words, **more}


def gpt(role, *parts, **more):
    return {"author": {"role": role}, "content": {"content_type": "text", "parts": parts}, **more}


def gpt_chat(*messages, **more):
    """Node "0" is the empty root, and each message is the child of the one before."""
    nodes = {"0": {"message": None, "parent": None}}
    nodes |= {str(n): {"message": m, "parent": str(n - 1)} for n, m in enumerate(messages, 1)}
    return {"mapping": nodes, "current_node": str(len(messages)), **more}


def turns(*pairs, **more):
    return {"conversations": [{"from": who, "value": words} for who, words in pairs], **more}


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
    "opencode": [
        {
            "info": {"id": "ses_1"},
            "messages": [
                opencode("user", text(ASK)),
                opencode(
                    "assistant",
                    text("Looking."),
                    opencode_tool("c1", status="completed", output="x = 1"),
                    {"type": "step-finish", "tokens": {"input": 9, "cache": {"read": 0}}},
                ),
                opencode("assistant", text("好了")),
            ],
        }
    ],
    "cline": [
        {"role": "user", "content": [text(ASK)]},
        {"role": "assistant", "content": [text("Looking."), use("c1")], "modelInfo": {}},
        {"role": "user", "content": [result("c1", "x = 1")]},
        {"role": "assistant", "content": [text("好了")], "metrics": {"tokens": {"prompt": 9}}},
    ],
    "swe-agent": [
        {
            "trajectory": [],
            "history": [
                *CHAT[:2],
                {"role": "tool", "content": "x = 1", "tool_call_ids": ["c1"]},
                CHAT[3],
            ],
        }
    ],
    "openhands": [
        openhands_says("user", ASK),
        {"source": "environment", "observation": "agent_state_changed", "content": "running"},
        *openhands_call("c1", CHAT[1]),
        openhands_says("agent", "好了"),
    ],
    "openhands-sdk": [
        sdk_says("1", "user", ASK),
        {
            "kind": "ActionEvent",
            "thought": [text("Looking.")],
            "tool_name": "terminal",
            "tool_call_id": "c1",
            "tool_call": {"arguments": "{}"},
            "llm_response_id": "r1",
        },
        {"kind": "ObservationEvent", "tool_call_id": "c1", "observation": {"content": "x = 1"}},
        sdk_says("4", "assistant", "好了"),
    ],
    "claude.ai": [
        {
            "chat_messages": [
                {"sender": "human", "text": ASK, "content": []},
                {
                    "sender": "assistant",
                    "content": [text("Looking."), use("c1"), result("c1", "x = 1"), text("好了")],
                },
            ]
        }
    ],
    "chatgpt": [
        gpt_chat(
            gpt("user", ASK),
            gpt("assistant", "Looking."),
            gpt("assistant", "print(x)", recipient="python"),
            gpt("tool", "x = 1"),
            gpt("assistant", "好了"),
        )
    ],
    "sharegpt": [
        turns(
            ("human", ASK),
            ("function_call", '{"name": "read", "arguments": {}}'),
            ("observation", "x = 1"),
            ("gpt", "好了"),
        )
    ],
    "sillytavern": [
        {"user_name": "Me", "character_name": "Ada", "chat_metadata": {}},
        tavern("Me", ASK),
        tavern("System", "", extra={"tool_invocations": [{"id": "c1", "result": "x = 1"}]}),
        tavern("Ada", "好了"),
    ],
}
# These have no ids for calls, or no text beside one.
OUTLINES = dict.fromkeys(LOGS, OUTLINE) | {
    "chatgpt": [line.replace("c1", "call_0") for line in OUTLINE],
    "sharegpt": [OUTLINE[0], "assistant: call_0", "tool: x = 1 call_0", OUTLINE[3]],
    "sillytavern": [OUTLINE[0], "assistant: c1", *OUTLINE[2:]],
}


def output(text):
    """The outline of a message in the user's role that no person wrote."""
    return f"user: <tool_result>\n{text}\n</tool_result>"
