"""Content as every format has it: a string, or a list of typed parts."""

import json
import re
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any, NamedTuple

from foldline._base import jsonutil
from foldline._base.history import FRAMING_TOKENS, Attachment, attachment_tokens
from foldline._base.jsonutil import Json, as_dict, as_text
from foldline._base.plan import Edit

_TEXT_TYPES = ("text", "input_text", "output_text")
_IMAGE_TYPES = ("image", "image_url", "input_image")
_FILE_TYPES = ("file", "input_file", "document", "input_audio", "audio_url", "video_url")
_MARKERS = ("cache_control", "prompt_cache_breakpoint")
_ENCRYPTED = ("encrypted_content", "encrypted_index", "encrypted_stdout", "signature")
# The overhead of a ciphertext, in characters: a key id, a nonce and a checksum.
_ENVELOPE = 400
# Servers that only imitate Claude's thinking leave the signature empty, or put an id there.
_NO_SIGNATURE = re.compile(r"|[0-9a-f-]{32,36}")


class Content(NamedTuple):
    text: str = ""
    attachments: tuple[Attachment, ...] = ()
    other: str = ""
    extra_tokens: int = 0


def read(content: Any) -> Content:
    if content is None or isinstance(content, str):
        return Content(content or "")
    texts, attachments, others = [], [], []
    listed, sealed = parts(content), 0
    for part in listed:
        if is_text(part):
            texts.append(part["text"])
        elif found := attachment(part):
            attachments.append(found)
        else:
            text, tokens = unknown(part)
            others.append(text)
            sealed += tokens
    framing = FRAMING_TOKENS * max(len(listed) - 1, 0)
    return Content("\n".join(texts), tuple(attachments), "\n".join(others), framing + sealed)


def unknown(value: Any) -> tuple[str, int]:
    """The readable JSON of an unknown block, and the tokens of its ciphertext and attachments."""
    tokens = 0

    def readable(value: Any) -> Any:
        nonlocal tokens
        if isinstance(value, list):
            return [readable(item) for item in value]
        if not isinstance(value, dict):
            return value
        if found := attachment(value):
            tokens += attachment_tokens(found)
            return {"type": value["type"]}
        tokens += sum(sealed_tokens(value.get(key)) for key in _ENCRYPTED)
        return {k: readable(v) for k, v in without_markers(value).items() if k not in _ENCRYPTED}

    return as_json(readable(value)), tokens


def sealed_tokens(data: Any) -> int:
    """Estimate a base64 ciphertext by its plaintext, which the model reads, at 4 bytes a token."""
    return max(len(as_text(data)) - _ENVELOPE, 0) * 3 // 16


def thought(block: Json) -> tuple[str, bool, int]:
    """A thinking block's text, whether it is signed, and the tokens that the text leaves out."""
    text = as_text(block.get("thinking") or block.get("text"))
    seal = as_text(block.get("signature") or block.get("data"))
    # The text may be a summary or empty. What the model reads is inside the signature.
    return text, not _NO_SIGNATURE.fullmatch(seal), max(sealed_tokens(seal) - len(text) // 4, 0)


def as_json(value: Any) -> str:
    # With spaces, as chat templates write it.
    return json.dumps(value, ensure_ascii=False)


def parts(content: Any, text_type: str = "text") -> list[Any]:
    if isinstance(content, list):
        return content
    if isinstance(content, str):
        return [{"type": text_type, "text": content}] if content else []
    return [] if content is None else [content]


def is_text(part: Any) -> bool:
    part = as_dict(part)
    return part.get("type") in _TEXT_TYPES and isinstance(part.get("text"), str)


def attachment(part: Any) -> Attachment | None:
    kind = as_dict(part).get("type")
    if kind not in _IMAGE_TYPES and kind not in _FILE_TYPES:
        return None
    holder = as_dict(part.get(kind)) or as_dict(part.get("source")) or part
    if holder.get("type") in ("text", "content"):
        return None  # A document given as text is priced as text.
    data = as_text(holder.get("data") or holder.get("file_data"))
    url = as_text(holder.get("url") or holder.get("image_url"))
    if (data or url).startswith("data:"):
        return Attachment(kind in _IMAGE_TYPES, *_split(data or url))
    return Attachment(kind in _IMAGE_TYPES, data, as_text(holder.get("media_type")), url)


def _split(uri: str) -> tuple[str, str]:
    """A data URI's base64 and media type."""
    header, _, data = uri.partition(",")
    return data, header.removeprefix("data:").partition(";")[0]


def with_image(part: Json, uri: str) -> Json:
    """An image part with another image in it, and its other fields as they were."""
    if part["type"] == "image":
        data, media_type = _split(uri)
        return part | {"source": {"type": "base64", "media_type": media_type, "data": data}}
    held = part.get("image_url")
    return part | {"image_url": held | {"url": uri} if isinstance(held, dict) else uri}


def normal(content: Any) -> Any:
    """Content without cache markers, and with a single text part as its string."""
    listed = [without_markers(part) for part in parts(content)]
    return listed[0]["text"] if len(listed) == 1 and is_text(listed[0]) else listed


def without_markers(part: Any) -> Any:
    if not isinstance(part, dict):
        return part
    return {key: value for key, value in part.items() if key not in _MARKERS and value is not None}


def normal_arguments(arguments: Any) -> Any:
    value = jsonutil.parsed(arguments) if isinstance(arguments, str) else None
    return arguments if value is None else value


def with_text(content: Any, text: str, text_type: str = "text") -> Any:
    """Replace the text parts with one, which takes the first one's place and all their fields."""
    if content is None or isinstance(content, str):
        return text
    listed = parts(content)
    places = [i for i, part in enumerate(listed) if is_text(part)]
    merged: Json = {"type": text_type}
    for place in places:
        merged |= listed[place]
    rest = [part for part in listed if not is_text(part)]
    rest.insert(places[0] if places else len(rest), merged | {"text": text})
    return rest


def with_note(content: Any, note: str, text_type: str = "text") -> Any:
    return [*parts(content, text_type), {"type": text_type, "text": note}] if note else content


def with_images(text: str, images: Sequence[Json], text_type: str = "text") -> Any:
    return [*parts(text, text_type), *images] if images else text


def reattacher(edit: Edit, text_type: str = "text") -> Callable[[Any], Any]:
    """A function that applies `detached` and `images` to a message's contents, given in order."""
    positions = count()

    def sent(part: Any) -> list[Any]:
        if not attachment(part):
            return [part]
        position = next(positions)
        if position < edit.detached:
            return []
        return [with_image(part, edit.images[position]) if position in edit.images else part]

    def reattach(content: Any) -> Any:
        if not (edit.detached or edit.images) or not any(map(attachment, parts(content))):
            return content
        kept = [each for part in parts(content) for each in sent(part)]
        return kept or [{"type": text_type, "text": "[left out]"}]

    return reattach
