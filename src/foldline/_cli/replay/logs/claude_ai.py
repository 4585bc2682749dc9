"""Claude.ai's data export: a whole turn is one message, with its calls and results in order."""

from foldline._base.jsonutil import Json, as_dicts, as_text
from foldline._cli.replay.logs.content import blocks, epoch
from foldline._cli.replay.logs.transcript import Transcript, listed
from foldline._cli.replay.logs.tree import live_branch

_ROOT = "00000000-0000-4000-8000-000000000000"


def recognises(record: Json) -> bool:
    return any("sender" in message for message in as_dicts(record.get("chat_messages")))


def read(records: list[Json], out: Transcript) -> None:
    out.omits("Claude.ai exports no system prompt, tools or images")
    out.wire, out.title = "messages", as_text(records[0].get("name"))
    out.model = as_text(records[0].get("model"))
    messages = listed(records[0], "chat_messages")
    # An edit or a retry starts a branch. Older exports name no parents.
    parents = (message.get("parent_message_uuid") or "" for message in messages)
    links = zip(messages, parents, strict=True)
    for index in sorted(live_branch((m.get("uuid"), None if p == _ROOT else p) for m, p in links)):
        message = messages[index]
        content = blocks(message.get("content") or message.get("text"))
        time = epoch(message.get("created_at"))
        if message.get("sender") == "assistant":
            _add_turn(out, content, time, str(index))
        else:
            files = [each.get("extracted_content") for each in as_dicts(message.get("attachments"))]
            out.output(files, time)
            role = "user" if message.get("sender") == "human" else None
            out.message({"role": role, "content": content}, time)


def _add_turn(out: Transcript, content: list[Json], time: float | None, key: str) -> None:
    results = 0
    for block in content:
        time = epoch(block.get("start_timestamp")) or time
        if block["type"] == "tool_result":
            # Its blocks are the app's own kinds, such as `knowledge`, so only their text is kept.
            out.result(block.get("tool_use_id"), block.get("content"), time)
            results += 1
        elif block["type"] in ("text", "thinking", "tool_use"):
            out.message({"role": "assistant", "content": [block]}, time, f"{key}.{results}")
