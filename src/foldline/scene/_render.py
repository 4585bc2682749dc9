"""Write the `<conversation_scene>` that the model reads."""

import html
import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from .._base.checks import NonNegativeInt, checked
from ._messages import SURE, Picture, Reading, Trigger
from ._text import fold, units
from ._wording import ENGLISH, Wording

# In characters. The model has the whole of the current message in the request itself.
_CURRENT = 500
_EARLIER = 300
_QUOTED = 120
_NAME = 40
_PARTICIPANTS = 12
_PICTURES = 10
# A guess below this would mislead more often than it would help.
_LIKELY = 0.5
# Characters that XML forbids, and invisible ones that could hide text from the chat's members.
_UNPRINTABLE = re.compile(
    "[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff\u202a-\u202e\u2060-\u2069\u200b\u200e\u200f"
    "\ufeff\u115f\u1160\u2800\u3164\uffa0\U000e0000-\U000e007f]"
)
_CALLS = (Trigger.PRIVATE, Trigger.POKE, Trigger.AT_BOT, Trigger.WAKE_WORD)


def _count(text: str) -> int:
    from .._base.tokenizer import count  # A caller with a counter of its own needs no tokenizer.

    return count(text)


@checked
@dataclass(frozen=True, kw_only=True)
class Style:
    """What a scene shows. A window of 0 leaves its section out."""

    wording: Wording = ENGLISH
    flow_messages: NonNegativeInt = 8
    flow_tokens: NonNegativeInt = 800
    image_messages: NonNegativeInt = 20
    gifs: bool = False
    keep_silent: bool = False  # whether the request declares that tool
    count_tokens: Callable[[str], int] = _count


def recent_pictures(readings: list[Reading], style: Style) -> list[tuple[Reading, Picture]]:
    window = readings[max(len(readings) - style.image_messages, 0) :]
    listed = [(reading, picture) for reading in window for picture in reading.message.pictures]
    return [pair for pair in listed if style.gifs or not pair[1].gif][-_PICTURES:]


class SceneWriter:
    def __init__(
        self,
        current: Reading,
        earlier: list[Reading],
        name: Callable[[str], str],
        bot: str | None,
        style: Style,
    ) -> None:
        self.current, self.earlier, self.bot, self.style = current, earlier, bot, style
        self.name, self.words = name, style.wording
        self.labels: dict[str, str] = {}
        self.sender = self._in_prose(current.message.sender)
        self.addressee = "" if current.addressee is None else self._in_prose(current.addressee)

    def write(self) -> str:
        current = self.current
        trigger = self._say(getattr(self.words, current.trigger.value))
        about = [
            _element("sender", self._label(current.message.sender)),
            _element("talking_to", self._talking_to(current), certainty=self._doubt(current)),
            *self._quote(),
            _element("content", self._content(current, _CURRENT)),
        ]
        lines = [
            _element("trigger", trigger, type=current.trigger.value),
            *_section("current_message", about),
            _element("instruction", " ".join(filter(None, map(self._say, self._guidance())))),
            *_section("recent_flow", self._flow()),
            *_section("recent_images", self._images()),
            _element("participants", ", ".join(self._participants())),
        ]
        return "\n".join(_section("conversation_scene", lines))

    def write_flow(self) -> str:
        return "\n".join(_section("recent_flow", self._flow()))

    def _guidance(self) -> list[str]:
        current, words = self.current, self.words
        if current.trigger in _CALLS or (current.for_bot and current.confidence == 1):
            return [words.for_you, words.only_data]
        tool = words.use_keep_silent if self.style.keep_silent else ""
        if current.for_bot:
            return [words.follow_up, tool, words.only_data]
        if current.trigger is Trigger.AT_ALL:
            whom = words.for_everyone
        elif current.addressee is not None and current.confidence >= SURE:
            whom = words.for_other
        elif current.trigger is Trigger.NAME:
            whom = words.about_you
        elif current.addressee is not None and current.addressee == self.bot:
            whom = words.maybe_you or words.unclear
        else:
            whom = words.for_group if current.confidence >= SURE else words.unclear
        return [whom, words.may_keep_silent, tool, words.only_data]

    def _quote(self) -> list[str]:
        quote = self.current.message.quote
        if not quote or not (quote.sender or quote.text):
            return []
        sender = self._label(quote.sender.id) if quote.sender else ""
        return [_element("quote", _line(quote.text, _QUOTED), sender=sender)]

    def _flow(self) -> list[str]:
        lines: list[str] = []
        left = self.style.flow_tokens
        for reading in self.earlier[::-1][: self.style.flow_messages]:
            # A message that does not fit gets one more chance, as its opening alone.
            for width in (_EARLIER, _EARLIER // 5):
                line = self._flow_line(reading, width)
                if (cost := self.style.count_tokens(line)) <= left:
                    break
            else:
                break
            left -= cost
            lines.append(line)
        return lines[::-1]

    def _flow_line(self, reading: Reading, width: int) -> str:
        message, content = reading.message, self._content(reading, width)
        ago = _ago(self.current.message.time - message.time)
        if reading.is_event:
            by = message.name or (message.sender and self._label(message.sender))
            return _element("event", content, by=_line(by, _NAME), ago=ago)
        return _element("message", content, **self._parties(reading), ago=ago)

    def _images(self) -> list[str]:
        return [
            _element("image", self._picture(picture), **self._parties(reading))
            for reading, picture in recent_pictures([*self.earlier, self.current], self.style)
        ]

    def _participants(self) -> list[str]:
        spoken = (each for each in [self.current, *self.earlier[::-1]] if not each.is_event)
        ids = list(dict.fromkeys(reading.message.sender for reading in spoken))
        return [self._in_prose(id) for id in ids[:_PARTICIPANTS]]

    def _parties(self, reading: Reading) -> dict[str, str]:
        return {
            "sender": self._label(reading.message.sender),
            "talking_to": self._talking_to(reading),
            "certainty": self._doubt(reading),
        }

    def _talking_to(self, reading: Reading) -> str:
        if reading.trigger is Trigger.PRIVATE:
            return self._say(self.words.you)
        if not self._is_stated(reading):
            return self._say(self.words.nobody_known)
        to = reading.addressee
        return self._say(self.words.group) if to is None else self._label(to)

    def _is_stated(self, reading: Reading) -> bool:
        """The bot is named as the addressee only when that is sure."""
        if reading.addressee is not None and reading.addressee == self.bot:
            return reading.for_bot
        return reading.confidence >= _LIKELY

    def _doubt(self, reading: Reading) -> str:
        return "guess" if self._is_stated(reading) and reading.confidence < SURE else ""

    def _content(self, reading: Reading, width: int) -> str:
        message = reading.message
        parts = [f"[{self._say(self.words.poked)}]"] if message.pokes else []
        parts.append(_line(message.text, width))
        # Captions stand in `<recent_images>`, once.
        mark, count = f"[{self._say(self.words.image)}]", len(message.pictures)
        parts += [mark] * count if count < 4 else [f"{mark}×{count}"]
        return " ".join(filter(None, parts))

    def _picture(self, picture: Picture) -> str:
        image, caption = self._say(self.words.image), _line(picture.caption or "", _EARLIER)
        return f"[{image}: {caption}]" if caption else f"[{image}]"

    def _label(self, id: str) -> str:
        """A name that no one else in the scene has, and that cannot pass for "you"."""
        if id == self.bot:
            return self.words.you
        if id not in self.labels:
            label = _line(self.name(id), _NAME) or _line(id, _NAME)
            ours = self.words.you, self.words.group, self.words.nobody_known
            if units(label) in map(units, ours):
                label += f" ({_line(id, _NAME)})"
            while fold(label) in map(fold, (*ours, *self.labels.values())):
                label += f" ({_line(id, _NAME)})"
            self.labels[id] = label
        return self.labels[id]

    def _in_prose(self, id: str) -> str:
        """In quotes, so that a name cannot pass for a sentence of ours, or for two names."""
        label = self._label(id)
        return label if id == self.bot else json.dumps(label, ensure_ascii=False)

    def _say(self, wording: str) -> str:
        return wording.format(sender=self.sender, addressee=self.addressee)


def _element(tag: str, text: str, **attributes: str) -> str:
    """All text passes through here, so none can open or close a tag."""
    pairs = "".join(f' {key}="{html.escape(value)}"' for key, value in attributes.items() if value)
    return f"<{tag}{pairs}>{html.escape(text, quote=False)}</{tag}>"


def _section(tag: str, lines: Iterable[str]) -> list[str]:
    inner = [f"  {line}" for line in lines]
    return [f"<{tag}>", *inner, f"</{tag}>"] if inner else []


def _line(text: str, width: int) -> str:
    line = " ".join(_UNPRINTABLE.sub(" ", text[: width * 4]).split())
    return line if len(line) <= width and len(text) <= width * 4 else line[: width - 1] + "…"


def _ago(seconds: float) -> str:
    """A message's age, or nothing if it is under five minutes."""
    if seconds < 300:
        return ""
    return f"{seconds // 60:.0f} min" if seconds < 7200 else f"{seconds // 3600:.0f} h"
