"""Which images are sent as copies. It is settled at an image's first sending, and recorded.

The planner is given a history that holds the copies in place of the originals, so it needs to
know nothing of them.
"""

import base64
import io
import logging
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

from foldline._base.history import Attachment, History, Size, attachment_tokens, images_in, total
from foldline._base.plan import Edit, Plan
from foldline._engine.images.limits import (
    CROWD,
    ImageLimits,
    in_view,
    is_acceptable,
    is_wide,
    share_of,
)
from foldline._wire.base import Wire
from foldline._wire.request import read_items
from foldline.images import Images, Picture, identify

log = logging.getLogger("foldline")

# Data URIs by message, and by position among its attachments.
Copies = dict[int, Mapping[int, str]]

_AT_ONCE = 4
# After this long, a request's remaining links are sent without being downloaded.
_DOWNLOAD_SECONDS = 45
_PLACEHOLDER_SIZE = (280, 84)
_PLACEHOLDER = (
    "The image that was here is\ndamaged, too large or of an\nunknown type. It was left out."
)


class Copier:
    def __init__(self, images: Images, limits: ImageLimits) -> None:
        self._images, self._limits = images, limits

    def first_sending(self, history: History, unseen: range, room: Size) -> Copies:
        """Copy unseen images, newest first, until the room is full: older ones will be folded."""
        settings = self._limits.settings
        if not (self._limits.strict or settings.compress_images or settings.download_images):
            return {}
        places, deadline = _sendable(history, unseen), time.monotonic() + _DOWNLOAD_SECONDS
        made: dict[tuple[int, int], str] = {}
        used = Size()

        def copy(attachment: Attachment) -> str:
            late = not attachment.data and time.monotonic() > deadline
            return "" if late else self.copy(attachment, room)

        while places and used.within(room):
            batch, places = places[-_AT_ONCE:], places[:-_AT_ONCE]
            attachments = [history.messages[i].attachments[at] for i, at in batch]
            with ThreadPoolExecutor(_AT_ONCE, "foldline-images") as pool:
                made |= dict(zip(batch, pool.map(copy, attachments), strict=True))
            # The newest ones may yet be shrunk to fit, so they are all made.
            if batch[0][0] <= history.anchor:
                used = total([used, *map(size_as_sent, attachments, (made[p] for p in batch))])
            else:
                used = total([used, Size(images=len(batch))])
        return _by_message(made)

    def shrink_after_refusal(
        self, history: History, plan: Plan, held: Copies, room: Size
    ) -> Copies:
        """After a refusal of an image: copies of those in the view that have none small enough."""
        made, learnt = {}, self._limits.learnt
        for i, at in _sendable(history, in_view(history, plan)):
            attachment = history.messages[i].attachments[at]
            copy = Attachment(True, held.get(i, {}).get(at, "").partition(",")[2])
            too_large = is_wide(copy, learnt.edge) or len(copy.data) * 3 // 4 > learnt.bytes
            if attachment.data and (not copy.data or too_large):
                made[i, at] = self.copy(attachment, room)
        return _by_message(made)

    def mend_all(self, sent: History, plan: Plan) -> Copies:
        """After a refusal, repair the view's images: one bad one fails every later request."""
        places = _sendable(sent, in_view(sent, plan))
        return _by_message(
            {(i, at): self.mend(sent.messages[i].attachments[at]) for i, at in places}
        )

    def mend(self, attachment: Attachment) -> str:
        """A data URI that any provider accepts in its place, or "" if no fault is found in it."""
        if not attachment.data:
            return ""
        picture = self._images.load(f"base64://{attachment.data}")
        if picture and not is_acceptable(picture):
            picture = self._images.compressed(picture, self._limits.usual)
        if not picture or not is_acceptable(picture):
            log.warning("an image cannot be sent, and the model is told that it was left out")
            picture = stand_in()
        same = picture.data_uri == f"data:{attachment.media_type};base64,{attachment.data}"
        return "" if same else picture.data_uri

    def copy(self, attachment: Attachment, room: Size) -> str:
        """The data URI to send in its place, or "" if it goes as it came."""
        picture = self.load(attachment)
        if not picture:
            return ""
        compression = self._limits.compression(picture)
        copy = self._images.compressed(picture, compression) if compression else picture
        if not attachment.data:
            # A link takes no bytes, so keep it if the downloaded image would not fit.
            if len(copy.data) > room.bytes // 2:
                copy = self._shrunk(picture, share_of(room, 2))
            return copy.data_uri if len(copy.data) <= room.bytes // 2 else ""
        checked = self._limits.strict or compression
        mislabelled = checked and attachment.media_type != picture.media_type
        return copy.data_uri if copy is not picture or mislabelled else ""

    def to_fit(self, history: History, sent: History, room: Size, *, fits: bool) -> Copies:
        """Smaller copies of the newest images, if those would otherwise be left out unseen.

        `fits` says that the view needs no fold.
        """
        newest = range(history.anchor + 1, len(history))
        places = _sendable(history, newest)[-max(room.images, 1) :]
        attachments = [sent.messages[i].attachments[at] for i, at in places]
        size = total(map(size_as_sent, attachments))
        crowd = self._limits.strict and len(places) > CROWD and any(map(is_wide, attachments))
        small = size.tokens <= room.tokens * 4 // 5 and size.bytes <= room.bytes * 4 // 5
        if (fits or small) and not crowd:
            return {}
        share = share_of(Size(room.tokens * 2 // 3, room.bytes * 2 // 3), len(places) or 1)

        def copy(place: tuple[int, int], as_sent: Attachment) -> str:
            if size_as_sent(as_sent).within(share) and not (crowd and is_wide(as_sent)):
                return ""
            original = history.messages[place[0]].attachments[place[1]]
            return self.within(original if original.data else as_sent, share)

        with ThreadPoolExecutor(_AT_ONCE, "foldline-images") as pool:
            return _by_message(dict(zip(places, pool.map(copy, places, attachments), strict=True)))

    def within(self, attachment: Attachment, share: Size) -> str:
        """A copy that takes no more than its share, or "" if none can be made."""
        picture = self.load(attachment) if attachment.data else None
        copy = self._shrunk(picture, share) if picture else None
        return copy.data_uri if copy and copy is not picture else ""

    def load(self, attachment: Attachment) -> Picture | None:
        if attachment.data:
            try:
                return identify(base64.b64decode(attachment.data))
            except ValueError:
                return None
        # Only HTTP links are loaded. Any other, such as a path, goes upstream unchanged.
        linked = attachment.url.lower().startswith(("http://", "https://"))
        return self._images.load(attachment.url) if linked else None

    def _shrunk(self, picture: Picture, share: Size) -> Picture:
        return self._images.compressed(picture, self._limits.to_fit(picture, share))


@cache
def stand_in() -> Picture:
    """Replaces an image beyond repair. Being an image, it is recorded and sent like any copy."""
    from PIL import Image, ImageDraw

    image, file = Image.new("L", _PLACEHOLDER_SIZE, "white"), io.BytesIO()
    ImageDraw.Draw(image).text((8, 8), _PLACEHOLDER, font_size=18)
    image.save(file, "PNG")
    return Picture(file.getvalue(), "image/png", *_PLACEHOLDER_SIZE)


def size_as_sent(attachment: Attachment, copy: str = "") -> Size:
    data = copy.partition(",")[2] or attachment.data
    return Size(attachment_tokens(Attachment(True, data)), len(data), 1)


def merged(older: Copies, newer: Copies) -> Copies:
    return older | {i: {**older.get(i, {}), **images} for i, images in newer.items()}


def with_copies(wire: Wire, history: History, copies: Copies) -> History:
    """The same chain, with the copies in its messages and in their sizes."""
    if not copies:
        return history
    messages, sizes = list(history.messages), list(history.sizes)
    read = read_items(
        wire, [wire.edit(messages[i].raw, Edit(Size(), images=copies[i])) for i in copies]
    )
    for i, message, size in zip(copies, read.messages, read.sizes, strict=True):
        messages[i], sizes[i] = message, size
    return History(messages, history.keys, sizes, history.points)


def without_copies(plan: Plan, remade: Copies) -> Plan:
    """A plan for the planner: without the edits that only hold copies, or hold outdated ones."""
    kept = {
        i: edit
        for i, edit in plan.edits.items()
        if i not in remade and (not edit.images or edit != Edit(edit.size, images=edit.images))
    }
    return Plan(plan.fold, kept) if len(kept) < len(plan.edits) else plan


def recorded(plan: Plan, before: Plan, sent: History, copies: Copies) -> Plan:
    """The planner's plan, with the copies that its view holds."""
    edits = dict(plan.edits)
    for i in copies.keys() & in_view(sent, plan):
        edit = replace(edits.get(i) or Edit(sent.sizes[i]), images=copies[i], id=None)
        edits[i] = before.edits[i] if before.edits.get(i) == edit else edit
    return Plan(plan.fold, edits)


def _sendable(history: History, indexes: Sequence[int]) -> list[tuple[int, int]]:
    """The images that may be replaced. What the model made goes back as it came."""
    theirs = (i for i in indexes if history.messages[i].role != "assistant")
    return images_in(history.messages, theirs)


def _by_message(made: Mapping[tuple[int, int], str]) -> Copies:
    copies: dict[int, dict[int, str]] = {}
    for (i, position), uri in sorted(made.items()):
        if uri:
            copies.setdefault(i, {})[position] = uri
    return dict(copies)
