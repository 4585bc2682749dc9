"""Read a request into a history. A client resends every message, so each is measured once."""

import json
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from typing import Any

from cachetools import LRUCache

from foldline._base import forking, jsonutil, people, tokenizer
from foldline._base.errors import FoldlineError, TooLarge
from foldline._base.history import FRAMING_TOKENS, History, Message, Size, measure, total
from foldline._base.jsonutil import Json
from foldline._base.people import Sender
from foldline._wire import known, recall_tool
from foldline._wire.base import Tool, Wire

Keep = Callable[[], None]

MAX_MESSAGES = 100_000

_lock = forking.lock()
# Hashes and sizes. As tuples, so many of them would take twice the memory.
_measured: LRUCache[bytes, bytes] = LRUCache(MAX_MESSAGES + 10_000)
_MEASURE = struct.Struct("16s4q")
# The person that a system prompt stands for, by the hash of the prompt and tools.
_prompt_people: LRUCache[str, str] = LRUCache(1024)
_UNKNOWN = Sender()


@dataclass(frozen=True, slots=True)
class Request:
    wire: Wire
    # The client's body, with `recall` declared if it is offered.
    body: Json
    model: str
    # The items that come before the history.
    system: Sequence[Any]
    history: History
    # The size of all but the history, and the hash of the system prompt and tools.
    fixed: Size
    frame: str
    # The name of our tool, if it is offered.
    recall: str | None
    # The names of all the tools that Foldline declared, `recall` among them.
    ours: tuple[str, ...] = ()
    person: str = people.OWNER
    # Its items, if Foldline parsed them itself, so that no caller can change them later.
    parsed: "ReadItems | None" = field(default=None, repr=False)


class ReadItems(list[Any]):
    """The items of a body, with the history that was read from them while they were parsed."""

    def __init__(self, system: Sequence[Any], history: History, keep: Keep | None) -> None:
        super().__init__(system)
        self.extend(map(attrgetter("raw"), history.messages))
        self.history, self._keep = history, keep

    def keep(self) -> None:
        """Spare later requests the reading of them. This can wait until the view is sent."""
        if keep := self._keep:
            self._keep = None
            keep()


def read_request(
    wire: Wire,
    body: Any,
    offer_recall: bool | None,
    beside: Sequence[Tool] = (),
    sender: Sender = _UNKNOWN,
) -> Request:
    """With `offer_recall` None, `recall` is offered to a client that has tools of its own.

    The tools `beside` it are offered with it, but for those whose names the client uses.
    """
    if not isinstance(body, dict):
        raise FoldlineError("The request body must be a JSON object.")
    if len(wire.items(body)) > MAX_MESSAGES:
        raise TooLarge(f"The history has more than {MAX_MESSAGES:,} messages.")
    fields = {key: value for key, value in body.items() if key != wire.history_field}
    jsonutil.fingerprint(fields)  # Refuses what is not JSON before anything looks inside it.

    system, history = _read_items(wire, items := wire.items(body))
    raw_system = [message.raw for message in system.messages]
    taken = wire.tool_names(body, raw_system) if beside else []
    body, recall = _offer(wire, body, raw_system, offer_recall)
    beside = [tool for tool in beside if recall and tool.name not in taken]
    for tool in beside:
        body = wire.declare(body, tool)
    ours = (recall, *(tool.name for tool in beside)) if recall else ()
    # A wire may declare the tool in a leading item.
    raw_system = wire.items(body)[: len(raw_system)]
    frame, fixed = _measure_fixed(wire, body, raw_system)
    model = jsonutil.as_text(body.get("model"))
    parsed = items if isinstance(items, ReadItems) else None
    if (person := people.identify(body, sender)) is None:
        person = _prompt_person(wire, body, raw_system, frame)
    elif person.startswith(people.USER):
        history = history.of_user(person)
    return Request(
        wire, body, model, raw_system, history, fixed, frame, recall, ours, person, parsed
    )


def system_prompt(wire: Wire, body: Json, system: Sequence[Any]) -> str:
    return "\n".join(_texts(wire.frame(body | {"tools": []}, system)))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = [each for key, each in value.items() if key not in ("role", "type")]
    if isinstance(value, list):
        yield from (text for each in value for text in _texts(each))
    elif isinstance(value, str):
        yield value


def _prompt_person(wire: Wire, body: Json, system: Sequence[Any], frame: str) -> str:
    with _lock:
        person = _prompt_people.get(frame)
    if person is None:
        person = people.of_prompt(system_prompt(wire, body, system))
        with _lock:
            _prompt_people[frame] = person
    return person


def read_items(wire: Wire, items: Sequence[Any]) -> History:
    return known.read(wire, items, partial(_read, wire))


def extended(history: History, wire: Wire, items: Sequence[Any]) -> History:
    return known.extended(history, items, partial(_read, wire))


def _read_items(wire: Wire, items: list[Any]) -> tuple[History, History]:
    """The leading system items stay out of the chain, since clients put the date in them."""
    if isinstance(items, ReadItems):
        return read_items(wire, items[: -len(items.history)]), items.history
    start = 0
    while start < len(items) and is_system(wire, items[start]):
        start += 1
    return read_items(wire, items[:start]), read_items(wire, items[start:])


def is_system(wire: Wire, raw: Any) -> bool:
    return _read(wire, raw)[0].role == "system"


def _offer(
    wire: Wire, body: Json, system: list[Any], offer: bool | None
) -> tuple[Json, str | None]:
    names = wire.tool_names(body, system)
    if not (bool(names) if offer is None else offer) or not wire.allows_recall(body):
        return body, None
    for name in recall_tool.NAMES:
        tool = recall_tool.named(name)
        if name not in names:
            return wire.declare(body, tool), name
        # A library user may keep the tools of an earlier view.
        if offer and wire.declaration(tool) in jsonutil.as_dicts(body.get("tools")):
            return body, name
    return body, None


def _read(wire: Wire, raw: Any) -> tuple[Message, str, Size]:
    name = wire.name.encode() + jsonutil.fingerprint(raw)
    if (found := _looked_up(name)) is None:
        jsonutil.check_depth(raw)
    message = wire.read(raw)
    if found is None:
        found = jsonutil.content_hash([wire.name, wire.normal(raw)]), measure(message)
        _remember(name, *found)
    return message, *found


def _measure_fixed(wire: Wire, body: Json, system: list[Any]) -> tuple[str, Size]:
    fields = {key: value for key, value in body.items() if key != wire.history_field}
    prompt = wire.prompt(body)
    name = f"{wire.name} fixed".encode() + jsonutil.fingerprint([fields, system, prompt])
    if (found := _looked_up(name)) is None:
        jsonutil.check_depth(fields)
        frame = jsonutil.content_hash(wire.frame(body, system))
        tokens = sum(_count_field(value) + FRAMING_TOKENS for value in prompt.values())
        own = Size(tokens, len(jsonutil.dumps(fields)) + len(wire.history_field) + 8)
        found = frame, total([own, *(_read(wire, raw)[2] for raw in system)])
        _remember(name, *found)
    return found


def _remember(name: bytes, hash: str, size: Size) -> None:
    with _lock:
        _measured[name] = _MEASURE.pack(bytes.fromhex(hash), *size)


def _looked_up(name: bytes) -> tuple[str, Size] | None:
    with _lock:
        packed = _measured.get(name)
    if packed is None:
        return None
    hash, *size = _MEASURE.unpack(packed)
    return hash.hex(), Size(*size)


def _count_field(value: Any) -> int:
    return tokenizer.count(
        value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    )
