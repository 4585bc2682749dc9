"""The steps that `Core` takes for images, before and after the planner and at a `recall`."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from foldline._base import jsonutil
from foldline._base.cache import IMAGE_BYTES
from foldline._base.errors import NotFound
from foldline._base.history import (
    Call,
    History,
    Message,
    Size,
    handle,
    images_in,
    look_up_images,
    total,
)
from foldline._base.jsonutil import Json, as_dict
from foldline._base.plan import Plan
from foldline._base.settings import Settings
from foldline._engine.images import copies, gallery, recalled
from foldline._engine.images.captions import Captioner
from foldline._engine.images.copies import Copier, Copies
from foldline._engine.images.limits import CROWD, ImageLimits, Refusals, allowing_for_wide_images
from foldline._engine.services import Services
from foldline._engine.types import Prepared
from foldline._fold.budget import PlanInputs
from foldline._wire.base import Wire
from foldline._wire.request import Request
from foldline.images import Downloads, Images

log = logging.getLogger("foldline")

# The newest images of a history, which are all that a brief could list.
_MOST_CAPTIONED = 100
_LEFT_OUT = "%s: %d of the images or files in %s do not fit, and the model gets only their handle"


class Staged(NamedTuple):
    """The planner's arguments, with each image replaced by the copy that would be sent."""

    history: History
    before: Plan
    inputs: PlanInputs
    copies: Copies


class ImagePipeline:
    def __init__(self, services: Services) -> None:
        self.settings, self._store = services.settings, services.store
        self._images = _loader(self.settings)
        self._refusals = Refusals()
        self.captioner = Captioner(services)

    def reload(self, settings: Settings) -> None:
        """New rules for downloads start an empty cache: it may hold what they forbid."""
        if _downloads(settings) != _downloads(self.settings):
            self._images = _loader(settings)
        self.settings = settings

    def close(self) -> None:
        self.captioner.close()

    def before_plan(self, request: Request, before: Plan, seen: int, inputs: PlanInputs) -> Staged:
        """Make the copies that the provider's limits call for, so that the planner sizes those."""
        history = request.history
        if not _has_images(history):
            return Staged(history, before, inputs, {})
        limits, held = self._limits(request), _held(before)
        inputs = replace(inputs, room=limits.narrowed(inputs.room))
        made, sent = self._copies(request, limits, before, seen, inputs)
        if limits.strict:
            inputs = replace(
                inputs, room=allowing_for_wide_images(limits, sent, before, inputs.room)
            )

        remade = {i: images for i, images in made.items() if i < seen and held.get(i) != images}
        if any(i < history.anchor for i in remade):
            inputs = replace(inputs, stale_thinking=True)
        return Staged(sent, copies.without_copies(before, remade), inputs, made)

    def after_plan(self, request: Request, before: Plan, staged: Staged, plan: Plan) -> Plan:
        """List the folded images in a new brief, and record the copies in the plan."""
        if not _has_images(request.history):
            return plan
        if plan.fold and plan.fold is not before.fold:
            plan = self._with_gallery(request, staged.history, plan, staged.inputs)
        return copies.recorded(plan, before, staged.history, staged.copies)

    def schedule(self, request: Request, prepared: Prepared) -> None:
        """Have the images of a stored history captioned, now or once a fold is near."""
        history, plan, room = request.history, prepared.plan, prepared.budget.room
        for i, edit in plan.edits.items():
            if edit.detached and edit.id is None and i > history.anchor:
                log.warning(_LEFT_OUT, prepared.conversation, edit.detached, handle(i))
        if not self.settings.captions_url or not _has_images(history):
            return
        half = Size(prepared.budget.high // 2, room.bytes // 2, min(room.images, CROWD) // 2)
        later = self.settings.captions_when == "needed" and plan.size(history).within(half)
        places = images_in(history.messages, range(plan.line if later else len(history)))
        sent = copies.with_copies(request.wire, history, _held(plan))
        self.captioner.ask(sent, places[-_MOST_CAPTIONED:], prepared.conversation)

    def refused(self, request: Request, prepared: Prepared, status: int, text: str) -> bool:
        """Learn from a refusal. Returns whether it was about images."""
        if status not in (400, 413, 422) or not request.history.points:
            return False
        point = request.history.points[-1]
        return self._refusals.learn(request.model, point, text, prepared.size.images, status)

    def captioned(self, history: History) -> Sequence[Message]:
        """The messages with their captions, so that a search can find an image."""
        messages = list(history.messages)
        found = self.captioner.stored(history, images_in(messages, range(len(messages))))
        for (i, position), caption in found.items():
            attachments = list(messages[i].attachments)
            attachments[position] = attachments[position]._replace(caption=caption)
            messages[i] = replace(messages[i], attachments=tuple(attachments))
        return messages

    def answers(
        self, request: Request, results: Sequence[tuple[Call, str]], room: Size
    ) -> list[Json]:
        """The items that answer a round's calls, with the images that their handles name."""
        wire, history = request.wire, request.history
        named = [_named(request, call) for call, _ in results]
        history = self._as_fetched(wire, history, [place for each in named for place in each])
        limits = self._limits(request)
        room = limits.narrowed(room)
        # The images that the model is being asked about come first.
        asked = total(size for size in history.sizes[history.anchor + 1 :] if size.images)
        spare = Size(room.tokens // 3, room.bytes // 4, room.images - asked.images)
        budget = recalled.ImageBudget(wire, history, Copier(self._images, limits), limits, spare)
        texts, shown = [], {}
        for (call, text), places in zip(results, named, strict=True):
            shown[call.id], note = budget.show(places if room.tokens else ())
            texts.append((call.id, text + note))
        return wire.answers(texts, shown)

    def originals(self, wire: Wire, history: History, name: str) -> list[str]:
        """The images that a handle names, as data URIs, or as the links that they came as."""
        places = look_up_images(history.messages, name)
        messages = self._as_fetched(wire, history, places).messages
        found = (messages[i].attachments[position] for i, position in places)
        uris = (f"data:{a.media_type};base64,{a.data}" if a.data else a.url for a in found)
        return list(filter(None, uris))

    def _as_fetched(self, wire: Wire, history: History, places: Sequence[gallery.Place]) -> History:
        fetched = {
            i: {at: uri for at, uri in images.items() if history.messages[i].attachments[at].url}
            for i, images in recalled.downloaded(self._store, history, places).items()
        }
        return copies.with_copies(wire, history, dict(fetched))

    def _limits(self, request: Request) -> ImageLimits:
        return ImageLimits.of(self.settings, request, self._refusals.of(request.model))

    def _copies(
        self, request: Request, limits: ImageLimits, before: Plan, seen: int, inputs: PlanInputs
    ) -> tuple[Copies, History]:
        """All the copies that the view may hold, and the history with those in place."""
        history, room, copier = request.history, inputs.room, Copier(self._images, limits)
        unseen = range(max(seen, before.line), len(history))
        made = _held(before) | copier.first_sending(history, unseen, room)
        if limits.learnt.too_large_at == history.points[-1]:
            made = copies.merged(made, copier.shrink_after_refusal(history, before, made, room))
        sent = copies.with_copies(request.wire, history, made)
        if limits.learnt.faulty_at == history.points[-1]:
            made = copies.merged(made, copier.mend_all(sent, before))
            sent = copies.with_copies(request.wire, history, made)
        fits = before.size(sent).within(
            room if inputs.repeat else room._replace(tokens=inputs.high)
        )
        if smaller := copier.to_fit(history, sent, room, fits=fits):
            made = copies.merged(made, smaller)
            sent = copies.with_copies(request.wire, history, made)
        return made, sent

    def _with_gallery(
        self, request: Request, sent: History, plan: Plan, inputs: PlanInputs
    ) -> Plan:
        assert plan.fold
        sent = inputs.lineage.quotable(sent)
        places = gallery.listable(gallery.folded(sent, plan.fold), inputs)
        if self.settings.wait_for_summary and self.settings.captions_url:
            self.captioner.ask(sent, places, "")
            self.captioner.wait(self.settings.summarizer_timeout)
        captions = self.captioner.known(sent, places)
        return gallery.added(sent, plan, captions, inputs, request.recall)


def _has_images(history: History) -> bool:
    return any(size.images for size in history.sizes)


def _downloads(settings: Settings) -> Downloads | None:
    rules = Downloads(private_hosts=settings.private_image_hosts)
    return rules if settings.download_images else None


def _loader(settings: Settings) -> Images:
    return Images(downloads=_downloads(settings), cache_bytes=IMAGE_BYTES)


def _held(plan: Plan) -> Copies:
    return {i: edit.images for i, edit in plan.edits.items() if edit.images}


def _named(request: Request, call: Call) -> list[gallery.Place]:
    """Images go with the first page of an original."""
    arguments = as_dict(jsonutil.parsed(call.arguments))
    if call.name == request.recall and str(arguments.get("offset") or 0) in ("0", "0.0"):
        with suppress(NotFound):
            return look_up_images(request.history.messages, str(arguments.get("handle") or ""))
    return []
