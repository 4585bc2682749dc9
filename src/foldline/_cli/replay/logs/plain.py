"""Plain messages of any wire format: a list of them, a request, or a line of `foldline export`."""

from typing import Any

from foldline._base.jsonutil import Json, as_dict, as_dicts, as_text
from foldline._cli.replay.logs.content import chat_tool, epoch
from foldline._cli.replay.logs.transcript import BadRecord, Transcript, is_result
from foldline._wire import WIRES

_ROLES = ("system", "developer", "user", "assistant", "tool")
# The kinds of Responses item that are not messages.
_ITEMS = ("_call", "_output", "reasoning", "compaction", "additional_tools")


def recognises(record: Json) -> bool:
    messages = [record, *as_dicts(record.get("messages")), *as_dicts(record.get("input"))]
    return any(each.get("role") in _ROLES and "content" in each for each in messages)


def read(records: list[Json], out: Transcript) -> None:
    bare = "role" in records[0] or not {"messages", "input"} & records[0].keys()
    request = {"messages": records} if bare else records[0]
    field = "messages" if "messages" in request else "input"
    if not isinstance(request[field], list):
        raise BadRecord(0, f'"{field}" is not a list')
    if request.get("previous_response_id"):
        raise BadRecord(0, "the request continues a response that only the server holds")
    items, tools = request[field], as_dicts(request.get("tools"))
    responses = field == "input" or any(map(_is_item, items))
    wire = "responses" if responses else as_text(request.get("wire"))
    out.wire, out.model = wire if wire in WIRES else "", as_text(request.get("model"))
    out.tools = tools if responses else list(map(chat_tool, tools))
    out.system(request.get("system") or request.get("instructions"), None)
    if "wire" in request:
        out.omits("`foldline export` holds no system prompt or tools")
    times = dict(enumerate(request["times"])) if isinstance(request.get("times"), list) else {}
    reply = 0
    for index, item in enumerate(items):
        if fault := _fault(item):
            raise BadRecord(index if bare else 0, f"message {index + 1} {fault}")
        time = epoch(times.get(index) or item.get("timestamp"))
        if not responses:
            out.message(item, time)
        elif item.get("type") == "compaction":
            out.compacted()
        elif item.get("type") == "additional_tools":
            out.tools += as_dicts(item.get("tools"))
        else:
            # The model's items in a row are one reply.
            reply += is_result(item) or item.get("role", "assistant") != "assistant"
            out.item(item if _is_item(item) else item | {"type": "message"}, time, str(reply))


def _is_item(message: Any) -> bool:
    return as_text(as_dict(message).get("type")).endswith(_ITEMS)


def _fault(message: Any) -> str:
    """Why a message is invalid, if it is. Every item is a message, so none may be skipped."""
    role = as_dict(message).get("role")
    if role not in _ROLES and not _is_item(message):
        found = f"the role {role[:40]!r}" if isinstance(role, str) else "no role"
        return f"has {found}; expected one of {', '.join(_ROLES)}"
    # Other libraries' messages look alike, but hold their text and calls in other ways.
    for block in as_dicts(message.get("content")):
        kind = as_text(block.get("type"))
        if not kind or ("tool" in kind and not kind.endswith(("tool_use", "tool_result"))):
            return f"has a part of type {kind[:40]!r}, which no wire format has"
    if unread := sorted(
        {"parts", "toolCalls", "function_call"} & {k for k in message if message[k]}
    ):
        return f'has "{unread[0]}", which is not read'
    calls = message.get("tool_calls") or []
    whole = calls == as_dicts(calls) and all({"function", "custom"} & each.keys() for each in calls)
    return "" if whole else 'has "tool_calls" that are not a list of Chat Completions calls'
