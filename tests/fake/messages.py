"""Anthropic Messages, as the strictest current models take it."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise

from . import dialects
from .errors import InvalidError, require
from .prompt import Part, Prompt, attachment, call, frame, image, measure, text, unknown
from .script import Say, Seen, deltas, spelled
from .signatures import Signer

OVERFLOW = "anthropic"
MAX_IMAGES = 100
THINKING = ("thinking", "redacted_thinking")
BINDING_BETA = "thinking-binding-controls-2026-08-01"
ATTRIBUTION = "x-anthropic-billing-header:"  # a first system block that the model never reads
THOUGHT = "_thought"  # ends the id of a call that was made with thinking


@dataclass
class Signed(Prompt):
    signer: Signer = field(default_factory=Signer)
    dropped: list[str] | None = None  # the paths of stale thinking, if asked to drop it
    lifetimes: list[str] = field(default_factory=list)  # of the breakpoints
    images: list[str] = field(default_factory=list)
    bound: bool = True  # a signature covers the prefix


@dataclass
class Turn:
    """Neighbouring messages of one role, which the API merges."""

    role: str
    path: str
    blocks: dict[str, dict]  # by path
    cleared: set[str] = field(default_factory=set)  # the paths of those that `clear_at` hides

    def values(self, kind: str, name: str) -> list[str]:
        return [block[name] for block in self.blocks.values() if block["type"] == kind]

    def kinds(self) -> list[str]:
        return [block["type"] for block in self.blocks.values()]


def read(body: dict, headers: Mapping[str, str], rules: Collection[str]) -> Prompt:
    prompt = Signed(output_limit=body.get("max_tokens") or 0, blocks=[])
    require(prompt.output_limit >= 1, "max_tokens: Field required")
    turns = _turns(body["messages"])
    _check_roles(turns)
    _check_pairing(turns)
    _read_thinking(prompt, body.get("thinking") or {}, headers, turns)

    if "kimi" in rules:
        prompt.bound = False
        for turn in turns:
            kinds = turn.kinds()
            require("thinking" in kinds or "tool_use" not in kinds, dialects.unreasoned(turn.path))

    tools = body.get("tools") or ()
    for tool in tools:
        name = tool.get("name") or tool["type"]
        require(name not in prompt.tools, "tools: Tool names must be unique.")
        require("input_schema" in tool or "type" in tool, "tools.input_schema: Field required")
        prompt.declare(name, tool)
        _end_block(prompt, tool)
    loaded = (unknown(tool).key for tool in tools if not tool.get("defer_loading"))
    prompt.signer.follow(*sorted(loaded))
    for path, block in _blocks(body.get("system") or [], "system").items():
        if path != "system.0" or not block["text"].startswith(ATTRIBUTION):
            _read_block(prompt, block, "preamble", path)
    # The choice of tool is rendered before the messages: changing it costs their cache.
    prompt.parts.append(text("", "choice", json.dumps(body.get("tool_choice") or {"type": "auto"})))
    for turn in turns:
        if turn.blocks.keys() - turn.cleared:
            prompt.parts.append(frame(turn.role))
        if turn.role == "assistant":
            prompt.results.clear()
        for path, block in turn.blocks.items():
            start = len(prompt.parts)
            _read_block(prompt, block, turn.role, path)
            if path in turn.cleared:  # Signatures still cover it, so it must be sent unchanged.
                del prompt.parts[start:]
                prompt.blocks[-1] = start
    if body.get("cache_control"):  # the automatic marker, which lands on the last block
        _mark(prompt, body["cache_control"])
    _check_limits(prompt)
    return prompt


def _blocks(content: str | list[dict], path: str) -> dict[str, dict]:
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return {f"{path}.{at}": block for at, block in enumerate(blocks)}


def _turns(messages: list[dict]) -> list[Turn]:
    require(messages, "messages: at least one message is required")
    turns: list[Turn] = []
    for at, message in enumerate(messages):
        role, path = message["role"], f"messages.{at}"
        require(role in ("user", "assistant", "system"), f'{path}: Unexpected role "{role}"')
        clear_at = message.get("clear_at")
        require(
            clear_at is None or (role == "system" and clear_at in ("next_user_message", "never")),
            f"{path}.clear_at: only 'next_user_message' or 'never', on a system message",
        )
        # Claude Code changes the effort with a system message that holds nothing else.
        if role == "system" and message.get("output_config") and not message["content"]:
            continue
        require(message["content"], f"{path}: all messages must have non-empty content")
        if not turns or turns[-1].role != role:
            turns.append(Turn(role, path, {}))
        blocks = _blocks(message["content"], f"{path}.content")
        turns[-1].blocks |= blocks
        if clear_at == "next_user_message" and any(m["role"] == "user" for m in messages[at:]):
            turns[-1].cleared.update(blocks)
    return turns


def _check_roles(turns: list[Turn]) -> None:
    require(
        turns[0].role == "user" or turns[0].kinds()[0] == "compaction",
        'messages: first message must use the "user" role',
    )
    require(
        turns[-1].role != "assistant" or "server_tool_use" in turns[-1].kinds(),  # a paused turn
        "This model does not support assistant message prefill. "
        "The conversation must end with a user message.",
    )
    for before, turn in pairwise(turns):
        if turn.role == "system":
            require(
                before.role == "user" or before.kinds()[-1].endswith("_tool_result"),
                f"{turn.path}: role 'system' must follow a 'user' message or a server tool result",
            )
        require(
            before.role != "system" or turn.role == "assistant",
            f"{before.path}: role 'system' must precede an 'assistant' message or end the array",
        )


def _check_pairing(turns: list[Turn]) -> None:
    used: set[str] = set()
    served: set[str] = set()
    nobody = Turn("", "", {})
    for before, turn in pairwise([nobody, *turns, nobody]):
        calls, results = before.values("tool_use", "id"), turn.values("tool_result", "tool_use_id")
        for call_id in calls:
            require(call_id not in used, f"{before.path}: `tool_use` ids must be unique")
            require(re.fullmatch(r"[\w-]+", call_id), f"{before.path}: id should match pattern")
            used.add(call_id)
        if orphans := [result for result in results if result not in calls]:
            raise InvalidError(
                f"{turn.path}: unexpected `tool_use_id` found in `tool_result` blocks: "
                f"{', '.join(orphans)}. Each `tool_result` block must have a corresponding "
                "`tool_use` block in the previous message."
            )
        require(len(results) <= len(calls), f"{turn.path}: each tool_use must have a single result")
        # A result behind any other block does not count.
        leading = results[: turn.kinds()[: len(results)].count("tool_result")]
        if unanswered := [call_id for call_id in calls if call_id not in leading]:
            raise InvalidError(
                f"{before.path}: `tool_use` ids were found without `tool_result` blocks "
                f"immediately after: {', '.join(unanswered)}. Each `tool_use` block must have a "
                "corresponding `tool_result` block in the next message."
            )
        served.update(before.values("server_tool_use", "id"))
        require(
            served.issuperset(before.values("web_search_tool_result", "tool_use_id")),
            f"{before.path}: unexpected `tool_use_id` found in `web_search_tool_result` blocks",
        )
        resolved = {block.get("tool_use_id") for block in before.blocks.values()}
        require(
            resolved.issuperset(before.values("server_tool_use", "id"))
            or len(results) == len(turn.blocks),
            f"{before.path}: a server tool use was found without a corresponding result block",
        )


def _read_thinking(
    prompt: Signed, thinking: dict, headers: Mapping[str, str], turns: list[Turn]
) -> None:
    if thinking.get("type") == "enabled":
        budget = thinking["budget_tokens"]
        require(budget >= 1024, "budget_tokens: Input should be greater than or equal to 1024")
        require(
            budget < prompt.output_limit,
            "`max_tokens` must be greater than `thinking.budget_tokens`.",
        )
    if binding := thinking.get("block_binding"):
        require(
            BINDING_BETA in headers.get("anthropic-beta", ""),
            "thinking.block_binding: Extra inputs are not permitted",
        )
        if binding.get("prefix_mismatch_behavior") == "drop_block":
            prompt.dropped = []
    last = next((turn for turn in reversed(turns) if turn.role == "assistant"), None)
    if last and thinking.get("type") in ("enabled", "adaptive"):
        thought = any(call_id.endswith(THOUGHT) for call_id in last.values("tool_use", "id"))
        require(
            not thought or any(kind in THINKING for kind in last.kinds()),
            f"{last.path}.content.0.type: Expected `thinking` or `redacted_thinking`, but found "
            f"`{last.kinds()[0]}`. When `thinking` is enabled, a final `assistant` message must "
            "start with a thinking block.",
        )


def _read_block(prompt: Signed, block: dict, role: str, path: str) -> None:
    kind = block["type"]
    owner = "user" if kind in ("tool_result", "image") else role
    owner = "assistant" if kind in ("tool_use", *THINKING) else owner
    require(role == owner, f"{path}: `{kind}` blocks can only be in `{owner}` messages")
    if kind in THINKING:
        _read_thought(prompt, block, path)
        return
    inner: list[dict] = []
    if kind == "tool_use":
        require(isinstance(block["input"], dict), f"{path}.input: Input should be a dictionary")
        parts = [call(block["id"], block["name"], spelled(block["input"]))]
    elif kind == "tool_result":
        inner = list(_blocks(block.get("content") or [], path).values())
        parts = [_part(prompt, each, path) for each in inner if each.get("text") != ""]
        prompt.results.append("\n".join(part.text for part in parts))
        parts.insert(0, text("", "result", f"{block['tool_use_id']} {bool(block.get('is_error'))}"))
    else:
        parts = [_part(prompt, block, path)]
    prompt.parts += parts
    # The order of an input's keys matters to the cache, but not to a signature.
    signed = [unknown(_bare(block))] if kind == "tool_use" else parts
    prompt.signer.follow(role, *(part.key for part in signed))
    _end_block(prompt, *inner, block)


def _bare(tool_use: dict) -> dict:
    return {name: tool_use[name] for name in ("id", "name", "input")}


def _read_thought(prompt: Signed, block: dict, path: str) -> None:
    require(not block.get("cache_control"), f"{path}.cache_control: Extra inputs are not permitted")
    if block["type"] == "redacted_thinking":  # never issued here, so there is nothing to check
        prompt.parts.append(unknown(block))
    else:
        thinking, signature = block["thinking"], block["signature"]
        require(
            prompt.signer.intact(thinking, signature),
            f"{path}: Invalid `signature` in `thinking` block. `thinking` or `redacted_thinking` "
            "blocks cannot be modified.",
        )
        if prompt.bound and not prompt.signer.admit(thinking, signature):
            require(
                prompt.dropped is not None,
                f"{path}: Invalid `signature` in `thinking` block. "
                "The block is bound to a different conversation.",
            )
            prompt.dropped.append(path)
            return
        prompt.parts.append(text(thinking, "thinking"))
    _end_block(prompt)


def _part(prompt: Signed, block: dict, path: str) -> Part:
    if block["type"] == "text":
        require(block["text"].strip(), f"{path}: text content blocks must be non-empty")
        return text(block["text"])
    if block["type"] == "image":
        source = block["source"]
        prompt.images.append(source.get("data") or source.get("url") or f"id:{source['file_id']}")
        return image(prompt.images[-1], "patches")
    if block["type"] == "document" and block["source"]["type"] not in ("text", "content"):
        return attachment(block)
    return unknown(block)


def _end_block(prompt: Signed, *holders: dict) -> None:
    prompt.blocks.append(len(prompt.parts))
    for holder in holders:
        if holder.get("cache_control"):
            require(holder.get("text") != "", "cache_control cannot be set for empty text blocks")
            _mark(prompt, holder["cache_control"])


def _mark(prompt: Signed, marker: dict) -> None:
    require(marker["type"] == "ephemeral", "cache_control.type: Input should be 'ephemeral'")
    prompt.breakpoints.append(len(prompt.blocks) - 1)
    prompt.lifetimes.append(marker.get("ttl", "5m"))


def _check_limits(prompt: Signed) -> None:
    require(
        len(prompt.breakpoints) <= 4,
        "A maximum of 4 blocks with cache_control may be provided. "
        f"Found {len(prompt.breakpoints)}.",
    )
    require(
        ("5m", "1h") not in pairwise(prompt.lifetimes),
        "a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block. "
        "Note that blocks are processed in the following order: `tools`, `system`, `messages`.",
    )
    side = 2000 if len(prompt.images) > 20 else 8000
    for source in prompt.images:
        require(len(source) <= 10 * 2**20, "image exceeds 10 MB maximum")
        require(
            max(measure(source)) <= side,
            f"At least one of the image dimensions exceed max allowed size: {side} pixels",
        )


def reply(seen: Seen, say: Say, output: int, rules: Collection[str]) -> dict:
    content: list[dict] = []
    if say.thinking:
        signature = seen.prompt.signer.sign(say.thinking)
        content.append({"type": "thinking", "thinking": say.thinking, "signature": signature})
    if say.text:
        content.append({"type": "text", "text": say.text})
    for at, (name, arguments) in enumerate(say.calls):
        call_id = f"toolu_fake{seen.number}n{at}{THOUGHT if say.thinking else ''}"
        content.append({"type": "tool_use", "id": call_id, "name": name, "input": arguments})
    message = {
        "id": f"msg_fake{seen.number}",
        "type": "message",
        "role": "assistant",
        "model": seen.body.get("model", "fake"),
        "content": content,
        "stop_reason": "tool_use" if say.calls else "end_turn",
        "stop_sequence": None,
        "usage": {
            "input_tokens": seen.tokens - seen.cached - seen.written,
            "cache_creation_input_tokens": seen.written,
            "cache_read_input_tokens": seen.cached,
            "output_tokens": output,
        },
    }
    if seen.prompt.dropped is not None:
        message["input_transformations"] = [
            {"type": "thinking_dropped", "path": path, "reason": "prefix_binding_mismatch"}
            for path in seen.prompt.dropped
        ]
    return message


def stream(body: dict, whole: dict) -> Iterator[dict]:
    usage = whole["usage"]
    opening = whole | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    yield {"type": "message_start", "message": opening}
    yield {"type": "ping"}
    for index, block in enumerate(whole["content"]):
        empty, steps = _split(block)
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for delta in steps:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    stop = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": stop, "usage": usage}
    yield {"type": "message_stop"}


def _split(block: dict) -> tuple[dict, list[dict]]:
    """The fields that a block starts without, and the deltas that fill them."""
    kind = block["type"]
    if kind == "tool_use":
        pieces = ["", *deltas(spelled(block["input"]))] if block["input"] else [""]
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": p} for p in pieces]
    steps = [{"type": f"{kind}_delta", kind: piece} for piece in deltas(block[kind])]
    if kind == "text":
        return {"text": ""}, steps
    signature = {"type": "signature_delta", "signature": block["signature"]}
    return {"thinking": "", "signature": ""}, [*steps, signature]


def failure(sent: list, error: dict) -> list[dict]:
    return [{"type": "error", "error": error}]
