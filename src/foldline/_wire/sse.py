"""Split a stream into server-sent events, each of which keeps its raw bytes."""

import codecs
import re
from typing import NamedTuple

from foldline._base import jsonutil
from foldline._base.jsonutil import Json

CONTENT_TYPE = "text/event-stream"
COMMENT = b": keep-alive\n\n"
_FIRST_FIELD = re.compile(rb"(?:\xef\xbb\xbf)?\s{0,8}(?:data|event|id|retry|):")
_BLANK_LINE = re.compile(rb"(?:\r\n|\n|\r(?!\n)){2}")


class Event(NamedTuple):
    raw: bytes
    name: str
    data: bytes

    def json(self) -> Json:
        return jsonutil.as_dict(jsonutil.parsed(self.data))


def encode(data: Json, name: str = "") -> bytes:
    head = f"event: {name}\n".encode() if name else b""
    return head + b"data: " + jsonutil.dumps(data) + b"\n\n"


def opens_stream(body: bytearray) -> bool:
    return bool(_FIRST_FIELD.match(body))


class Splitter:
    def __init__(self) -> None:
        self._buffer = bytearray()
        self._begun = False

    def feed(self, chunk: bytes) -> list[Event]:
        # Searching only the new bytes keeps a long event that comes in pieces linear.
        searched = max(len(self._buffer) - 3, 0)
        self._buffer += chunk
        ends = [match.end() for match in _BLANK_LINE.finditer(self._buffer, searched)]
        events, start = [], 0
        for end in ends:
            events.append(self._parse(bytes(self._buffer[start:end])))
            start = end
        del self._buffer[:start]
        return events

    def flush(self) -> list[Event]:
        """A last event that lacks only its blank line. One that was cut short is dropped."""
        event = self._parse(bytes(self._buffer).rstrip() + b"\n\n")
        self._buffer.clear()
        return [event] if event.data == b"[DONE]" or event.json() else []

    def _parse(self, raw: bytes) -> Event:
        # A stream may open with a byte order mark.
        text, self._begun = raw if self._begun else raw.removeprefix(codecs.BOM_UTF8), True
        name, data = b"", []
        for line in text.splitlines():
            field, _, value = line.partition(b":")
            if field == b"data":
                data.append(value.removeprefix(b" "))
            elif field == b"event":
                name = value.strip()
        return Event(raw, name.decode(errors="replace"), b"\n".join(data))
