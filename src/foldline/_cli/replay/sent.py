"""A log's history in the wire format that its agent sent. Readers give Chat Completions."""

from collections.abc import Callable
from itertools import takewhile

from foldline._base.jsonutil import Json, as_dict, as_text, parsed
from foldline._cli.replay.logs.transcript import NATIVE, Log
from foldline._wire import WIRES, content
from foldline._wire.base import Tool


def as_sent(log: Log) -> tuple[Json, list[int]]:
    """The request body, and how many of its items precede each message and the end."""
    wire, items, places = WIRES[log.wire], list[Json](), [0]
    body: Json = {"model": log.model, wire.history_field: items}
    if log.tools:
        body["tools"] = [_declared(log.wire, tool) for tool in log.tools]
    if log.wire == "messages" and any(usage.written_for_hour for usage in log.usages.values()):
        # The planner reads the cache's lifetime from the request.
        body["cache_control"] = {"type": "ephemeral", "ttl": "1h"}
    for message in log.messages:
        leads = message["role"] == "system" and not items and message is not log.messages[-1]
        if leads and log.wire == "messages":
            body["system"] = [*body.get("system", []), *content.parts(message["content"])]
        else:
            _WRITERS[log.wire](message, items)
        places.append(len(items))
    return body, places


def _declared(wire: str, tool: Json) -> Json:
    if wire == "chat" or not (function := as_dict(tool.get("function"))):
        return tool
    name, description = as_text(function.get("name")), as_text(function.get("description"))
    return WIRES[wire].declaration(Tool(name, description, as_dict(function.get("parameters"))))


def _chat(message: Json, items: list[Json]) -> None:
    items.append({key: value for key, value in message.items() if key != NATIVE})


def _messages(message: Json, items: list[Json]) -> None:
    role, blocks = message["role"], list(map(_block, content.parts(message["content"])))
    if role == "tool":
        logged = _native(message, "tool_result") or [{"content": message["content"]}]
        result = {"type": "tool_result", "tool_use_id": message["tool_call_id"]}
        role, blocks = "user", [logged[0] | result]
    elif role == "assistant":
        thinking = _native(message, "thinking")
        if not thinking and (text := message.get("reasoning_content")):
            thinking = [{"type": "thinking", "thinking": text, "signature": ""}]
        blocks = [*thinking, *blocks, *map(_tool_use, message.get("tool_calls", []))]
    # Between two replies go one user message, with all results and words, and one system message.
    since = takewhile(lambda item: item["role"] != "assistant", reversed(items))
    if same := next((item for item in since if item["role"] == role), None):
        same["content"] += blocks
    else:
        items.append({"role": role, "content": blocks})


def _block(part: Json) -> Json:
    if content.is_text(part):
        return part
    if (url := part["image_url"]["url"]).startswith("data:"):
        return content.with_image({"type": "image"}, url)
    return {"type": "image", "source": {"type": "url", "url": url}}


def _tool_use(call: Json) -> Json:
    name, arguments = call["function"]["name"], parsed(call["function"]["arguments"])
    return {"type": "tool_use", "id": call["id"], "name": name, "input": arguments}


def _responses(message: Json, items: list[Json]) -> None:
    role = message["role"]
    if role == "tool":
        made = {"type": "function_call_output", "output": message["content"]}
        output = (_native(message, "_output") or [made])[0]
        items.append(output | {"call_id": message["tool_call_id"]})
        return
    if logged := _native(message, "message", "reasoning", "_call"):
        items += logged
        return
    if text := message.get("reasoning_content"):
        items.append({"type": "reasoning", "summary": [{"type": "summary_text", "text": text}]})
    kind = "output_text" if role == "assistant" else "input_text"
    parts = [
        {"type": kind, "text": part["text"]}
        if content.is_text(part)
        else {"type": "input_image", "image_url": part["image_url"]["url"]}
        for part in content.parts(message["content"])
    ]
    if parts:
        role = "developer" if role == "system" else role
        items.append({"type": "message", "role": role, "content": parts})
    for call in message.get("tool_calls", []):
        items.append({"type": "function_call", "call_id": call["id"], **call["function"]})


def _native(message: Json, *kinds: str) -> list[Json]:
    """An agent may log in one format and send another, so each writer takes only its own kinds."""
    return [each for each in message.get(NATIVE, []) if each["type"].endswith(kinds)]


_WRITERS: dict[str, Callable[[Json, list[Json]], None]] = {
    "chat": _chat,
    "messages": _messages,
    "responses": _responses,
}
