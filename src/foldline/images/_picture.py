"""An image, identified by its content and never by its file name."""

import base64
import hashlib
import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from .._base import forking

if TYPE_CHECKING:
    from PIL.Image import Image

# Pillow's other readers are never tried: one of them runs Ghostscript.
_FORMATS = {
    "PNG": "image/png",
    "JPEG": "image/jpeg",
    "WEBP": "image/webp",
    "GIF": "image/gif",
    "BMP": "image/bmp",
    "TIFF": "image/tiff",
    "ICO": "image/x-icon",
}
_ICO, _LARGEST_ICON = b"\0\0\1\0", 2048
# The media types that every provider accepts.
COMMON = ("image/png", "image/jpeg", "image/webp", "image/gif")
# A small file may unpack into hundreds of megabytes, so few are decoded at once.
_decoders = threading.BoundedSemaphore(2)


@dataclass(frozen=True)
class Picture:
    data: bytes = field(repr=False)
    media_type: str
    width: int
    height: int
    animated: bool = False

    @forking.cached_property
    def id(self) -> str:
        """A hash of the content."""
        return hashlib.sha256(self.data).hexdigest()[:32]

    @property
    def data_uri(self) -> str:
        return f"data:{self.media_type};base64,{base64.b64encode(self.data).decode()}"


def identify(data: bytes) -> Picture | None:
    """The picture that the header describes, or None if the data is not an image."""
    try:
        with opened(data) as image:
            # A phone's JPEG may hold a depth map or a preview as a second frame.
            if image.format == "MPO":
                return Picture(data, "image/jpeg", *image.size)
            # A TIFF's further frames are pages or previews.
            animated = image.format != "TIFF" and getattr(image, "is_animated", False)
            return Picture(data, _FORMATS[image.format or ""], *image.size, animated)
    except Exception:  # Each of Pillow's readers has its own ways to fail on bad data.
        return None


@contextmanager
def decoding() -> Iterator[None]:
    with forking.lock(), _decoders:
        yield


def is_damaged(picture: Picture) -> bool:
    try:
        with decoding(), opened(picture.data) as image:
            image.draft(None, (1, 1))  # A JPEG is read to its end, at an eighth of the size.
            image.load()
    except Exception:
        return True
    return False


def opened(data: bytes) -> "Image":
    from PIL import IcoImagePlugin, Image

    if data.startswith(_ICO):
        # Pillow decodes an icon as it opens it, however large the image inside turns out to be.
        start = IcoImagePlugin.IcoFile(io.BytesIO(data)).entry[0].offset
        inner = Image.open(io.BytesIO(data[start:]), formats=["PNG", "DIB"])
        if max(inner.size) > _LARGEST_ICON:
            raise ValueError("not an icon")
    return Image.open(io.BytesIO(data), formats=list(_FORMATS))
