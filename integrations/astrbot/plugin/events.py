"""Read AstrBot's events."""

from collections.abc import Sequence
from typing import Any
from uuid import uuid4

from astrbot.api.event import AstrMessageEvent
from astrbot.api.message_components import At, AtAll, File, Image, Plain, Poke, Reply

from .foldline.scene import Member, Message, Picture, Quote

_MASKED = "__astrbot_plugin_cmdmask:target"
_CLEARED = ("_clean_group_context_session", "_clean_ltm_session")
_ROLES = {"owner": "群主", "admin": "管理员"}
_MARKS = {
    "Face": ("表情", "emoji"),
    "Record": ("语音", "voice"),
    "Video": ("视频", "video"),
    "Forward": ("转发", "forwarded messages"),
    "Nodes": ("转发", "forwarded messages"),
    "Json": ("卡片", "card"),
}


def room_key(event: AstrMessageEvent) -> str:
    """With `unique_session` each member has a session, but the group shares one room."""
    if group := event.get_group_id():
        return f"{event.get_platform_id()}:GroupMessage:{group}"
    return event.unified_msg_origin


def message(event: AstrMessageEvent, language: str) -> Message | None:
    """None if nothing was said, as when someone joins the group."""
    parts = event.get_messages()
    ats = [part for part in parts if isinstance(part, At)]
    mentions = [Member(str(at.qq), at.name or "") for at in ats if str(at.qq) != "all"]
    poked = next((part.target_id() for part in parts if isinstance(part, Poke)), None)
    said, shown, quote = text(parts, language), pictures(parts), _quote(parts, language)
    if not (said or shown or ats or poked or quote):
        return None
    sender, name = str(event.get_sender_id()), event.get_sender_name() or ""
    return Message(
        id=str(getattr(event.message_obj, "message_id", "") or uuid4().hex),
        sender=sender,
        # A notice gives the id in place of a name.
        name="" if name == sender else name,
        aliases=_aliases(event),
        text=said,
        mentions=mentions,
        mentions_all=len(mentions) < len(ats),
        quote=quote,
        pokes=Member(poked) if poked else None,
        pictures=shown,
        private=event.is_private_chat() and not poked,
        woke=event.is_at_or_wake_command and not any(isinstance(at, AtAll) for at in ats),
    )


def _aliases(event: AstrMessageEvent) -> list[str]:
    """OneBot also gives the account's name behind a group card, a title and a role."""
    raw = getattr(event.message_obj, "raw_message", None)
    sender = raw.get("sender") if isinstance(raw, dict) else None
    if not isinstance(sender, dict):
        return []
    names = sender.get("nickname"), sender.get("title"), _ROLES.get(str(sender.get("role")))
    return [name for name in names if name and isinstance(name, str)]


def text(parts: Sequence[Any], language: str) -> str:
    words = []
    for part in parts:
        if isinstance(part, Plain):
            words.append(part.text)
        elif isinstance(part, At):
            words.append(f"@{part.name or part.qq}")
        elif isinstance(part, File):
            words.append(f"[{'file' if language == 'en' else '文件'}: {part.name}]")
        elif mark := _MARKS.get(type(part).__name__):
            words.append(f"[{mark[language == 'en']}]")
    return " ".join(words).strip()


def pictures(parts: Sequence[Any]) -> list[Picture]:
    # The file's name is a first guess at a GIF. Its content decides, once that is at hand.
    return [
        Picture(part.url or part.file or "", gif=(part.file or "")[-4:].lower() == ".gif")
        for part in parts
        if isinstance(part, Image)
    ]


def _quote(parts: Sequence[Any], language: str) -> Quote | None:
    for part in parts:
        if isinstance(part, Reply):
            who = Member(str(part.sender_id), part.sender_nickname or "")
            said = text(part.chain or [], language) or part.message_str or ""
            return Quote(str(part.id), who if part.sender_id else None, said)
    return None


def recalled_id(event: AstrMessageEvent) -> str | None:
    """The id of the message that a OneBot notice recalls."""
    raw = getattr(event.message_obj, "raw_message", None)
    if isinstance(raw, dict) and raw.get("notice_type") in ("group_recall", "friend_recall"):
        return str(raw.get("message_id"))
    return None


def asks_for_reset(event: AstrMessageEvent) -> bool:
    if not event.is_at_or_wake_command:
        return False
    command = str(event.get_extra(_MASKED) or event.message_str)
    return command.strip().lstrip("/") in ("reset", "new")


def was_reset(event: AstrMessageEvent) -> bool:
    """Whether AstrBot has cleared the conversation. It refuses users without permission."""
    if any(event.get_extra(name) for name in _CLEARED):
        return True
    # Under a third-party runner, older versions set no extra, and only their answer tells.
    result = event.get_result()
    return asks_for_reset(event) and bool(result) and result.get_plain_text().startswith("✅")
