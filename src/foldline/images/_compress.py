"""A smaller copy of an image. The same image and numbers always give the same bytes."""

import io
import math
from typing import TYPE_CHECKING

from ._options import SMALLEST_EDGE, Compression
from ._picture import COMMON, Picture, decoding, opened

if TYPE_CHECKING:
    from PIL.Image import Image

# The metadata comment that marks a copy, so that it is never compressed again.
_MARK = b"foldline"
_QUALITY_STEP = 5
# Stands for PNG in a list of JPEG qualities.
_PNG = 0
DEFAULT = Compression()


def compress(picture: Picture, compression: Compression = DEFAULT) -> Picture:
    """A copy within the limits, or the picture itself if none is due or none can be made."""
    if not is_due(picture, compression):
        return picture
    try:
        with decoding():
            copy = _copy(picture, compression)
    except Exception:  # Each of Pillow's readers has its own ways to fail on bad data.
        return picture
    if not copy or (len(copy.data) >= len(picture.data) and not _must_change(picture, compression)):
        return picture
    return copy


def may_decode(picture: Picture, limits: Compression) -> bool:
    small = picture.width * picture.height <= limits.max_pixels
    return small and len(picture.data) <= limits.max_input_bytes


def is_due(picture: Picture, limits: Compression) -> bool:
    if not may_decode(picture, limits) or (picture.animated and picture.media_type != "image/gif"):
        return False
    done = len(picture.data) <= limits.max_output_bytes and _MARK in picture.data[:4096]
    return _must_change(picture, limits) or (len(picture.data) >= limits.min_bytes and not done)


def _must_change(picture: Picture, limits: Compression) -> bool:
    return _is_converted(picture) or max(picture.width, picture.height) > limits.max_edge


def _is_converted(picture: Picture) -> bool:
    """Many providers refuse a GIF, and nearly all a BMP, TIFF or ICO."""
    return picture.media_type == "image/gif" or picture.media_type not in COMMON


def _copy(picture: Picture, limits: Compression) -> Picture | None:
    whole_image, profile = _upright(picture, limits.max_edge)
    image, qualities = _within(whole_image, limits.max_edge), _qualities(picture, limits)
    if image.mode == "RGBA":
        qualities = [_PNG]
    while True:
        tried = {}
        for quality in qualities:
            tried[quality] = _encoded(image, quality, profile)
            if len(tried[quality]) <= min(limits.max_output_bytes, len(picture.data)):
                break
        best = min(tried, key=lambda each: len(tried[each]))
        if len(data := tried[best]) <= limits.max_output_bytes:
            return Picture(data, "image/png" if best == _PNG else "image/jpeg", *image.size)
        # The size in bytes is roughly proportional to the area.
        edge = int(max(image.size) * 0.95 * math.sqrt(limits.max_output_bytes / len(data)))
        if edge < SMALLEST_EDGE:
            return None
        image, qualities = _within(whole_image, edge), [best]


def _qualities(picture: Picture, limits: Compression) -> list[int]:
    """What to try, in order, until a copy fits and is no larger than the original."""
    if picture.media_type == "image/gif":
        return [_PNG]
    least = min(limits.min_quality, limits.quality)
    jpeg = [*range(limits.quality, least, -_QUALITY_STEP), least]
    if _is_converted(picture) and len(picture.data) < limits.min_bytes:
        return [_PNG, *jpeg]
    # A PNG of under a byte a pixel is a drawing or a screenshot, which may be larger as JPEG.
    drawn = picture.media_type == "image/png" and len(picture.data) < picture.width * picture.height
    return [jpeg[0], _PNG, *jpeg[1:]] if drawn else jpeg


def _upright(picture: Picture, edge: int) -> tuple["Image", bytes | None]:
    """The first frame with EXIF rotation applied: RGB, or RGBA if any pixel is transparent."""
    from PIL import ImageOps

    image = opened(picture.data)
    image.draft(None, _scaled(image.size, edge))
    ImageOps.exif_transpose(image, in_place=True)
    # A profile for grey or CMYK would be wrong for the copy.
    profile = image.info.get("icc_profile") if image.mode in ("RGB", "RGBA", "P") else None
    if image.mode.startswith("I;16"):
        image = image.convert("I").point(lambda value: value / 257)  # `convert` would clip.
    if image.has_transparency_data:
        image = image.convert("RGBA")
        if image.getchannel("A").getextrema() != (255, 255):
            return image, profile
    return image if image.mode == "RGB" else image.convert("RGB"), profile


def _scaled(size: tuple[int, int], edge: int) -> tuple[int, int]:
    scale = min(edge / max(size), 1)
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)


def _within(image: "Image", edge: int) -> "Image":
    from PIL.Image import Resampling

    return image.resize(_scaled(image.size, edge), Resampling.LANCZOS, reducing_gap=3)


def _encoded(image: "Image", quality: int, profile: bytes | None) -> bytes:
    from PIL.PngImagePlugin import PngInfo

    file = io.BytesIO()
    # The mark follows the profile, and is looked for only near the start.
    profile = profile if profile and len(profile) < 3500 else None
    if quality != _PNG:
        image.save(file, "JPEG", quality=quality, comment=_MARK, icc_profile=profile)
    else:
        comment = PngInfo()
        comment.add_text("Comment", _MARK)
        image.save(file, "PNG", pnginfo=comment, icc_profile=profile)
    return file.getvalue()
