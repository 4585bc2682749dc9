"""The log of a long-running process, as text or as JSON lines. Neither quotes a conversation."""

import json
import logging
import re
import time
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

from foldline._engine import Core
from foldline._engine.types import HelperCall, ModelCall

# The tenant of the current request or job. Worker threads inherit it.
tenant: ContextVar[str] = ContextVar("tenant", default="")

# A line for each request and each model call, enabled only in the JSON log.
_events = logging.getLogger("foldline.events")
_events.setLevel(logging.WARNING)
_OF_CONVERSATION = re.compile(r"([0-9a-f]{10}): ")
_REPEAT_SECONDS = 60


def start(log_format: str) -> None:
    """Everything that is logged goes to standard error, in one format."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if log_format == "json" else TextFormatter())
    handler.addFilter(_RateLimit())
    logging.getLogger().addHandler(handler)
    logging.captureWarnings(True)
    logging.getLogger("foldline").setLevel(logging.INFO)
    if log_format == "json":
        _events.setLevel(logging.INFO)


def event(name: str, **fields: Any) -> None:
    _events.info(name, extra={"fields": fields})


def follow(name: str, core: Core) -> None:
    """Log each of a core's model calls."""

    def note(call: ModelCall | HelperCall) -> None:
        if isinstance(call, HelperCall):
            fields = {"conversation": call.conversation, "model": call.model[:100]}
        else:
            fields = {"conversation": call.prepared.conversation, "model": call.request.model[:100]}
        usage = call.usage._asdict() if call.usage else None
        event("call", tenant=name, kind=call.kind, **fields, usage=usage)

    core.listeners.append(note)


class TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        whose = f"[{tenant.get()}] " if tenant.get() else ""
        line = f"{self.formatTime(record, '%H:%M:%S')} {whose}{_message(record)}"
        return "\n".join(filter(None, (line, _traceback(record))))


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        message = _message(record)
        named = _OF_CONVERSATION.match(message)
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": message[named.end() :] if named else message,
            "tenant": tenant.get(),
            "conversation": named and named[1],
            "traceback": _traceback(record),
            **getattr(record, "fields", {}),
        }
        return json.dumps({name: value for name, value in line.items() if value not in ("", None)})


class _RateLimit(logging.Filter):
    """Log each message of another library at most once a minute, as the pool's in an outage."""

    def __init__(self) -> None:
        super().__init__()
        self._last: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if _is_ours(record):
            return True
        place, now = (record.pathname, record.lineno), time.monotonic()
        if place in self._last and now - self._last[place] < _REPEAT_SECONDS:
            return False
        self._last[place] = now
        return True


def _is_ours(record: logging.LogRecord) -> bool:
    return record.name.partition(".")[0] == "foldline"


def _message(record: logging.LogRecord) -> str:
    """Keep only another library's first line: asyncio goes on to print request data."""
    message = record.getMessage()
    return message if _is_ours(record) else f"{record.name}: " + message.partition("\n")[0]


def _traceback(record: logging.LogRecord) -> str:
    """The traceback without the error's text, which may quote a message."""
    kind, _, frames = record.exc_info or (None, None, None)
    return "".join([*traceback.format_tb(frames), kind.__name__]) if kind else ""
