"""Cline's `api_conversation_history.json` and `*.messages.json`, and Roo Code's fork of the first.

All hold Anthropic's messages, whichever provider answered. Calls that the model wrote as XML stay
text, because that is what a proxy would see.
"""

import re

from foldline._base.jsonutil import Json, as_count, as_dict, as_dicts, as_text
from foldline._cli.replay.logs.content import blocks, epoch, text_of, usage_of
from foldline._cli.replay.logs.transcript import Transcript, listed
from foldline._wire.base import Usage

_WIRES = {"anthropic": "messages", "openai-native": "responses", "openai-codex": "responses"}
_RESULT_HEADER = re.compile(r"\[\w.*?\] Result:", re.DOTALL)
_CACHE_SECONDS = 300


def recognises(record: Json) -> bool:
    if "role" not in record:
        return any("modelInfo" in message for message in as_dicts(record.get("messages")))
    texts = (as_text(block.get("text")) for block in as_dicts(record.get("content")))
    return "modelInfo" in record or any(text.startswith("<environment_details>") for text in texts)


def read(records: list[Json], out: Transcript) -> None:
    prompt = records[0].get("system_prompt")
    out.omits("Cline logs no tools" if prompt else "Cline logs no system prompt or tools")
    out.system(prompt, None)
    calls: list[Json] = []
    last: Json = {}
    for number, message in enumerate(listed(records[0], "messages", bare=records)):
        content, time = blocks(message.get("content")), epoch(message.get("ts"))
        if message.get("isSummary") or message.get("isTruncationMarker"):
            out.compacted()
        elif message.get("role") == "assistant":
            model = as_dict(message.get("modelInfo"))
            provider = as_text(model.get("providerId") or model.get("provider"))
            out.model = as_text(model.get("modelId") or model.get("id")) or out.model
            out.wire = _WIRES.get(provider, "chat") if provider else out.wire
            out.reply(time, str(number)).usage = _usage(out, message, last, provider)
            out.message(message, time, str(number))
            calls, last = [block for block in content if block["type"] == "tool_use"], message
        else:
            out.message(message | {"content": _with_results(content, calls)}, time)
            calls = []


def _with_results(content: list[Json], calls: list[Json]) -> list[Json]:
    """Some releases store a result as text under a header, and others split it in two blocks."""
    answered = [block.get("tool_use_id") for block in content if block["type"] == "tool_result"]
    waiting = [call.get("id") for call in reversed(calls) if call.get("id") not in answered]
    found, rest = [], iter(content)
    for block in rest:
        text = as_text(block.get("text"))
        if waiting and (header := _RESULT_HEADER.match(text)):
            text = text_of([block, next(rest, None)]) if header[0] == text else text
            block = {"type": "tool_result", "tool_use_id": waiting.pop(), "content": text}
        found.append(block)
    return found


def _usage(out: Transcript, reply: Json, last: Json, provider: str) -> Usage | None:
    tokens, before = (as_dict(as_dict(m.get("metrics")).get("tokens")) for m in (reply, last))
    if not tokens:
        return usage_of(reply.get("metrics"))
    prompt, cached = as_count(tokens.get("prompt")), as_count(tokens.get("cached"))
    read = cached
    if cached and "claude" in out.model and provider != "openai":
        out.count("Calls whose cache reads and writes are logged as one sum, split by estimate")
        pause = (epoch(reply.get("ts")) or 0) - (epoch(last.get("ts")) or 0)
        read = min(cached, as_count(before.get("cached"))) if pause < _CACHE_SECONDS else 0
    # "openai" is any compatible server, and only its prompt count includes the cached tokens.
    return Usage(prompt if provider == "openai" else prompt + cached, read, cached - read)
