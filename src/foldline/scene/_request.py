"""Put a scene, and the tool for saying nothing, into a request of any wire."""

from typing import Any

from .._base.errors import FoldlineError

KEEP_SILENT = "keep_silent"
_DESCRIPTION = (
    "Send nothing to the chat. Call this, and write no text, when the current message is not "
    "for you and you have nothing to add."
)
# For each wire: the field that holds the history, and the type of a text part.
_WIRES = {
    "chat": ("messages", "text"),
    "messages": ("messages", "text"),
    "responses": ("input", "input_text"),
}


def with_scene(
    request: dict[str, Any], scene: str, *, wire: str = "chat", keep_silent: bool = False
) -> dict[str, Any]:
    """A copy of the request that ends with the scene. The caller's history is left as it was."""
    _require_wire(wire)
    field, kind = _WIRES[wire]
    history = request.get(field)
    if wire == "responses" and isinstance(history, str):
        history = [{"role": "user", "content": history}]
    if not isinstance(history, list) or not all(isinstance(each, dict) for each in history[-1:]):
        raise FoldlineError(f"A {wire} request needs a list of messages in `{field}`.")
    history = list(history)
    last = history.pop() if history and history[-1].get("role") == "user" else {"role": "user"}
    content = last.get("content") or []
    parts = [{"type": kind, "text": content}] if isinstance(content, str) else content
    last = last | {"content": [*parts, {"type": kind, "text": scene}]}
    request = request | {field: [*history, last]}
    tools = request.get("tools") or []
    if keep_silent and all(t.get("function", t).get("name") != KEEP_SILENT for t in tools):
        request["tools"] = [*tools, keep_silent_tool(wire)]
    return request


def keep_silent_tool(wire: str = "chat") -> dict[str, Any]:
    """The tool's declaration. When the model calls it, send nothing."""
    _require_wire(wire)
    tool = {"name": KEEP_SILENT, "description": _DESCRIPTION}
    schema = {"type": "object", "properties": {}}
    if wire == "messages":
        return tool | {"input_schema": schema}
    function = tool | {"parameters": schema}
    return {"type": "function"} | ({"function": function} if wire == "chat" else function)


def _require_wire(wire: str) -> None:
    if wire not in _WIRES:
        raise FoldlineError(f"Unknown wire {wire!r}: use one of {', '.join(_WIRES)}.")
