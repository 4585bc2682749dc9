"""A chat's history. It stays valid to send after any stop or failure, and can be resumed."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from foldline._base import jsonutil
from foldline._base.errors import FoldlineError, NotFound
from foldline._base.jsonutil import Json, as_dict, as_dicts, as_text
from foldline._store import Store, chats, codec
from foldline._wire import WIRES
from foldline._wire.request import read_items

WIRE = WIRES["chat"]
_STOPPED = "[The work was stopped here.]"
_NO_RESULT = "[The agent ended before this call had a result. It may have run in part.]"


@dataclass
class AgentChat:
    folder: Path
    messages: list[Json] = field(default_factory=list)
    id: str = field(default_factory=lambda: secrets.token_hex(4))

    def add_user(self, text: str) -> None:
        """Some chat templates refuse a user's message after another, or after a tool's result."""
        last = self.messages[-1] if self.messages else {}
        if last.get("role") == "user" and isinstance(unanswered := last.get("content"), str):
            self.messages.pop()
            again = f"\n\n{unanswered}".endswith(f"\n\n{text}")
            text = unanswered if again else f"{unanswered}\n\n{text}"
        elif last.get("role") == "tool":
            thinks = any("reasoning_content" in message for message in self.messages)
            reasoning = {"reasoning_content": ""} if thinks else {}  # DeepSeek requires it.
            self.messages.append({"role": "assistant", "content": _STOPPED} | reasoning)
        self.messages.append({"role": "user", "content": text})

    def add_reply(self, message: Json, complete: bool) -> bool:
        """Return whether the reply has tool calls to run."""
        read = WIRE.read(sendable(message, complete))
        if read.calls or read.text.strip():
            self.messages.append(read.raw)
        return bool(read.calls)

    def drop_last_reply(self) -> None:
        if not self.messages:
            raise FoldlineError("Nothing has been asked yet.")
        if self.messages[-1].get("role") == "assistant":
            self.messages.pop()

    def texts(self) -> Iterator[tuple[str, str]]:
        """The role and text of each message that the user saw."""
        read = map(WIRE.read, self.messages)
        return ((each.role, each.text) for each in read if each.text not in ("", _STOPPED))


def save(store: Store, chat: AgentChat, now: float) -> bool:
    return chats.save(store, chat.id, chat.folder, read_items(WIRE, list(chat.messages)), now)


def load(store: Store, name: str, folder: Path) -> AgentChat:
    """Load by a chat's id, or by a conversation's id from `foldline list`."""
    name = name.strip().lower()
    row = chats.find(store, name)
    try:
        wire, messages, _ = store.originals(row[1] if row else name)
    except NotFound:
        raise NotFound(f"The store holds no chat or conversation {name[:40]!r}.") from None
    if wire != WIRE.name:
        raise FoldlineError(f"That conversation is in the {wire} format; a chat needs chat's.")
    chat = AgentChat(folder, messages + row[2], row[0]) if row else AgentChat(folder, messages)
    calls = WIRE.read(chat.messages[-1]).calls
    chat.messages += WIRE.answers([(call.id, _NO_RESULT) for call in calls])
    return chat


def sendable(reply: Json, complete: bool) -> Json:
    """A truncated reply keeps its text and loses its tool calls."""
    calls = [_sendable_call(call) for call in as_dicts(reply.get("tool_calls")) if complete]
    reply = {key: value for key, value in reply.items() if key != "tool_calls"}
    return reply | ({"tool_calls": calls} if calls else {})


def _sendable_call(call: Json) -> Json:
    """Small models write broken arguments, and llama.cpp refuses every history that holds them."""
    function = as_dict(call.get("function"))
    arguments = function.get("arguments")
    text = arguments if isinstance(arguments, str) else codec.to_text(arguments)
    if not isinstance(jsonutil.parsed(text), dict):
        text = codec.to_text({"not_a_json_object": text} if arguments else {})
    function = function | {"name": as_text(function.get("name")) or "unnamed", "arguments": text}
    return call | {"id": as_text(call.get("id")) or secrets.token_hex(5)[:9], "function": function}
