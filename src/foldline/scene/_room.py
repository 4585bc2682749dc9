"""A room records messages and reads whom each is for."""

import re
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from time import time as now
from uuid import uuid4

from .._base.checks import PositiveInt, checked
from . import _casual
from ._features import RankerInput, describe
from ._messages import SURE, Bot, Member, Message, Picture, Reading, Trigger
from ._names import OPENS
from ._participants import Participants
from ._ranker import likeliest, shipped
from ._render import SceneWriter, Style, recent_pictures
from ._text import TokenizedText, has_word

# Ids are kept longer than messages, so that a redelivered message is still ignored.
_IDS = 1000
# The cap on a guess: only an explicit addressee has confidence 1.
_BEST_GUESS = 0.99
_VOCATIVE = 0.9
_SILENT_MESSAGES = 40
# People leave a bot without a goodbye, so a late message is not surely a follow-up.
_FOLLOW_UP_SECONDS = 300
_DOUBTFUL = 0.7
_TO_GROUP = re.compile(r"\b(?:(?:any|every)(?:one|body)|guys|folks|y['’]?all|you all)\b")


class Room:
    """One group or private chat. Use it from one thread at a time."""

    @checked
    def __init__(
        self, bot: Bot | None = None, *, max_messages: PositiveInt = 50, strict_mode: bool = False
    ) -> None:
        self._bot, self._max_messages, self._strict = bot, max_messages, strict_mode
        self._position = 0
        self.reset()

    def add(self, message: Message) -> Reading:
        """Record a message, the bot's own included. One whose id has been seen changes nothing."""
        if held := self._readings.get(message.id):
            return held
        message, text = self._with_quote(message), TokenizedText(message.text)
        trigger = self._trigger(message)
        to, confidence, named = self._address(message, text, trigger)
        reading = Reading(
            message=message,
            addressee=to,
            confidence=confidence,
            trigger=trigger,
            for_bot=self._is_bot(to) and confidence >= SURE,
            position=self._position,
        )
        if self._record(reading):
            quoted = message.quote.sender if message.quote else None
            for member in filter(None, [*message.mentions, quoted, message.pokes]):
                # A quote may carry a name that its owner has since changed.
                known = member is quoted and member.id in self._participants.people
                self._participants.meet(member.id, "" if known else member.name)
            self._participants.meet(message.sender, message.name, message.aliases)
            self._participants.note(
                message.id, message.sender, message.time, text, to, confidence, named
            )
        return reading

    def add_event(
        self, text: str, *, by: Member | None = None, id: str = "", time: float | None = None
    ) -> Reading:
        """Record something that happened. It is shown apart from anything that people can type."""
        message = Message(
            id=id or uuid4().hex,
            sender=by.id if by else "",
            name=by.name if by else "",
            text=text,
            time=now() if time is None else time,
        )
        reading = Reading(
            message=message, addressee=None, confidence=1, is_event=True, position=self._position
        )
        self._record(reading)
        return self._readings.get(message.id, reading)

    @checked
    def remove(self, id: str) -> bool:
        """Take out a recalled message, and its text from quotes. False if it was not held."""
        self._participants.forget(id)
        self._remember(id)
        for key, reading in self._readings.items():
            if (quote := reading.message.quote) and quote.id == id:
                message = replace(reading.message, quote=replace(quote, text=""))
                self._readings[key] = replace(reading, message=message)
        return self._readings.pop(id, None) is not None

    def reset(self) -> None:
        """Forget every message and everyone."""
        self._readings: OrderedDict[str, Reading] = OrderedDict()
        self._ids: OrderedDict[str, None] = OrderedDict()
        self._participants = Participants()
        if self._bot:
            self._participants.keep(self._bot.id, self._bot.names)

    @property
    def bot(self) -> Bot | None:
        return self._bot

    @property
    def readings(self) -> list[Reading]:
        """What the room holds, the oldest first."""
        return list(self._readings.values())

    def name(self, id: str) -> str:
        """Someone's latest name, or their id if none is known."""
        person = self._participants.people.get(id)
        return (person and person.name) or id

    def render(self, reading: Reading, *, active: bool = False, style: Style | None = None) -> str:
        """The scene as of this message. `active` says that the bot joins without being called."""
        held = self._readings.get(reading.message.id)
        if held and held.position == reading.position:
            # What it quotes may have been recalled since.
            reading = replace(reading, message=held.message)
        if active and reading.trigger is Trigger.UNKNOWN:
            reading = replace(reading, trigger=Trigger.ACTIVE)
        return self._scene(reading, self._before(reading), style).write()

    def render_flow(self, style: Style | None = None) -> str:
        """Only the `<recent_flow>`, up to the latest message."""
        readings = self.readings
        return self._scene(readings[-1], readings, style).write_flow() if readings else ""

    def pictures(self, reading: Reading, style: Style | None = None) -> list[Picture]:
        """The pictures that this message's scene lists, which are those worth a caption."""
        listed = recent_pictures([*self._before(reading), reading], style or Style())
        return [picture for _, picture in listed]

    def _before(self, reading: Reading) -> list[Reading]:
        return [each for each in self._readings.values() if each.position < reading.position]

    def _scene(self, reading: Reading, earlier: list[Reading], style: Style | None) -> SceneWriter:
        bot = self._bot.id if self._bot else None
        return SceneWriter(reading, earlier, self.name, bot, style or Style())

    def _record(self, reading: Reading) -> bool:
        if reading.message.id in self._ids:
            return False
        self._remember(reading.message.id)
        self._readings[reading.message.id] = reading
        self._position += 1
        if len(self._readings) > self._max_messages:
            self._readings.popitem(last=False)
        return True

    def _remember(self, id: str) -> None:
        self._ids[id] = None
        if len(self._ids) > _IDS + self._max_messages:
            self._ids.popitem(last=False)

    def _with_quote(self, message: Message) -> Message:
        quote = message.quote
        if not quote or not (held := self._readings.get(quote.id)) or held.is_event:
            return message
        sender = quote.sender or Member(held.message.sender, held.message.name)
        quote = replace(quote, sender=sender, text=quote.text or held.message.text)
        return replace(message, quote=quote)

    def _trigger(self, message: Message) -> Trigger:
        if self._is_bot(message.sender):
            return Trigger.UNKNOWN
        bot, text = self._bot or Bot(""), message.text
        quoted = message.quote and message.quote.sender
        signs = {
            Trigger.PRIVATE: message.private,
            Trigger.POKE: message.pokes and self._is_bot(message.pokes.id),
            Trigger.AT_BOT: any(self._is_bot(member.id) for member in message.mentions),
            Trigger.REPLY_TO_BOT: quoted and self._is_bot(quoted.id),
            Trigger.WAKE_WORD: message.woke or has_word(text, bot.wake_words, at_start=True),
            Trigger.AT_ALL: message.mentions_all,
            Trigger.NAME: has_word(text, bot.names),
        }
        return next((trigger for trigger, holds in signs.items() if holds), Trigger.UNKNOWN)

    def _address(
        self, message: Message, text: TokenizedText, trigger: Trigger
    ) -> tuple[str | None, float, bool]:
        """The addressee, the confidence, and whether the message names the addressee."""
        if self._bot and trigger in (Trigger.PRIVATE, Trigger.AT_BOT, Trigger.WAKE_WORD):
            return self._bot.id, 1, True
        # An @ outweighs a quote: people quote one person to show it to another.
        for member in filter(None, [message.pokes, *message.mentions]):
            if member.id != message.sender:
                return member.id, 1, True
        if message.mentions_all:
            return None, 1, False
        if message.quote and message.quote.sender:
            if message.quote.sender.id != message.sender:
                return message.quote.sender.id, 1, True
            if continued := self._readings.get(message.quote.id):
                return continued.addressee, continued.confidence, False
        if self._strict:
            return None, 0, False
        return self._guess(message, text)

    def _guess(self, message: Message, text: TokenizedText) -> tuple[str | None, float, bool]:
        choice = describe(self._participants, message.sender, message.time, text)
        if self._participants.speaks_chinese(text):
            bot = self._bot.id if self._bot else None
            candidates = _casual.describe(self._participants, message.sender, choice, text, bot)
            to, confidence = likeliest(_casual.chances(candidates, _casual.shipped_weights()))
            # A name that runs into other characters may yet be a call.
            doubtful = to not in choice.typed and any(
                not (typed.grade or typed.nickname) for typed in choice.typed.values()
            )
        else:
            to, confidence = shipped().choose(choice)
            if vocative := self._vocative(choice, to if confidence >= SURE else None):
                return vocative, _VOCATIVE, True
            doubtful = self._is_doubtful(choice, text, to)
        return to, min(confidence, _DOUBTFUL if doubtful else _BEST_GUESS), to in choice.named

    def _vocative(self, choice: RankerInput, sure_of: str | None) -> str | None:
        """Who is called by name. The ranker was trained on replies, so it misses silent people."""
        for id, typed in choice.named.items():
            # "Fold, is Ann right?" is for the bot, however lately Ann spoke.
            calls_bot = self._is_bot(id) and typed.place == OPENS and id != sure_of
            silent = choice.candidates[id].gap > _SILENT_MESSAGES
            calls = self._is_bot(id) or (silent and typed.set_off)
            if typed.vocative and (calls_bot or (calls and sure_of not in choice.named)):
                return id
        return None

    def _is_doubtful(self, choice: RankerInput, text: TokenizedText, to: str | None) -> bool:
        if to in choice.named:
            return self._is_bot(to) and choice.named[to].spoken_of
        late = choice.candidates[to].pause > _FOLLOW_UP_SECONDS
        return self._is_bot(to) and (late or bool(_TO_GROUP.search(text.folded)))

    def _is_bot(self, id: str | None) -> bool:
        return self._bot is not None and id == self._bot.id


class Rooms(Mapping[str, Room]):
    """Rooms by key. Past `max_rooms`, the one that was opened least recently is dropped."""

    @checked
    def __init__(self, *, max_rooms: PositiveInt = 100) -> None:
        self._max_rooms = max_rooms
        self._rooms: OrderedDict[str, Room] = OrderedDict()

    def open(self, key: str, make: Callable[[], Room] = Room) -> Room:
        """The room of this key, made if there is none."""
        if key not in self._rooms:
            self._rooms[key] = make()
        self._rooms.move_to_end(key)
        if len(self._rooms) > self._max_rooms:
            self._rooms.popitem(last=False)
        return self._rooms[key]

    def __getitem__(self, key: str) -> Room:
        return self._rooms[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._rooms)

    def __len__(self) -> int:
        return len(self._rooms)
