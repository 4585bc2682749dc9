"""The content, calls and times of every format, in Chat Completions' terms."""

from datetime import UTC, datetime
from typing import Any

from foldline._base.jsonutil import Json, as_count, as_dict, as_text, dumps, parsed
from foldline._wire.base import Usage
from foldline._wire.messages.reply import billed

# As seconds this is past the year 5000; as milliseconds, 1973.
_MILLISECONDS_FROM = 10**11
# The names for the whole prompt, for cache reads and for cache writes.
_COUNTS = (
    ("prompt_tokens", "input_tokens", "inputTokens", "input"),
    (
        *("cached_tokens", "cached_input_tokens", "prompt_cache_hit_tokens"),
        *("cache_read_tokens", "cacheReadTokens", "cacheRead"),
    ),
    ("cache_write_tokens", "cache_creation_input_tokens", "cacheWriteTokens", "cacheWrite"),
)


def blocks(content: Any) -> list[Json]:
    """Content as a list of blocks. A bare value of any type is text that the model read."""
    items = content if isinstance(content, list) else [content]
    return [
        item if isinstance(item, dict) and "type" in item else {"type": "text", "text": item}
        for item in items
        if item is not None
    ]


def text_of(content: Any) -> str:
    return "\n".join(filter(None, map(_text, blocks(content))))


def user_content(content: Any) -> str | list[Json]:
    """Text, or parts when there are images: Chat allows them from the user only."""
    pieces = [(_image_url(block), _text(block)) for block in blocks(content)]
    if not any(url for url, _ in pieces):
        return text_of(content)
    return [image(url) if url else {"type": "text", "text": text} for url, text in pieces if text]


def arguments_text(value: Any) -> str:
    """A JSON object as text, which Chat requires even of a free-form call such as a patch."""
    if isinstance(value, str) and isinstance(parsed(value), dict):
        return value
    if not isinstance(value, dict):
        value = {"input": value} if value else {}
    return dumps(value).decode()


def image(url: Any) -> Json:
    return {"type": "image_url", "image_url": {"url": url}}


def chat_tool(tool: Json) -> Json:
    if "function" in tool or "name" not in tool:
        return tool
    function = {key: tool[key] for key in ("name", "description") if key in tool}
    schema = tool.get("input_schema") or tool.get("parameters") or {"type": "object"}
    return {"type": "function", "function": function | {"parameters": schema}}


def litellm_wire(model: str) -> str:
    """What an agent that is built on LiteLLM sends for this model."""
    return "messages" if model.startswith(("claude", "anthropic/")) else "chat"


def usage_of(usage: Any) -> Usage | None:
    """A reply's usage in Anthropic's, OpenAI's or an agent's own shape."""
    usage = as_dict(usage)
    if "cache_read_input_tokens" in usage and "prompt_tokens" not in usage:
        return billed(usage)
    both = usage | as_dict(usage.get("prompt_tokens_details") or usage.get("input_tokens_details"))
    prompt, cached, written = (max(as_count(both.get(n)) for n in names) for names in _COUNTS)
    # pi's `input` leaves out the cache.
    if "cacheRead" in usage:
        prompt += cached + written
    return Usage(prompt, cached, written) if prompt else None


def epoch(value: Any) -> float | None:
    """Seconds, from an ISO date (UTC unless it says otherwise), seconds or milliseconds."""
    if isinstance(value, str):
        try:
            moment = datetime.fromisoformat(value)
        except ValueError:
            return None
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    if type(value) in (int, float) and 0 < value < _MILLISECONDS_FROM * 1000:
        return float(value if value < _MILLISECONDS_FROM else value / 1000)
    return None


def _text(block: Json) -> str:
    kind = as_text(block["type"])
    if "image" in kind:
        return "[image]"
    value = block.get("text", block.get("refusal", f"[{kind[:40] or 'unknown'}]"))
    return as_text(value) if isinstance(value, str | None) else dumps(value).decode()


def _image_url(block: Json) -> str:
    if "image" not in as_text(block["type"]):
        return ""
    # Anthropic nests the image in `source`, Chat in `image_url`; Responses and pi do not nest it.
    source = as_dict(block.get("source") or block.get("image_url")) or block
    if data := as_text(source.get("data")):
        media_type = as_text(source.get("media_type") or source.get("mimeType")) or "image/png"
        return f"data:{media_type};base64,{data}"
    return as_text(source.get("url") or source.get("image_url"))
