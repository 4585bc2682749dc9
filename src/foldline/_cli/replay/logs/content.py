"""The content, calls and times of every format, in Chat Completions' terms."""

from datetime import UTC, datetime
from typing import Any

from foldline._base.jsonutil import Json, as_count, as_dict, as_text, dumps, parsed
from foldline._wire.base import Usage
from foldline._wire.messages.reply import billed

# As seconds this is past the year 5000; as milliseconds, 1973.
_MILLISECONDS_FROM = 10**11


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
    return [
        {"type": "image_url", "image_url": {"url": url}} if url else {"type": "text", "text": text}
        for url, text in pieces
        if text
    ]


def arguments_text(value: Any) -> str:
    """A JSON object as text, which Chat requires even of a free-form call such as a patch."""
    if isinstance(value, str) and isinstance(parsed(value), dict):
        return value
    if not isinstance(value, dict):
        value = {"input": value} if value else {}
    return dumps(value).decode()


def usage_of(usage: Any) -> Usage | None:
    """A reply's usage in Anthropic's, OpenAI's, Codex's or pi's shape."""
    usage = as_dict(usage)

    def count(*names: str, of: Json = usage) -> int:
        return max(as_count(of.get(name)) for name in names)

    if "cacheRead" in usage:
        cached, written = count("cacheRead"), count("cacheWrite")
        found = Usage(count("input") + cached + written, cached, written)
    elif "cache_read_input_tokens" in usage and "prompt_tokens" not in usage:
        return billed(usage)
    else:
        details = as_dict(usage.get("prompt_tokens_details") or usage.get("input_tokens_details"))
        both = usage | details
        found = Usage(
            count("prompt_tokens", "input_tokens"),
            count("cached_tokens", "cached_input_tokens", "prompt_cache_hit_tokens", of=both),
            count("cache_write_tokens", "cache_creation_input_tokens", of=both),
        )
    return found if found.prompt else None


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
    image = as_dict(block.get("source") or block.get("image_url")) or block
    if data := as_text(image.get("data")):
        media_type = as_text(image.get("media_type") or image.get("mimeType")) or "image/png"
        return f"data:{media_type};base64,{data}"
    return as_text(image.get("url") or image.get("image_url"))
