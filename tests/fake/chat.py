"""OpenAI Chat Completions."""

from collections.abc import Collection, Iterator, Mapping

from . import dialects
from .errors import InvalidError, require
from .prompt import Part, Prompt, attachment, call, frame, image, is_json, text
from .script import Say, Seen, deltas, spelled

OVERFLOW = "openai"
MAX_IMAGES = 500
ROLES = ("system", "developer", "user", "assistant", "tool")


def read(body: dict, headers: Mapping[str, str], rules: Collection[str]) -> Prompt:
    prompt = Prompt(output_limit=_output_limit(body))
    for tool in body.get("tools") or ():
        prompt.declare(tool[tool["type"]]["name"], tool)
    require(len(set(prompt.tools)) == len(prompt.tools), "Tool names must be unique.")
    require(
        prompt.tools or not body.get("tool_choice"),
        "'tool_choice' is only allowed when 'tools' are specified.",
    )
    require(
        body.get("stream") or not body.get("stream_options"),
        "The 'stream_options' parameter is only allowed when 'stream' is enabled.",
    )
    messages = body["messages"]
    for at, message in enumerate(messages):
        _read_message(prompt, message, f"messages[{at}]")
    _check_pairing(messages)
    require(any(m["role"] == "user" for m in messages), "No user query found in messages.")
    for rule in sorted(rules):
        dialects.RULES[rule](body)
    return prompt


def _output_limit(body: dict) -> int:
    for name in ("max_completion_tokens", "max_tokens"):
        if body.get(name) is not None:
            require(body[name] >= 1, f"Invalid '{name}': integer below minimum value.")
            return body[name]
    return 0


def _read_message(prompt: Prompt, message: dict, where: str) -> None:
    role, calls = message["role"], message.get("tool_calls")
    require(role in ROLES, f"Invalid value for '{where}.role': '{role}'.")
    require(calls != [], f"Invalid '{where}.tool_calls': empty array.")
    require(role == "assistant" or not calls, f"Unknown parameter: '{where}.tool_calls'.")
    content = message.get("content")
    if isinstance(content, str):
        content = [{"type": "text", "text": content}]
    parts = [_part(block, role, where) for block in content or ()]
    # A tool may print nothing; anyone else must say or do something.
    empty = not parts or (role != "tool" and any(p.kind == "text" and not p.text for p in parts))
    require(calls or not empty, f"Invalid value for '{where}.content': must not be empty.")

    prompt.parts.append(frame(role, message.get("tool_call_id") or message.get("name")))
    if message.get("reasoning_content"):
        prompt.parts.append(text(message["reasoning_content"], "thinking"))
    prompt.parts += [part for part in parts if part.tokens]
    prompt.parts += [_call(entry, where) for entry in calls or ()]
    if role == "assistant":
        prompt.results.clear()
    elif role == "tool":
        prompt.results.append("\n".join(part.text for part in parts))


def _part(block: dict, role: str, where: str) -> Part:
    kind = block["type"]
    if kind in ("text", "refusal"):
        return text(block[kind])
    if kind == "thinking" and role == "assistant":
        return text("".join(part["text"] for part in block[kind]), "thinking")
    require(role == "user", f"Invalid '{where}': only user messages may hold '{kind}' content.")
    if kind == "image_url":
        return image(block[kind]["url"], block[kind].get("detail") or "auto")
    require(kind in ("file", "input_audio"), f"Invalid value for '{where}.content': '{kind}'.")
    return attachment(block)


def _call(entry: dict, where: str) -> Part:
    if entry["type"] == "custom":
        return call(entry["id"], entry["custom"]["name"], entry["custom"]["input"])
    name, arguments = entry["function"]["name"], entry["function"]["arguments"]
    require(is_json(arguments), f"Invalid '{where}.tool_calls': arguments must be valid JSON.")
    return call(entry["id"], name, arguments)


def _check_pairing(messages: list[dict]) -> None:
    used: set[str] = set()
    waiting: list[str] = []
    for message in [*messages, {"role": "end"}]:
        if message["role"] == "tool":
            require(
                message["tool_call_id"] in waiting,
                "Invalid parameter: messages with role 'tool' must be a response to a preceeding "
                "message with 'tool_calls'.",
            )
            waiting.remove(message["tool_call_id"])
            continue
        if waiting:
            raise InvalidError(
                "An assistant message with 'tool_calls' must be followed by tool messages "
                "responding to each 'tool_call_id'. The following tool_call_ids did not have "
                f"response messages: {', '.join(waiting)}"
            )
        for entry in message.get("tool_calls") or ():
            require(entry["id"] not in used, f"Duplicate value for 'tool_call_id': {entry['id']}")
            used.add(entry["id"])
            waiting.append(entry["id"])


def reply(seen: Seen, say: Say, output: int, rules: Collection[str]) -> dict:
    message: dict = {"role": "assistant", "content": say.text or (None if say.calls else "")}
    if say.thinking or "deepseek" in rules:
        message |= _thinking(seen.body, say, rules)
    if say.calls:
        message["tool_calls"] = [
            {
                "id": f"call_fake{seen.number}n{at}",
                "type": "function",
                "function": {"name": name, "arguments": spelled(arguments)},
            }
            for at, (name, arguments) in enumerate(say.calls)
        ]
        if "gemini" in rules:
            first = message["tool_calls"][0]
            signature = dialects.thought_signature(first["id"])
            first["extra_content"] = {"google": {"thought_signature": signature}}
    finish = "tool_calls" if say.calls else "stop"
    return {
        "id": f"chatcmpl-fake{seen.number}",
        "object": "chat.completion",
        "created": 1_700_000_000,
        "model": seen.body.get("model", "fake"),
        "choices": [
            {"index": index, "message": message, "finish_reason": finish}
            for index in range(seen.body.get("n") or 1)
        ],
        "usage": {
            "prompt_tokens": seen.tokens,
            "completion_tokens": output,
            "total_tokens": seen.tokens + output,
            "prompt_tokens_details": {"cached_tokens": seen.cached},
        },
    }


def _thinking(body: dict, say: Say, rules: Collection[str]) -> dict:
    words = say.thinking or "Let me think."
    if "mistral-api" in rules:
        thought = {"type": "thinking", "thinking": [{"type": "text", "text": words}]}
        return {"content": [thought, *[{"type": "text", "text": say.text}] * bool(say.text)]}
    if "openrouter" not in rules and "litellm" not in rules:
        return {"reasoning_content": words}
    signed = {"signature": dialects.seal(body, len(body["messages"]), words)}
    if "litellm" in rules:
        block = {"type": "thinking", "thinking": words} | signed
        return {"reasoning_content": words, "thinking_blocks": [block]}
    detail = {"type": "reasoning.text", "text": words, "format": "anthropic-claude-v1", "index": 0}
    return {"reasoning": words, "reasoning_details": [detail | signed]}


def stream(body: dict, whole: dict) -> Iterator[dict | str]:
    head = {name: whole[name] for name in ("id", "created", "model")}
    head["object"] = "chat.completion.chunk"
    for choice in whole["choices"]:
        steps = [(delta, None) for delta in _deltas(choice["message"])]
        for delta, finish in [*steps, ({}, choice["finish_reason"])]:
            step = {"index": choice["index"], "delta": delta, "finish_reason": finish}
            yield head | {"choices": [step]}
    if (body.get("stream_options") or {}).get("include_usage"):
        yield head | {"choices": [], "usage": whole["usage"]}
    yield "[DONE]"


def _deltas(message: dict) -> Iterator[dict]:
    yield {"role": "assistant", "content": None if message["content"] is None else ""}
    for name, key in (("reasoning_details", "text"), ("thinking_blocks", "thinking")):
        for block in message.get(name, ()):
            yield from ({name: [block | {key: p, "signature": ""}]} for p in deltas(block[key]))
            yield {name: [block | {key: ""}]}
    if isinstance(message["content"], list):  # Mistral: lists for thinking, strings for text
        thought, *said = message["content"]
        for piece in deltas(thought["thinking"][0]["text"]):
            yield {"content": [thought | {"thinking": [{"type": "text", "text": piece}]}]}
        message = message | {"content": "".join(part["text"] for part in said)}
    for name in ("reasoning", "reasoning_content", "content"):
        for piece in deltas(message.get(name) or ""):
            yield {name: piece}
    for index, entry in enumerate(message.get("tool_calls", ())):
        opening = {"index": index, "id": entry["id"], "type": "function"}
        yield {"tool_calls": [opening | {"function": entry["function"] | {"arguments": ""}}]}
        for piece in deltas(entry["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}
        if "extra_content" in entry:  # Gemini gives no index: it means the call just sent
            yield {"tool_calls": [{"extra_content": entry["extra_content"]}]}


def failure(sent: list, error: dict) -> list[dict]:
    """The events that end a stream badly, after those already sent."""
    return [{"error": error}]
