"""Foldline's scene and images, hooked into AstrBot."""

from dataclasses import replace
from functools import partial
from sys import maxsize
from typing import Any
from uuid import uuid4

from astrbot.api import FunctionTool, ToolSet, logger
from astrbot.api.event import AstrMessageEvent, filter
from astrbot.api.message_components import File, Image, Reply
from astrbot.api.provider import LLMResponse, ProviderRequest
from astrbot.api.star import Context, Star, StarTools
from astrbot.core.agent.message import TextPart
from cachetools import LRUCache

from . import events, settings
from .foldline import scene
from .pictures import ImageHandler

NAME = "astrbot_plugin_foldline"
# Extras of an event: its reading, whether it has reached the model, and files that are no images.
_READING, _ASKED, _NO_IMAGES = f"{NAME}:reading", f"{NAME}:asked", f"{NAME}:no_images"
_LIKELY = 0.5
_CAPTION_PROMPTS = {
    "zh": "用一两句话说明这张图片的内容，包括其中重要的文字。",
    "en": "Say in a sentence or two what this image shows, with any text that matters.",
}


class Foldline(Star):
    def __init__(self, context: Context, config: dict[str, Any] | None = None) -> None:
        super().__init__(context)
        self._settings = chosen = settings.read(config or {}, _warn)
        self._rooms = scene.Rooms(max_rooms=chosen["max_groups"])
        self._room_keys: LRUCache[str, str] = LRUCache(10_000)  # by session
        self._pictures = ImageHandler(chosen, StarTools.get_data_dir(NAME))
        self._warned = False
        self._style = scene.Style(
            wording=scene.ENGLISH if chosen["language"] == "en" else scene.CHINESE,
            flow_messages=chosen["dialogue_window"] if chosen["enable_dialogue_flow"] else 0,
            flow_tokens=100 * chosen["dialogue_window"],
            image_messages=chosen["image_context_window"] if chosen["show_recent_images"] else 0,
            gifs=chosen["show_recent_images_allow_gif"],
            # An estimate that suits Chinese and English, and needs no tokenizer.
            count_tokens=lambda text: len(text.encode()) // 3,
        )

    async def terminate(self) -> None:
        self._pictures.close()

    # AstrBot's own listener, at maxsize - 2, starts an active reply before lower ones have run.
    @filter.event_message_type(filter.EventMessageType.ALL, priority=maxsize - 1)
    async def listen(self, event: AstrMessageEvent) -> None:
        """记录消息 / Record each message."""
        if (room := self._open(event)) is None:
            return
        self._check_builtin(event)
        if recalled := events.recalled_id(event):
            room.remove(recalled)
        elif events.asks_for_reset(event):
            # For other members AstrBot checks the permission, and `follow_reset` acts on it.
            if event.is_admin() or event.is_private_chat():
                room.reset()
        elif not event.get_extra("handlers_parsed_params") and not _is_echo(event, room):
            reading = await self._record(event, room)
            if reading and self._is_follow_up(reading, room):
                event.is_at_or_wake_command = True

    @filter.on_waiting_llm_request()
    async def open_quoted_files(self, event: AstrMessageEvent) -> None:
        """引用里以文件发送的图片按图片处理 / A quoted file that is an image becomes one."""
        if not (self._settings["enable"] or self._settings["llm_image_compress.enable"]):
            return
        for quote in (part for part in event.get_messages() if isinstance(part, Reply)):
            for at, part in enumerate(quote.chain or []):
                # AstrBot is about to fetch the file in any case, and does so only once.
                path = await part.get_file() if isinstance(part, File) else ""
                if path and await self._pictures.is_image(path):
                    quote.chain[at] = Image.fromFileSystem(path)
                elif path:
                    event.set_extra(_NO_IMAGES, [*event.get_extra(_NO_IMAGES, []), part.url])

    # After other plugins, so that their images are covered and the scene comes last.
    @filter.on_llm_request(priority=1 - maxsize)
    async def prepare_images(self, event: AstrMessageEvent, request: ProviderRequest) -> None:
        """压缩图片，去掉失效的 / Compress images, and drop dead ones."""
        if self._settings["enable"] or self._settings["llm_image_compress.enable"]:
            # AstrBot takes a quoted file for an image by its suffix alone.
            fakes = event.get_extra(_NO_IMAGES, [])
            real = [each for each in request.image_urls or [] if each not in fakes]
            request.image_urls = await self._pictures.current(real)
            if isinstance(request.contexts, list):
                request.contexts = await self._pictures.history(request.contexts)

    @filter.on_llm_request(priority=-maxsize)
    async def add_scene(self, event: AstrMessageEvent, request: ProviderRequest) -> None:
        """注入场景 / Add the scene."""
        event.set_extra(_ASKED, True)
        if (room := self._open(event)) is None:
            return
        # The event carries its own reading: by now, later messages may have come.
        if not (reading := event.get_extra(_READING) or await self._record(event, room)):
            return
        shown = room.pictures(reading, self._style)
        await self._pictures.caption(shown, partial(self._describe, event))
        style = replace(self._style, keep_silent=self._offer_silence(request))
        text = room.render(reading, active=not event.is_at_or_wake_command, style=style)
        request.extra_user_content_parts.append(TextPart(text=text).mark_as_temp())

    @filter.on_llm_response()
    async def record_answer(self, event: AstrMessageEvent, response: LLMResponse) -> None:
        """记录模型的回复 / Record the model's answer."""
        if response and response.role == "assistant":
            self._record_own(event, response.completion_text or "", [])

    # Before any plugin that hides the answer to a disguised command.
    @filter.on_decorating_result(priority=maxsize)
    async def follow_reset(self, event: AstrMessageEvent) -> None:
        """随 /reset 和 /new 清空 / Clear the room on /reset and /new."""
        if events.was_reset(event) and (room := self._rooms.get(events.room_key(event))):
            room.reset()

    @filter.after_message_sent()
    async def record_sent(self, event: AstrMessageEvent) -> None:
        """记录其他插件的回复 / Record what other plugins answer."""
        await self.follow_reset(event)
        result = event.get_result()
        if result and not event.get_extra(_ASKED) and not events.was_reset(event):
            said = events.text(result.chain, self._settings["language"])
            self._record_own(event, said, [scene.Picture() for _ in events.pictures(result.chain)])

    # For other plugins. `unified_msg_origin` is that of any event in the chat.

    def has_session(self, unified_msg_origin: str) -> bool:
        return bool(self._readings(unified_msg_origin))

    def get_recent_messages(self, unified_msg_origin: str, count: int = 10) -> list[dict[str, Any]]:
        """The last `count` messages, or all for 0, the oldest first."""
        if (room := self._room(unified_msg_origin)) is None:
            return []
        words = self._style.wording
        return [
            {
                "msg_id": each.message.id,
                "sender_id": each.message.sender,
                "sender_name": each.message.name or room.name(each.message.sender),
                "content": _content(each.message, words),
                "timestamp": each.message.time,
                "is_bot": _is_own(each, room),
                "is_event": each.is_event,
                "talking_to": _talking_to(each, room, words),
                "confidence": each.confidence,
            }
            for each in room.readings[-max(count, 0) :]
        ]

    def get_formatted_context(self, unified_msg_origin: str, count: int = 10) -> str:
        """The same, escaped and ready for a prompt."""
        if (room := self._room(unified_msg_origin)) is None:
            return ""
        count = count if count > 0 else self._settings["max_history"]
        return room.render_flow(replace(self._style, flow_messages=count, flow_tokens=maxsize))

    def remove_message(self, unified_msg_origin: str, msg_id: str | int) -> bool:
        room = self._room(unified_msg_origin)
        return room is not None and room.remove(str(msg_id))

    def remove_last_bot_response(self, unified_msg_origin: str) -> bool:
        room = self._room(unified_msg_origin)
        own = [each for each in self._readings(unified_msg_origin) if _is_own(each, room)]
        return bool(own) and room.remove(own[-1].message.id)

    def add_event(
        self,
        unified_msg_origin: str,
        text: str,
        *,
        sender_id: str | int = "",
        sender_name: str = "",
        event_id: str | int = "",
    ) -> bool:
        """Record an event, which no typed text can imitate. False if the chat has no room."""
        if (room := self._room(unified_msg_origin)) is not None:
            # Prefixed, since the caller may reuse the id of the message that the event is about.
            id = f"event:{event_id}" if event_id else ""
            room.add_event(text, by=scene.Member(str(sender_id), sender_name), id=id)
        return room is not None

    def _is_follow_up(self, reading: scene.Reading, room: scene.Room) -> bool:
        """A model that can keep silent is also asked when the scene is unsure."""
        if not self._settings["answer_follow_ups"] or reading.addressee != room.bot.id:
            return False
        return (_LIKELY if self._settings["keep_silent"] else scene.SURE) <= reading.confidence < 1

    def _room(self, session: str) -> scene.Room | None:
        return self._rooms.get(self._room_keys.get(session, session))

    def _readings(self, session: str) -> list[scene.Reading]:
        room = self._room(session)
        return room.readings if room else []

    def _open(self, event: AstrMessageEvent) -> scene.Room | None:
        chosen = self._settings
        if not chosen["enable"] or (chosen["only_group_chat"] and not event.get_group_id()):
            return None
        key = self._room_keys[event.unified_msg_origin] = events.room_key(event)
        bot = scene.Bot(str(event.get_self_id()), chosen["bot_names"])
        limits = {"max_messages": chosen["max_history"], "strict_mode": chosen["strict_mode"]}
        return self._rooms.open(key, partial(scene.Room, bot, **limits))

    async def _record(self, event: AstrMessageEvent, room: scene.Room) -> scene.Reading | None:
        if not (message := events.message(event, self._settings["language"])):
            return None
        reading = room.add(message)
        event.set_extra(_READING, reading)
        if reading.message.pictures is message.pictures:  # not a repeat
            await self._pictures.arrive(message.pictures, partial(self._describe, event))
        return reading

    def _record_own(self, event: AstrMessageEvent, text: str, shown: list[scene.Picture]) -> None:
        asked, room = event.get_extra(_READING), self._rooms.get(events.room_key(event))
        if asked and room and (text.strip() or shown):
            to = scene.Member(asked.message.sender)
            own = scene.Message(
                id=uuid4().hex, sender=room.bot.id, text=text, mentions=[to], pictures=shown
            )
            room.add(own)

    async def _describe(self, event: AstrMessageEvent, image: str) -> str:
        chosen, session = self._settings, event.unified_msg_origin
        provider = chosen["image_caption_provider_id"]
        try:
            answer = await self.context.llm_generate(
                chat_provider_id=provider
                or await self.context.get_current_chat_provider_id(session),
                prompt=chosen["image_caption_prompt"] or _CAPTION_PROMPTS[chosen["language"]],
                image_urls=[image],
            )
        except Exception as error:
            _warn(f"图片转述失败 / An image got no caption: {str(error)[:200]}")
            return ""
        return answer.completion_text

    def _offer_silence(self, request: ProviderRequest) -> bool:
        """Whether the request has the tool. Another plugin may have given it one."""
        tools = request.func_tool or ToolSet()
        if self._settings["keep_silent"] and not tools.get_tool(scene.KEEP_SILENT):
            tool = FunctionTool(**scene.keep_silent_tool()["function"], handler=_keep_silent)
            request.func_tool = tools = ToolSet([*tools.tools, tool])
        return tools.get_tool(scene.KEEP_SILENT) is not None

    def _check_builtin(self, event: AstrMessageEvent) -> None:
        if self._warned or not self._settings["warn_builtin_ltm"]:
            return
        config = self.context.get_config(umo=event.unified_msg_origin)
        if config.get("provider_ltm_settings", {}).get("group_icl_enable"):
            self._warned = True
            _warn(
                "请关闭 AstrBot 的 group_icl_enable，否则模型会收到两份群聊记录。"
                " / Turn off AstrBot's group_icl_enable, or the model reads the chat twice."
            )


async def _keep_silent(event: AstrMessageEvent, **_: Any) -> None:
    """A tool that returns nothing ends the agent's turn."""


def _is_own(reading: scene.Reading, room: scene.Room) -> bool:
    return reading.message.sender == room.bot.id and not reading.is_event


def _is_echo(event: AstrMessageEvent, room: scene.Room) -> bool:
    """Some platforms report the bot's own answers back, which are recorded already."""
    own = (each.message.text for each in room.readings[-10:] if _is_own(each, room))
    is_bot = str(event.get_sender_id()) == room.bot.id
    return is_bot and any(event.message_str in text for text in own)


def _content(message: scene.Message, words: scene.Wording) -> str:
    marks = [": ".join(filter(None, [words.image, each.caption])) for each in message.pictures]
    marks += [words.poked] if message.pokes else []
    return " ".join([message.text, *(f"[{mark}]" for mark in marks)]).strip()


def _talking_to(reading: scene.Reading, room: scene.Room, words: scene.Wording) -> str:
    if reading.for_bot:
        return words.you
    if reading.addressee in (None, room.bot.id):
        return words.group
    return room.name(reading.addressee)


def _warn(text: str) -> None:
    logger.warning(f"[Foldline] {text}")
