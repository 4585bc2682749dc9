"""The wire formats. A new one is a subclass of `Wire` and a row here."""

from foldline._wire.base import Wire
from foldline._wire.chat.format import Chat
from foldline._wire.messages.format import Messages
from foldline._wire.responses.format import Responses

WIRES: dict[str, Wire] = {wire.name: wire for wire in (Chat(), Messages(), Responses())}
