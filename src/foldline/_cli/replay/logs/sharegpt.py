"""ShareGPT data sets: turns with `from` and `value`, and LLaMA-Factory's turns for tool calls."""

from typing import Any

from foldline._base.jsonutil import Json, as_dicts, as_text, parsed
from foldline._cli.replay.logs.content import chat_tool
from foldline._cli.replay.logs.transcript import BadRecord, Transcript, listed

_ROLES = {
    **dict.fromkeys(("human", "user"), "user"),
    **dict.fromkeys(("gpt", "assistant", "chatgpt", "bard", "bing", "model"), "assistant"),
    **dict.fromkeys(("observation", "tool", "function_response"), "tool"),
    "system": "system",
    "function_call": "function_call",
}


def recognises(record: Json) -> bool:
    turns = as_dicts(record.get("conversations"))
    return any({"from", "value"} <= t.keys() or {"role", "content"} <= t.keys() for t in turns)


def read(records: list[Json], out: Transcript) -> None:
    out.wire, out.model = "chat", as_text(records[0].get("model"))
    out.tools = list(map(chat_tool, _objects(records[0].get("tools"))))
    out.system(records[0].get("system"), None)
    waiting = 0
    for number, turn in enumerate(listed(records[0], "conversations"), 1):
        speaker = as_text(turn.get("from", turn.get("role")))
        role, text = _ROLES.get(speaker.lower()), turn.get("value", turn.get("content"))
        if role is None:
            raise BadRecord(0, f"turn {number} is from {speaker[:40]!r}, which is no known speaker")
        if role == "function_call" and (calls := _objects(text)):
            reply, waiting = out.reply(None), len(calls)
            for call in calls:
                out.call(reply, "", call.get("name"), call.get("arguments"))
        elif role == "tool" and waiting:
            # One turn answers all of a reply's calls.
            for result in [text, *[""] * (waiting - 1)]:
                out.result("", result, None)
            waiting = 0
        elif role == "tool":  # The model wrote its call as text.
            out.output(text, None)
        else:
            role = "assistant" if role == "function_call" else role
            out.message({"role": role, "content": text}, None)


def _objects(value: Any) -> list[Json]:
    """One object or a list of them, as JSON text or not."""
    value = parsed(value) if isinstance(value, str) else value
    return as_dicts(value if isinstance(value, list) else [value])
