"""OpenAI Responses. History under an id that this provider did not issue is taken on trust."""

from collections.abc import Collection, Iterator, Mapping
from itertools import pairwise

from .errors import InvalidError, require
from .prompt import Part, Prompt, attachment, call, digest, frame, image, is_json, text, unknown
from .script import Say, Seen, deltas, spelled

OVERFLOW = "responses"
MAX_IMAGES = 500
ARGUMENTS = {"function_call": "arguments", "custom_tool_call": "input"}
# An item made with reasoning has this in its id, before the id of that reasoning.
AFTER = "_after_"


def read(body: dict, headers: Mapping[str, str], rules: Collection[str]) -> Prompt:
    limit = body.get("max_output_tokens")
    require(limit is None or limit >= 16, "Invalid 'max_output_tokens': expected a value >= 16.")
    held = [name for name in ("previous_response_id", "conversation") if body.get(name)]
    require(len(held) < 2, "Mutually exclusive parameters: 'previous_response_id', 'conversation'.")
    items = _items(body)
    _check_ids(items, stored=body.get("store") is not False)
    _check_reasoning(items)
    require(
        all(item["type"] != "compaction_trigger" for item in items[:-1]),
        "The 'compaction_trigger' item must be the final input item.",
    )
    if not held and all(item["type"] != "item_reference" for item in items):
        _check_pairing(items)
        require(
            any(item.get("role") == "user" or item["type"] == "compaction" for item in items),
            "No user query found in input.",
        )

    prompt = Prompt(output_limit=limit or 0)
    for tool in _flat(body.get("tools") or []):
        prompt.declare(tool.get("name") or tool["type"], tool)
    if body.get("instructions"):
        prompt.parts += [frame("system"), text(body["instructions"])]
    for at, item in enumerate(items):
        _read_item(prompt, item, f"input[{at}]")
    return prompt


def with_history(body: dict, stored: Mapping[str, list[dict] | None]) -> dict:
    """The request with the items that it inherits. `stored` has None for a reply not kept."""
    if (id := body.get("previous_response_id")) not in stored or body.get("conversation"):
        return body
    require(stored[id] is not None, f"Previous response with id '{id}' not found.")
    return body | {"previous_response_id": None, "input": [*stored[id], *_items(body)]}


def keep(body: dict, reply: dict, stored: dict[str, list[dict] | None]) -> None:
    body = with_history(body, stored)
    if not body.get("previous_response_id"):
        stored[reply["id"]] = [*_items(body), *reply["output"]] if reply["store"] else None


def _items(body: dict) -> list[dict]:
    items = body.get("input") or []
    if isinstance(items, str):
        items = [{"role": "user", "content": items}]
    return [{"type": "message" if "role" in item else "item_reference"} | item for item in items]


def _flat(tools: list[dict]) -> Iterator[dict]:
    for tool in tools:
        if tool["type"] == "namespace":
            yield from (inner | {"namespace": tool["name"]} for inner in tool["tools"])
        else:
            require(tool["type"] != "function" or "name" in tool, "Missing 'tools[].name'.")
            yield tool


def _from_model(item: dict) -> bool:
    kind = item["type"]
    return item.get("role") == "assistant" or kind in ("reasoning", "program") or _is_call(kind)


def _is_call(kind: str) -> bool:
    return kind.endswith("_call")


def _check_ids(items: list[dict], stored: bool) -> None:
    used: set[str] = set()
    for item in items:
        if not (item_id := item.get("id")):
            continue
        require(item_id not in used, f"Duplicate item found with id {item_id}.")
        used.add(item_id)
        if not stored and item["type"] in ("reasoning", "item_reference"):
            require(
                item.get("encrypted_content"),
                f"Item with id '{item_id}' not found. "
                "Items are not persisted when `store` is set to false.",
                404,
            )


def _check_reasoning(items: list[dict]) -> None:
    present: set[str] = set()
    for item, follower in pairwise([*items, {"type": "end"}]):
        kind, item_id = item["type"], item.get("id") or ""
        if kind == "reasoning":
            require(item.get("summary") is not None, "Missing required parameter: 'summary'.")
            # Where both ids were issued here, the follower must be this item's own.
            ours = item_id.startswith("rs_fake") and "_fake" in (follower.get("id") or "")
            require(
                _from_model(follower) and (not ours or follower["id"].endswith(AFTER + item_id)),
                f"Item '{item_id}' of type 'reasoning' was provided "
                "without its required following item.",
            )
            present.add(item_id)
        elif needed := item_id.partition(AFTER)[2]:
            require(
                needed in present,
                f"Item '{item_id}' of type '{kind}' was provided "
                f"without its required 'reasoning' item: '{needed}'.",
            )


def _check_pairing(items: list[dict]) -> None:
    used: set[str] = set()
    waiting: dict[str, str] = {}  # call id -> the type of output it needs
    for item in items:
        kind, call_id = item["type"], item.get("call_id")
        if kind == "local_shell_call_output":
            call_id = call_id or item["id"]
        if kind in ARGUMENTS or (call_id and (_is_call(kind) or kind == "program")):
            require(item["call_id"] not in used, f"Duplicate call_id found: {call_id}.")
            used.add(call_id)
            waiting[call_id] = f"{kind}_output".replace("tool_search_call", "tool_search")
        elif kind.endswith("_call_output") or (call_id and kind.endswith("_output")):
            require(
                waiting.pop(call_id, None) == kind,
                f"No tool call found for {kind.replace('_', ' ')} with call_id {call_id}.",
            )
    if waiting:
        raise InvalidError(f"No tool output found for function call {next(iter(waiting))}.")


def _read_item(prompt: Prompt, item: dict, where: str) -> None:
    kind = item["type"]
    prompt.parts.append(frame(item.get("role") or kind, item.get("call_id") or item.get("phase")))
    if _from_model(item):
        prompt.results.clear()
    if kind == "message":
        parts = _content(item["content"], item["role"], where)
        require(parts and all(p.tokens for p in parts), f"'{where}.content' must not be empty.")
    elif kind in ARGUMENTS:
        arguments = item[ARGUMENTS[kind]]
        require(
            kind != "function_call" or is_json(arguments),
            f"Invalid '{where}.arguments': must be valid JSON.",
        )
        parts = [call(item["call_id"], item["name"], arguments)]
    elif kind.removesuffix("_output") in ARGUMENTS:
        parts = _content(item["output"], "tool", where)
        prompt.results.append("\n".join(part.text for part in parts))
    elif kind in ("reasoning", "compaction"):
        blocks = [*item.get("summary", ()), *(item.get("content") or ())]
        words = "\n".join(block["text"] for block in blocks)
        parts = [text(words, "thinking", item.get("encrypted_content") or "")]
    elif kind == "additional_tools":
        for tool in _flat(item["tools"]):
            prompt.declare(tool.get("name") or tool["type"], tool)
        parts = []
    elif kind == "computer_call_output":
        parts = [_image(item["output"])]
    else:
        parts = [unknown(item)]
    prompt.parts += parts


def _content(content: str | list[dict], role: str, where: str) -> list[Part]:
    if isinstance(content, str):
        return [text(content)]
    allowed = ("input_text", "input_image", "input_file")
    if role == "assistant":
        allowed = ("output_text", "refusal")
    parts = []
    for block in content:
        kind = block["type"]
        require(kind in allowed, f"Invalid value in '{where}': '{kind}'. Supported: {allowed}.")
        if kind == "input_image":
            parts.append(_image(block))
        elif kind == "input_file":
            parts.append(attachment(block))
        else:
            parts.append(text(block["refusal" if kind == "refusal" else "text"]))
    return parts


def _image(block: dict) -> Part:
    return image(block.get("image_url") or f"id:{block['file_id']}", block.get("detail") or "auto")


def _opening(response_id: str, body: dict) -> dict:
    return {
        "id": response_id,
        "object": "response",
        "created_at": 1_700_000_000,
        "model": body.get("model", "fake"),
        "status": "in_progress",
        "error": None,
        "incomplete_details": None,
        "output": [],
        "parallel_tool_calls": body.get("parallel_tool_calls", True),
        "previous_response_id": body.get("previous_response_id"),
        "store": body.get("store") is not False,
        "tool_choice": body.get("tool_choice", "auto"),
        "tools": body.get("tools") or [],
        "usage": None,
    }


def reply(seen: Seen, say: Say, output: int, rules: Collection[str]) -> dict:
    return _opening(f"resp_fake{seen.number}", seen.body) | {
        "status": "completed",
        "output": list(_output(seen, say)),
        "usage": {
            "input_tokens": seen.tokens,
            "input_tokens_details": {
                "cached_tokens": seen.cached,
                "cache_write_tokens": seen.written,
            },
            "output_tokens": output,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": seen.tokens + output,
        },
    }


def _output(seen: Seen, say: Say) -> Iterator[dict]:
    items, stem, after = _items(seen.body), f"fake{seen.number}", ""
    sealed = {"encrypted_content": digest(stem, say.thinking)}
    if items and items[-1]["type"] == "compaction_trigger":
        yield {"type": "compaction", "id": f"cmp_{stem}"} | sealed
        return
    if say.thinking:
        summary = [{"type": "summary_text", "text": say.thinking}]
        yield {"type": "reasoning", "id": f"rs_{stem}", "summary": summary} | sealed
        after = f"{AFTER}rs_{stem}"
    if say.text or not say.calls:
        yield {
            "type": "message",
            "id": f"msg_{stem}{after}",
            "role": "assistant",
            "status": "completed",
            "phase": "commentary" if say.calls else "final_answer",
            "content": [{"type": "output_text", "text": say.text, "annotations": []}],
        }
    holders = [seen.body, *(item for item in items if item["type"] == "additional_tools")]
    declared = {tool.get("name"): tool for h in holders for tool in _flat(h.get("tools") or [])}
    for at, (name, arguments) in enumerate(say.calls):
        tool = declared.get(name, {})
        kind, prefix = "function_call", "fc"
        if tool.get("type") == "custom":
            kind, prefix = "custom_tool_call", "ctc"
            if isinstance(arguments, dict) and list(arguments) == ["input"]:
                arguments = arguments["input"]
        yield {
            "type": kind,
            "id": f"{prefix}_{stem}n{at}{after}",
            "call_id": f"call_{stem}n{at}",
            "name": name,
            ARGUMENTS[kind]: spelled(arguments),
            "status": "completed",
        } | ({"namespace": tool["namespace"]} if "namespace" in tool else {})


def stream(body: dict, whole: dict) -> list[dict]:
    opening = _opening(whole["id"], body)
    events = [("created", {"response": opening}), ("in_progress", {"response": opening})]
    for index, item in enumerate(whole["output"]):
        place = {"output_index": index}
        events.append(("output_item.added", place | {"item": _begun(item)}))
        events += [(name, place | {"item_id": item["id"]} | data) for name, data in _steps(item)]
        events.append(("output_item.done", place | {"item": item}))
    events.append(("completed", {"response": whole}))
    return [
        {"type": f"response.{name}", "sequence_number": number} | data
        for number, (name, data) in enumerate(events)
    ]


def _begun(item: dict) -> dict:
    """An item as it is announced. Even its encrypted content is complete only when it is done."""
    empty = {"content": [], "summary": [], "arguments": "", "input": "", "encrypted_content": ""}
    empty["status"] = "in_progress"
    return {name: empty.get(name, value) for name, value in item.items()}


def _steps(item: dict) -> Iterator[tuple[str, dict]]:
    kind = item["type"]
    if kind in ARGUMENTS:
        name = ARGUMENTS[kind]
        yield from ((f"{kind}_{name}.delta", {"delta": piece}) for piece in deltas(item[name]))
        yield f"{kind}_{name}.done", {name: item[name]}
        return
    if kind == "message":
        part, place, extra = item["content"][0], {"content_index": 0}, {"logprobs": []}
        outer, inner = "content_part", "output_text"
    elif kind == "reasoning":
        part, place, extra = item["summary"][0], {"summary_index": 0}, {}
        outer, inner = "reasoning_summary_part", "reasoning_summary_text"
    else:
        return
    yield f"{outer}.added", place | {"part": part | {"text": ""}}
    yield from ((f"{inner}.delta", place | extra | {"delta": p}) for p in deltas(part["text"]))
    yield f"{inner}.done", place | extra | {"text": part["text"]}
    yield f"{outer}.done", place | {"part": part}


def failure(sent: list, error: dict) -> list[dict]:
    brief = {"code": error["code"] or "server_error", "message": error["message"]}
    response = sent[0]["response"] if sent else _opening("resp_refused", {})
    events = [] if sent else [{"type": "response.created", "response": response}]
    # The SDK's types put the fields at the top; the SDK's stream raises only on a nested `error`.
    events.append({"type": "error", "param": None, "error": error} | brief)
    failed = response | {"status": "failed", "error": brief}
    events.append({"type": "response.failed", "response": failed})
    return [event | {"sequence_number": at} for at, event in enumerate(events, len(sent))]
