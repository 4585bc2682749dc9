"""Read a request into a history. A client resends every message, so each is measured once."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from dataclasses import fields as fields_of
from itertools import takewhile
from operator import attrgetter
from typing import Any

from foldline._base import cache, jsonutil, people, tokenizer
from foldline._base.errors import FoldlineError, TooLarge
from foldline._base.history import FRAMING_TOKENS, History, Message, Size, chain, measure, total
from foldline._base.jsonutil import Json
from foldline._base.lineage import WHOLE, Lineage
from foldline._base.people import Sender
from foldline._wire import content
from foldline._wire.base import RECALL_NAMES, Tool, Wire, recall_tool

MAX_MESSAGES = 100_000
_UNKNOWN = Sender()
# A long history is looked up in the cache by runs of this many messages.
_RUN = 32
_RUN_BYTES = 200 * _RUN
# The bytes between which a run's messages are cached as read.
_WORDY, _BULKY = 500 * _RUN, 20_000 * _RUN
_BESIDE_RAW = attrgetter(*(each.name for each in fields_of(Message)[1:]))


@dataclass(frozen=True, slots=True)
class Request:
    wire: Wire
    # The client's body, with `recall` declared if it is offered.
    body: Json
    model: str
    # The items that come before the history.
    system: Sequence[Any]
    history: History
    # The size of everything but the history.
    fixed: Size
    # The hash of the system prompt and tools.
    frame: str
    # The name of our tool, if it is offered.
    recall: str | None
    # The names of all the tools that Foldline declared, `recall` among them.
    ours: tuple[str, ...] = ()
    person: str = people.OWNER
    # Its working folder, if the memory is on and the folder is known.
    project: str = ""
    # Once it is linked, `history` is the whole one, and this says what the client sent of it.
    lineage: Lineage = WHOLE
    unlinked: "Request | None" = None
    sender: Sender = _UNKNOWN

    @property
    def as_sent(self) -> "Request":
        return self.unlinked or self


def read_request(
    wire: Wire,
    body: Any,
    offer_recall: bool | None,
    beside: Sequence[Tool] = (),
    sender: Sender = _UNKNOWN,
    clock: Callable[[], float] = time.time,
) -> Request:
    """With `offer_recall` None, `recall` is offered to a client that has tools of its own.

    The tools in `beside` are offered with it, unless the client uses their names.
    """
    if not isinstance(body, dict):
        raise FoldlineError("The request body must be a JSON object.")
    if len(wire.items(body)) > MAX_MESSAGES:
        raise TooLarge(f"The history has more than {MAX_MESSAGES:,} messages.")
    # Refuse what is not JSON before anything looks inside it.
    jsonutil.fingerprint(_other_fields(wire, body))

    model = jsonutil.as_text(body.get("model"))
    wire, items = wire.for_upstream(model), wire.items(body)
    # The leading system items stay out of the hash chain, since clients put the date in them.
    raw_system = list(takewhile(lambda raw: _is_system(wire, raw), items))
    history = read_items(wire, items[len(raw_system) :])
    taken = wire.tool_names(body, raw_system) if beside else []
    body, recall = _offer(wire, body, raw_system, offer_recall)
    beside = [tool for tool in beside if recall and tool.name not in taken]
    for tool in beside:
        body = wire.declare(body, tool)
    ours = (recall, *(tool.name for tool in beside)) if recall else ()
    # A wire may declare the tool in a leading item.
    raw_system = wire.items(body)[: len(raw_system)]
    frame, fixed = _read_fixed(wire, body, raw_system)
    if (person := people.identify(body, sender)) is None:
        name = speaker(history)
        person = cache.get((frame, name), 0, _prompt_person, wire, body, raw_system, name, clock)
    elif person.startswith(people.USER):
        history = history.of_user(person)
    return Request(
        wire, body, model, raw_system, history, fixed, frame, recall, ours, person, sender=sender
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


def speaker(history: History) -> str:
    """The `name` on Chat's user messages, if they have just one. Several make a group."""
    names = {each.name for each in history.messages if each.name and each.role == "user"}
    return jsonutil.content_hash(names.pop()) if len(names) == 1 else ""


def _prompt_person(
    wire: Wire, body: Json, system: Sequence[Any], name: str, clock: Callable[[], float]
) -> str:
    return people.of_prompt(system_prompt(wire, body, system), clock(), name)


def read_items(wire: Wire, items: Sequence[Any]) -> History:
    keys: list[str] = []
    sizes: list[Size] = []
    points: list[str] = []
    messages: list[Message] = []
    for start in range(0, len(items), _RUN):
        run, point = items[start : start + _RUN], points[-1] if points else ""
        if len(run) == _RUN:
            key = wire.name, point, jsonutil.fingerprint(run)
            read = cache.get(key, _RUN_BYTES, _read_run, wire, run, point)
        else:
            read = _read_run(wire, run, point)
        # Results and calls take longest to read. Attachments would fill the cache.
        if len(run) == _RUN and _WORDY < (size := sum(each.bytes for each in read[1])) < _BULKY:
            rest = cache.get((wire.binds_thinking, key), 2 * size, _fields, wire, run)
            messages += [Message(raw, *own) for raw, own in zip(run, rest, strict=True)]
        else:
            messages += map(wire.read, run)
        keys += read[0]
        sizes += read[1]
        points += read[2]
    return History(messages, keys, sizes, points)


def _fields(wire: Wire, run: Sequence[Any]) -> list[tuple[Any, ...]]:
    """What is read of each message, without the objects of the request that it came in."""
    return [_BESIDE_RAW(wire.read(raw)) for raw in run]


def _read_run(
    wire: Wire, run: Sequence[Any], point: str
) -> tuple[Sequence[str], Sequence[Size], Sequence[str]]:
    """The keys, sizes and points of the messages that follow `point`."""
    keys, sizes = zip(*(_key_and_size(wire, raw) for raw in run), strict=True)
    return keys, sizes, tuple(chain(keys, point))


def _offer(
    wire: Wire, body: Json, system: list[Any], offer: bool | None
) -> tuple[Json, str | None]:
    names = wire.tool_names(body, system)
    if not (bool(names) if offer is None else offer) or not wire.allows_recall(body):
        return body, None
    for name in RECALL_NAMES:
        tool = recall_tool(name)
        if name not in names:
            return wire.declare(body, tool), name
        # A library user may keep the tools of an earlier view.
        if offer and wire.declaration(tool) in jsonutil.as_dicts(body.get("tools")):
            return body, name
    return body, None


def _is_system(wire: Wire, raw: Any) -> bool:
    return read_items(wire, [raw]).messages[0].role == "system"


def _key_and_size(wire: Wire, raw: Any) -> tuple[str, Size]:
    return cache.get((wire.name, jsonutil.fingerprint(raw)), 0, _hash_and_measure, wire, raw)


def _hash_and_measure(wire: Wire, raw: Any) -> tuple[str, Size]:
    jsonutil.check_depth(raw)
    return jsonutil.content_hash([wire.name, wire.normal(raw)]), measure(wire.read(raw))


def _measure_fixed(
    wire: Wire, body: Json, fields: Json, system: list[Any], prompt: Json
) -> tuple[str, Size]:
    jsonutil.check_depth(fields)
    texts = [each if isinstance(each, str) else content.as_json(each) for each in prompt.values()]
    tokens = sum(tokenizer.count(text) + FRAMING_TOKENS for text in texts)
    own = Size(tokens, len(jsonutil.dumps(fields)) + len(wire.history_field) + 8)
    frame = jsonutil.content_hash(wire.frame(body, system))
    return frame, total([own, *read_items(wire, system).sizes])


def _read_fixed(wire: Wire, body: Json, system: list[Any]) -> tuple[str, Size]:
    """`Request.frame` and `Request.fixed`."""
    inputs = _other_fields(wire, body), system, wire.prompt(body)
    key = wire.name, jsonutil.fingerprint(inputs)
    return cache.get(key, 0, _measure_fixed, wire, body, *inputs)


def _other_fields(wire: Wire, body: Json) -> Json:
    return {key: value for key, value in body.items() if key != wire.history_field}
