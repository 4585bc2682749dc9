"""Count the tokens of text, in the o200k encoding, and of images."""

import base64
import io
import math
import sys
from contextlib import suppress

import toktok

_ENCODING = "o200k_base"
# No token is longer, so a text's first N tokens lie within N times this many characters.
_LONGEST_TOKEN = 128
_MAX_UNBATCHED = 2

_PATCH_PIXELS = 28
_TILE_PIXELS = 512
_LARGEST_IMAGE = 4784
_UNKNOWN_IMAGE = 1600
# How much base64 to decode to find an image's size. A JPEG may start with a thumbnail.
_HEADER, _LONG_HEADER = 2**12, 2**17


def load() -> None:
    """Load the vocabulary without counting, which would allocate a 16 MB cache for this thread."""
    toktok.batch_count([], _ENCODING, 1)


def count(text: str) -> int:
    # `truncate` counts the whole text, without the 0.1 ms that it takes to set up a batch.
    return int(toktok.truncate(_encodable(text), sys.maxsize, _ENCODING)[1]) if text else 0


def count_each(texts: list[str]) -> list[int]:
    # Each count releases the GIL and must win it back. A batch does so only once.
    if sum(map(bool, texts)) <= _MAX_UNBATCHED:
        return list(map(count, texts))
    return list(toktok.batch_count(map(_encodable, texts), _ENCODING, 1))


def fits(text: str, tokens: int) -> bool:
    """Whether `text` is within `tokens`. A text that is far too long is not counted."""
    return len(text) <= max(tokens, 0) * _LONGEST_TOKEN and count(text) <= tokens


def head(text: str, tokens: int) -> str:
    """The longest prefix of `text` within `tokens`."""
    if tokens <= 0:
        return ""
    kept, _ = toktok.truncate(_encodable(text[: tokens * _LONGEST_TOKEN]), tokens, _ENCODING)
    return text[: len(kept)]


def tail(text: str, tokens: int) -> str:
    """A suffix of `text` that nearly fills `tokens`."""
    kept = text[-tokens * _LONGEST_TOKEN :] if tokens > 0 else ""
    while (size := count(kept)) > max(tokens, 0):
        kept = kept[len(kept) - len(kept) * tokens // size :]
    return kept


def count_image(data: str) -> int:
    """The tokens of a base64 image, by Anthropic's rule or OpenAI's, whichever gives more."""
    size = image_size(data)
    return count_pixels(*size) if size else _UNKNOWN_IMAGE


def image_size(data: str) -> tuple[int, int] | None:
    """The width and height of a base64 image. Most files give them in their first bytes."""
    from PIL import Image

    for text in (data[:_HEADER], data[:_LONG_HEADER], data) if data else ():
        # Each of Pillow's readers has its own ways to fail on bad data.
        with suppress(Exception), Image.open(io.BytesIO(base64.b64decode(text))) as image:
            return image.size
    return None


def count_pixels(width: int, height: int) -> int:
    patches = math.ceil(width / _PATCH_PIXELS) * math.ceil(height / _PATCH_PIXELS)
    # OpenAI shrinks an image to 2048 pixels on its long side and 768 on its short one.
    tile = _TILE_PIXELS * max(1, max(width, height) / 2048, min(width, height) / 768)
    tiles = math.ceil(width / tile) * math.ceil(height / tile)
    return max(min(patches, _LARGEST_IMAGE), 85 + 170 * tiles)


def _encodable(text: str) -> str:
    """The tokenizer refuses lone surrogates. Each becomes "?", which keeps the offsets."""
    return text if text.isascii() else text.encode(errors="replace").decode()
