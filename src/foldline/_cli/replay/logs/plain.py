"""Plain messages in Chat's or Anthropic's shape: a list of them, or a request that holds one."""

from typing import Any

from foldline._base.jsonutil import Json, as_dict, as_dicts, as_text
from foldline._cli.replay.logs.content import epoch
from foldline._cli.replay.logs.transcript import BadRecord, Transcript

_ROLES = ("system", "developer", "user", "assistant", "tool")


def recognises(record: Json) -> bool:
    messages = [record, *as_dicts(record.get("messages"))]
    return any(each.get("role") in _ROLES and "content" in each for each in messages)


def read(records: list[Json], out: Transcript) -> None:
    bare = "role" in records[0] or "messages" not in records[0]
    request = {"messages": records} if bare else only_conversation(records)
    out.model = as_text(request.get("model"))
    out.tools = [_chat_tool(tool) for tool in as_dicts(request.get("tools"))]
    out.system(request.get("system"), None)
    for index, message in enumerate(request["messages"]):
        if fault := _fault(message):
            raise BadRecord(index if bare else 0, f"message {index + 1} {fault}")
        out.message(message, epoch(message.get("timestamp")))


def only_conversation(records: list[Json]) -> Json:
    """The file's one object, which has a list of `messages`."""
    if len(records) > 1:
        raise BadRecord(1, "more follows the conversation; give each one a file of its own")
    if not isinstance(records[0].get("messages"), list):
        raise BadRecord(0, '"messages" is not a list')
    return records[0]


def _fault(message: Any) -> str:
    """Why a message is invalid, if it is. Every item is a message, so none may be skipped."""
    role = as_dict(message).get("role")
    if role not in _ROLES:
        found = f"the role {role[:40]!r}" if isinstance(role, str) else "no role"
        return f"has {found}; expected one of {', '.join(_ROLES)}"
    calls = message.get("tool_calls") or []
    return "" if calls == as_dicts(calls) else 'has "tool_calls" that are not a list of objects'


def _chat_tool(tool: Json) -> Json:
    if "function" in tool or "name" not in tool:
        return tool
    function = {key: tool[key] for key in ("name", "description") if key in tool}
    schema = tool.get("input_schema") or tool.get("parameters") or {"type": "object"}
    return {"type": "function", "function": function | {"parameters": schema}}
