"""OpenAI Responses: what each type of item is, and how its text is read and replaced."""

from typing import Any

from foldline._base.history import FRAMING_TOKENS, Call, Message, Result, Role
from foldline._base.jsonutil import Json, as_dict, as_dicts, as_text
from foldline._base.plan import OWN_TEXT, Edit
from foldline._wire import content

TEXT = "input_text"
_ROLES: dict[str, Role] = {"system": "system", "developer": "system", "assistant": "assistant"}
# Item types that the client adds without a role. Other roleless items count as the model's.
_NOTICES = (
    "additional_tools",
    "compaction_trigger",
    "configuration_update",
    "current_time_reminder",
    "reasoning_deadline",
)
_CARRIED = ("additional_tools", "compaction", "configuration_update")
_ARGUMENTS = ("arguments", "input", "action", "actions", "operation", "code")
_BOOKKEEPING = ("id", "call_id", "status")
# A computer call's output must be a screenshot, so one that is left out becomes a single pixel.
_PIXEL = (
    "data:image/png;base64,"
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)


def kind_of(raw: Any) -> str:
    item = as_dict(raw)
    if kind := as_text(item.get("type")):
        return kind
    return "item_reference" if "id" in item and "role" not in item else "message"


def listed(body: Json) -> list[Any]:
    items = body.get("input")
    if isinstance(items, str):
        return [{"role": "user", "content": items}]
    return items if isinstance(items, list) else []


def without_id(raw: Any) -> Any:
    """Drop the id, which ties an item to its reasoning, where the item's type allows that."""
    if kind_of(raw) not in ("message", "function_call", "custom_tool_call"):
        return raw
    return {key: value for key, value in raw.items() if key != "id"}


def read(raw: Any) -> Message:
    if not isinstance(raw, dict):
        return Message(raw, "user", other=content.as_json(raw))
    kind = kind_of(raw)
    if kind == "message":
        return _with_content(raw, _ROLES.get(as_text(raw.get("role")), "user"), raw.get("content"))
    if kind == "reasoning":
        parts = [*as_dicts(raw.get("summary")), *as_dicts(raw.get("content"))]
        text = "\n".join(as_text(part.get("text")) for part in parts)
        sealed = max(content.sealed_tokens(raw.get("encrypted_content")) - len(text) // 4, 0)
        return Message(raw, "assistant", reasoning=text, extra_tokens=sealed)
    if _is_output(kind):
        return _read_output(raw, kind)
    if id := _call_id(raw, kind):
        value = next((raw[name] for name in _ARGUMENTS if raw.get(name) is not None), "")
        arguments = value if isinstance(value, str) else content.unknown(value)[0]
        call = Call(id, as_text(raw.get("name")) or kind.removesuffix("_call"), arguments)
        # A program's calls belong to the round that started it, however many requests it takes.
        by_program = as_dict(raw.get("caller")).get("type") == "program"
        return Message(raw, "tool" if by_program else "assistant", calls=(call,))
    if kind == "image_generation_call" and as_text(raw.get("result")):
        return _with_content(raw, "assistant", attachments(raw))
    other, sealed = _unknown(raw)
    role = (
        "system" if kind in _NOTICES else _ROLES.get(as_text(raw.get("role", "assistant")), "user")
    )
    return Message(raw, role, other=other, extra_tokens=sealed, carried=kind in _CARRIED)


def edited(raw: Json, edit: Edit) -> Json:
    kind = kind_of(raw)
    if kind == "computer_call_output":
        if edit.detached:
            return raw | {"output": {"type": "computer_screenshot", "image_url": _PIXEL}}
        copy = edit.images.get(0)
        return raw | {"output": content.with_image(raw["output"], copy)} if copy else raw
    if kind == "image_generation_call":
        return raw | {"result": None} if edit.detached else raw
    if kind == "shell_call_output":
        text = "\n".join(filter(None, [edit.texts.get(0, _printed(raw)), edit.note]))
        last = (as_dicts(raw.get("output")) or [{}])[-1]
        return raw | {"output": [last | {"stdout": text, "stderr": ""}]}
    name, slot = ("content", OWN_TEXT) if kind == "message" else (_output_field(kind), 0)
    if name not in raw:
        return raw
    held = content.with_text(raw[name], edit.texts[slot], TEXT) if slot in edit.texts else raw[name]
    held = content.reattacher(edit, TEXT)(held)
    if edit.note and kind != "message" and isinstance(held, str):
        return raw | {name: f"{held}\n{edit.note}"}  # Some outputs can only be a string.
    return raw | {name: content.with_note(held, edit.note, TEXT)}


def attachments(raw: Json) -> list[Json]:
    if kind_of(raw) == "image_generation_call" and as_text(raw.get("result")):
        uri = f"data:image/{as_text(raw.get('output_format')) or 'png'};base64,{raw['result']}"
        return [{"type": "input_image", "image_url": uri, "detail": "auto"}]
    held = raw.get("content") if kind_of(raw) == "message" else _output(raw, kind_of(raw))
    return [part for part in content.parts(held) if content.attachment(part)]


def _is_output(kind: str) -> bool:
    return kind.endswith("_output") or kind == "mcp_approval_response"


def _call_id(raw: Json, kind: str) -> str:
    """The id by which the client answers it. A call that the server runs itself has none."""
    if kind == "mcp_approval_request":
        return as_text(raw.get("id"))
    return as_text(raw.get("call_id")) if kind.endswith("_call") or kind == "program" else ""


def _with_content(raw: Json, role: Role, held: Any) -> Message:
    text, found, other, extra = content.read(held)
    return Message(raw, role, text, attachments=found, other=other, extra_tokens=extra)


def _read_output(raw: Json, kind: str) -> Message:
    message = _with_content(raw, "tool", _output(raw, kind))
    if _output_field(kind) not in raw:
        message.other, message.extra_tokens = _unknown(raw)
    elif kind == "shell_call_output":
        message.extra_tokens += 8 * FRAMING_TOKENS * len(as_dicts(raw["output"]))
    id = as_text(raw.get("call_id") or raw.get("approval_request_id") or raw.get("id"))
    outcomes = (as_dict(each.get("outcome")) for each in as_dicts(raw.get("output")))
    failed = raw.get("status") == "failed" or any(each.get("exit_code") for each in outcomes)
    message.text, message.results = "", (Result(id, message.text, failed),)
    return message


def _output(raw: Json, kind: str) -> Any:
    """An output item's result, as content."""
    if kind == "computer_call_output":
        return [{"detail": "auto"} | as_dict(raw.get("output")) | {"type": "input_image"}]
    return _printed(raw) if kind == "shell_call_output" else raw.get(_output_field(kind))


def _output_field(kind: str) -> str:
    return "result" if kind == "program_output" else "output"


def _printed(raw: Json) -> str:
    runs = as_dicts(raw.get("output"))
    streams = (as_text(run.get(name)) for run in runs for name in ("stdout", "stderr"))
    return "\n".join(filter(None, streams))


def _unknown(raw: Json) -> tuple[str, int]:
    return content.unknown({key: value for key, value in raw.items() if key not in _BOOKKEEPING})
