"""What an upstream's refusals have taught about each model's limits on images."""

import re
from typing import NamedTuple

from cachetools import LRUCache

from foldline._base import forking

# Each holds the most images that a request may have, and follows a text that it matches.
_COUNTS = tuple(
    re.compile(pattern.replace("N", r"(\d{1,5})"), re.IGNORECASE)
    for pattern in (
        # At most 1 image(s) may be provided in one request.
        r"at most N image",
        # request contains 52 images, exceeding the maximum of 50 allowed per request
        r"images, exceeding the maximum of N",
        # Too much media: 0 document pages + 107 images > 100
        r"too (?:much media|many images)[\w :+]{0,60}(?:>|\\u003e) N",
        # Too many images in request. Max is 10.
        r"too many images.{0,80}?(?:\bmax|at most|up to)\D{0,20}N",
    )
)
_TOO_LARGE = re.compile(
    # At least one of the image dimensions exceed max allowed size: 8000 pixels
    r"image dimensions exceed max allowed size"
    # image exceeds 5 MB maximum; Image exceeds the maximum allowed total pixels
    r"|image exceeds (?:\d+ MB max|the maximum allowed)",
    re.IGNORECASE,
)
# It may match too much: only an image that is found faulty here is then replaced.
_UNREADABLE = re.compile(
    # Could not process image; failed to load image; cannot identify image file
    r"(?:process|load|identify|decode) (?:input |the )?image"
    # Invalid PNG image; base64 string of provided image cannot be decoded
    r"|(?:invalid|unsupported|a valid) (?:\w+ )?image|image cannot be decoded",
    re.IGNORECASE,
)


class Lesson(NamedTuple):
    # The most images in a request, if it has said.
    most: int | None = None
    # The point of the last request in which it refused an image as too large.
    too_large_at: str = ""
    # The same, for an image that was too large or that it could not read.
    faulty_at: str = ""

    @property
    def picky(self) -> bool:
        return bool(self.too_large_at)


class Refusals:
    def __init__(self) -> None:
        self._lock = forking.lock()
        self._lessons: LRUCache[str, Lesson] = LRUCache(1024)

    def of(self, model: str) -> Lesson:
        with self._lock:
            return self._lessons.get(model, Lesson())

    def learn(self, model: str, point: str, text: str, sent: int) -> bool:
        """Whether a view of `sent` images was refused for a cause that another view would cure."""
        stated = (int(match[1]) for pattern in _COUNTS if (match := pattern.search(text)))
        # A model that takes no image at all is for the user to hear of.
        most = next((count for count in stated if 0 < count < sent), None)
        picky = bool(sent and _TOO_LARGE.search(text))
        faulty = picky or bool(sent and _UNREADABLE.search(text))
        if most or faulty:
            with self._lock:
                known = self._lessons.get(model, Lesson())
                self._lessons[model] = Lesson(
                    most or known.most,
                    point if picky else known.too_large_at,
                    point if faulty else known.faulty_at,
                )
        return bool(most or faulty)
