"""The images that go with the answer to a `recall`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from foldline._base.errors import Unavailable
from foldline._base.history import History, Size, image_handle
from foldline._base.jsonutil import Json
from foldline._engine.images.copies import Copier, Copies, size_as_sent
from foldline._engine.images.gallery import Place
from foldline._engine.images.limits import ImageLimits, is_wide, share_of
from foldline._store import Store, derived
from foldline._wire import content
from foldline._wire.base import Wire

MOST = 4
_MOST_NAMED = 8


def downloaded(store: Store, history: History, places: Sequence[Place]) -> Copies:
    """What was fetched for the links among these. By now a link may be dead, or lead elsewhere."""
    linked = {history.points[i]: i for i, at in places if history.messages[i].attachments[at].url}
    edits = {}
    if linked:
        with suppress(Unavailable):
            edits = derived.image_edits(store, list(linked))
    return {linked[point]: edit.images for point, edit in edits.items()}


@dataclass
class ImageBudget:
    """Gives out the room for images among the calls of one round."""

    wire: Wire
    history: History
    copier: Copier
    limits: ImageLimits
    room: Size
    _given: set[Place] = field(default_factory=set)

    def show(self, places: Sequence[Place]) -> tuple[list[Json], str]:
        """The parts that show these images, and a line on any that there is no room for."""
        places = [place for place in places if place not in self._given]
        parts: list[Json] = []
        count = min(len(places), self.room.images, MOST)
        for left, place in zip(range(count, 0, -1), places, strict=False):
            if shown := self._part(place, share_of(self.room, left)):
                parts += [{"type": self.wire.text_type, "text": f"[{self._name(place)}]"}, shown]
        rest = [self._name(place) for place in places if place not in self._given]
        named = " ".join(rest[:_MOST_NAMED]) + " …" * (len(rest) > _MOST_NAMED)
        return parts, f"\n[No room now for the images {named}]" if rest else ""

    def _part(self, place: Place, share: Size) -> Json | None:
        message = self.history.messages[place[0]]
        attachment = message.attachments[place[1]]
        copy = self.copier.copy(attachment, self.room) if attachment.data else ""
        if self.limits.learnt.faulty_at:
            copy = self.copier.mend(attachment) or copy
        sent = attachment._replace(data=copy.partition(",")[2]) if copy else attachment
        # Shrink a wide image too: it stays in the view, which may later exceed `CROWD` images.
        if not size_as_sent(sent).within(share) or (self.limits.strict and is_wide(sent)):
            copy = self.copier.within(attachment, share) or copy
        if not (size := size_as_sent(attachment, copy)).within(self.room):
            return None
        self.room = self.room.less(size)
        self._given.add(place)
        part: Json = content.without_markers(self.wire.attachments(message.raw)[place[1]])
        return content.with_image(part, copy) if copy else part

    def _name(self, place: Place) -> str:
        return image_handle(self.history.messages[place[0]], *place)
