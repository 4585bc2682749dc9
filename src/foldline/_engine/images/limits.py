"""What a provider takes, and the copy that makes an image acceptable."""

import math
from dataclasses import dataclass, replace

from foldline._base import tokenizer
from foldline._base.history import Attachment, History, Size
from foldline._base.plan import Plan
from foldline._base.settings import Settings
from foldline._engine.images.refusals import Lesson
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


@dataclass(frozen=True, slots=True)
class Limits:
    settings: Settings
    # Anthropic's rules apply: it is their format, or their model behind a gateway.
    strict: bool
    lesson: Lesson

    @classmethod
    def of(cls, settings: Settings, request: Request, lesson: Lesson) -> "Limits":
        anthropic = request.wire.name == "messages" or "claude" in request.model.lower()
        return cls(settings, anthropic or lesson.picky, lesson)

    def narrowed(self, room: Size) -> Size:
        fewer = self.settings.max_images - self.most
        return room._replace(images=max(room.images - fewer, 0))

    @property
    def most(self) -> int:
        return min(self.lesson.most or self.settings.max_images, self.settings.max_images)

    @property
    def usual(self) -> Compression:
        edge = self.settings.image_max_edge
        if not self.strict:
            return Compression(max_edge=edge)
        return Compression(max_edge=min(edge, CROWD_EDGE), min_bytes=_MOST_BYTES_ANYWHERE)

    def compression(self, picture: Picture) -> Compression | None:
        """Unless the user asked for it, only an image that would be refused is compressed."""
        refused = self.strict and not is_acceptable(picture)
        return self.usual if refused or self.lesson.picky or self.settings.compress_images else None

    def to_fit(self, picture: Picture, share: Size) -> Compression:
        """What brings an image within the tokens and bytes of its share, and fit for a crowd."""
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


def allowing_for_wide_images(limits: Limits, sent: History, before: Plan, room: Size) -> Size:
    """While the view holds a wide image, it may hold only a few. A fold then lifts that."""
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


def is_wide(attachment: Attachment) -> bool:
    size = tokenizer.image_size(attachment.data) if attachment.is_image else None
    return size is not None and max(size) > CROWD_EDGE


def share_of(room: Size, count: int) -> Size:
    return Size(max(room.tokens, 0) // count, max(room.bytes, 0) // count, 1)
