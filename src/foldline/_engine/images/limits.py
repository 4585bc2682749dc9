"""A provider's limits on images: the known ones, and those learnt from its refusals."""

import math
import re
from dataclasses import dataclass, replace
from typing import NamedTuple

from cachetools import LRUCache

from foldline._base import forking, tokenizer
from foldline._base.history import Attachment, History, Size
from foldline._base.plan import Plan
from foldline._base.settings import Settings
from foldline._wire.overflow import overflow_in
from foldline._wire.request import Request
from foldline.images import Compression, Picture
from foldline.images._picture import COMMON

# Anthropic refuses a request of more than CROWD images if any has an edge over CROWD_EDGE.
CROWD, CROWD_EDGE = 20, 2000
_LONGEST_EDGE, _MOST_BYTES = 8000, 10_000_000 * 3 // 4
# Bedrock and Google Cloud take half as much.
_MOST_BYTES_ANYWHERE = _MOST_BYTES // 2
_SMALLEST_EDGE = 64
_PART_BYTES = 256

# Each pattern captures the limit on images in a request. Above it is a real error text.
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
# Other servers name what is too large, and say that it is, in either order.
_SUBJECT = re.compile(r"image|pixel|resolution|width|height|\d{3} ?[x×*] ?\d{3}|图[片像]", re.I)
_EXCESS = re.compile(
    r"exceed|too (?:large|big)|(?:less|smaller) than|at most|过大|太大|超[过出限]", re.IGNORECASE
)
# input size exceed limit 2048x2048,current input:(1800,2600); max allowed size: 8000 pixels
_EDGE = re.compile(
    r"(?:limit|max|allowed|than|most|exceed|超[过出])\D{0,30}"
    r"(\d{3,4})(?: ?[x×*] ?(\d{3,4})| ?p[ix])",
    re.IGNORECASE,
)
# Of several sizes in a refusal, the limit is the smallest.
_MEGABYTES = re.compile(r"\b([1-9]\d{0,2}(?:\.\d+)?) ?Mi?B", re.IGNORECASE)
# A false match is harmless: an image is replaced only if our own check finds it faulty.
_UNREADABLE = re.compile(
    # Could not process image; failed to load image; cannot identify image file
    r"(?:process|load|identify|decode) (?:input |the )?image"
    # Invalid PNG image; base64 string of provided image cannot be decoded
    r"|(?:invalid|unsupported|a valid) (?:\w+ )?image|image cannot be decoded",
    re.IGNORECASE,
)


class LearntLimits(NamedTuple):
    """What one model's refusals have shown."""

    # The most images in a request, if a refusal stated it.
    most: int | None = None
    # The point of the last request in which it refused an image as too large.
    too_large_at: str = ""
    # The same, for an image that was too large or that it could not read.
    faulty_at: str = ""
    # The longest edge and the bytes of a copy, which a refusal may have lowered.
    edge: int = CROWD_EDGE
    bytes: int = _MOST_BYTES_ANYWHERE

    @property
    def size_refused(self) -> bool:
        return bool(self.too_large_at)


class Refusals:
    def __init__(self) -> None:
        self._lock = forking.lock()
        self._learnt: LRUCache[str, LearntLimits] = LRUCache(1024)

    def of(self, model: str) -> LearntLimits:
        with self._lock:
            return self._learnt.get(model, LearntLimits())

    def learn(self, model: str, point: str, text: str, sent: int, status: int = 400) -> bool:
        """Whether a view of `sent` images was refused for a cause that another view would cure."""
        stated = (int(match[1]) for pattern in _COUNTS if (match := pattern.search(text)))
        # A limit of zero is not learnt: the user should see that the model takes no images.
        most = next((count for count in stated if 0 < count < sent), None)
        # An overflow, or a limit on their number, may mention images too.
        other = overflow_in(status, text.encode()) or any(each.search(text) for each in _COUNTS)
        loosely = not other and _SUBJECT.search(text) and _EXCESS.search(text)
        size_refused = bool(sent and (loosely or _TOO_LARGE.search(text)))
        sizes = text if size_refused else ""
        edges = [int(side) for sides in _EDGE.findall(sizes) for side in sides if side]
        limits = [int(float(each) * 1e6) * 3 // 4 for each in _MEGABYTES.findall(sizes)]
        faulty = size_refused or bool(sent and _UNREADABLE.search(text))
        if most or faulty:
            with self._lock:
                known = self._learnt.get(model, LearntLimits())
                self._learnt[model] = LearntLimits(
                    most or known.most,
                    point if size_refused else known.too_large_at,
                    point if faulty else known.faulty_at,
                    max(min([known.edge, *edges]), _SMALLEST_EDGE),
                    min([known.bytes, *limits]),
                )
        return bool(most or faulty)


@dataclass(frozen=True, slots=True)
class ImageLimits:
    settings: Settings
    # Anthropic's rules apply: it is their format, or their model behind a gateway.
    strict: bool
    learnt: LearntLimits

    @classmethod
    def of(cls, settings: Settings, request: Request, learnt: LearntLimits) -> "ImageLimits":
        anthropic = request.wire.name == "messages" or "claude" in request.model.lower()
        return cls(settings, anthropic or learnt.size_refused, learnt)

    def narrowed(self, room: Size) -> Size:
        fewer = self.settings.max_images - self.most
        return room._replace(images=max(room.images - fewer, 0))

    @property
    def most(self) -> int:
        return min(self.learnt.most or self.settings.max_images, self.settings.max_images)

    @property
    def usual(self) -> Compression:
        edge = self.settings.image_max_edge
        if not self.strict:
            return Compression(max_edge=edge)
        usual = Compression(max_edge=min(edge, self.learnt.edge), min_bytes=self.learnt.bytes)
        return replace(usual, max_output_bytes=min(usual.max_output_bytes, self.learnt.bytes))

    def compression(self, picture: Picture) -> Compression | None:
        """Unless the user asked for it, only an image that would be refused is compressed."""
        refused = self.strict and not is_acceptable(picture)
        return (
            self.usual
            if refused or self.learnt.size_refused or self.settings.compress_images
            else None
        )

    def to_fit(self, picture: Picture, share: Size) -> Compression:
        """The compression that brings an image within its share of tokens and bytes."""
        width, height, usual = picture.width, picture.height, self.usual
        longest = max(width, height)
        edge = min(longest, usual.max_edge)
        while edge > _SMALLEST_EDGE:
            scaled = (math.ceil(side * edge / longest) for side in (width, height))
            if tokenizer.count_pixels(*scaled) <= max(share.tokens, tokenizer.count_pixels(1, 1)):
                break
            edge = edge * 7 // 8
        most = min(max(share.bytes - _PART_BYTES, 4) * 3 // 4, usual.max_output_bytes)
        edge = max(edge, _SMALLEST_EDGE)
        return replace(usual, max_edge=edge, min_bytes=most, max_output_bytes=most)


def is_acceptable(picture: Picture) -> bool:
    small = max(picture.width, picture.height) <= _LONGEST_EDGE and len(picture.data) <= _MOST_BYTES
    return small and picture.media_type in COMMON


def allowing_for_wide_images(limits: ImageLimits, sent: History, before: Plan, room: Size) -> Size:
    """Cap the images at `CROWD` while the view holds one with an edge over `CROWD_EDGE`."""
    # What is missing from the room went to recalled images, which count too.
    most = CROWD - (limits.most - room.images)
    if before.size(sent).images <= most:
        return room
    shown = in_view(sent, before)
    if not any(is_wide(each) for i in shown for each in sent.messages[i].attachments):
        return room
    newest = [each for message in sent.messages[sent.anchor + 1 :] for each in message.attachments]
    if not any(map(is_wide, newest)):
        most = max(most, sum(each.is_image for each in newest))
    return room._replace(images=max(min(most, room.images), 0))


def in_view(history: History, plan: Plan) -> list[int]:
    """The messages whose images are sent."""
    return [*(plan.fold.attached if plan.fold else ()), *plan.shown(history)]


def is_wide(attachment: Attachment, edge: int = CROWD_EDGE) -> bool:
    size = tokenizer.image_size(attachment.data) if attachment.is_image else None
    return size is not None and max(size) > edge


def share_of(room: Size, count: int) -> Size:
    return Size(max(room.tokens, 0) // count, max(room.bytes, 0) // count, 1)
