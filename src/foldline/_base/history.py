"""A history, independent of its wire format: messages, rounds, turns, points and handles."""

import hashlib
import operator
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Literal, NamedTuple

from foldline._base import jsonutil, tokenizer
from foldline._base.errors import NotFound

Role = Literal["system", "user", "assistant", "tool"]

# What a chat template spends around a message, a content part, a call or a result.
FRAMING_TOKENS = 5
_BYTES_PER_FILE_TOKEN = 64


class Call(NamedTuple):
    id: str
    name: str
    arguments: str


class Result(NamedTuple):
    call_id: str
    text: str
    failed: bool = False


class Attachment(NamedTuple):
    """An image or a file. `data` is base64, or empty when the message only links to it."""

    is_image: bool
    data: str = ""
    # The type that the client claims for `data`, or else where it links to.
    media_type: str = ""
    url: str = ""
    # The position of the result that holds it, where a message may have several.
    result: int | None = None
    # Set only while searching.
    caption: str = ""


@dataclass(slots=True)
class Message:
    """One item of a history, read from `raw`, which is what a view is written from.

    Any message that holds results has the role "tool", even if a user's words come with them.
    """

    raw: Any
    role: Role
    text: str = ""
    calls: tuple[Call, ...] = ()
    results: tuple[Result, ...] = ()
    reasoning: str = ""
    attachments: tuple[Attachment, ...] = ()
    # Whatever else the model reads in it, such as a block of an unknown type.
    other: str = ""
    # Tokens that no text accounts for: encrypted reasoning, the framing of content parts.
    extra_tokens: int = 0
    # It holds signed thinking, which is valid only after the exact prefix that produced it.
    signed: bool = False
    # A brief cannot replace it (it declares tools, say), so every fold keeps it unchanged.
    carried: bool = False
    # Who speaks, where a chat has several members.
    name: str = ""


class Size(NamedTuple):
    """The quantities that a provider limits."""

    tokens: int = 0
    bytes: int = 0
    images: int = 0
    messages: int = 0

    def within(self, limit: "Size") -> bool:
        """Ignores the message count: too many messages trigger a fold, but never a cut."""
        return (
            self.tokens <= limit.tokens
            and self.bytes <= limit.bytes
            and self.images <= limit.images
        )

    def less(self, other: "Size") -> "Size":
        return Size(*map(operator.sub, self, other))


def total(sizes: Iterable[Size]) -> Size:
    return Size(*map(sum, zip(*sizes, strict=True)))


def measure(message: Message) -> Size:
    texts = [message.text, message.reasoning, message.other]
    texts += [speaker_line(message.name)] if message.name else []
    texts += [f"{call.name} {call.arguments}" for call in message.calls]
    texts += [result.text for result in message.results]
    frames = 1 + bool(message.name) + 2 * len(message.calls) + len(message.results)
    tokens = (
        sum(tokenizer.count_each([*filter(None, texts)]))
        + FRAMING_TOKENS * frames
        + message.extra_tokens
    )
    tokens += sum(map(attachment_tokens, message.attachments))
    images = sum(attachment.is_image for attachment in message.attachments)
    return Size(tokens, len(jsonutil.dumps(message.raw)) + 1, images, 1)


def attachment_tokens(attachment: Attachment) -> int:
    if attachment.is_image or not attachment.data:
        return tokenizer.count_image(attachment.data)
    return len(attachment.data) // _BYTES_PER_FILE_TOKEN


@dataclass(frozen=True, slots=True)
class History:
    """What the client sent, without the system prompt and tools. The lists are parallel."""

    messages: Sequence[Message]
    # The hash of each normalised message.
    keys: Sequence[str]
    sizes: Sequence[Size]
    # The hash of everything up to and including each message.
    points: Sequence[str]
    # The end user, if one is named. The chain starts from it, so two users share no point.
    user: str = ""
    # The index of the last assistant message, or -1. What follows it may be temporary.
    anchor: int = field(init=False)

    def __post_init__(self) -> None:
        replies = (i for i in reversed(range(len(self))) if self.messages[i].role == "assistant")
        object.__setattr__(self, "anchor", next(replies, -1))

    def __len__(self) -> int:
        return len(self.messages)

    def first(self, count: int) -> "History":
        if count == len(self):
            return self
        lists = self.messages[:count], self.keys[:count], self.sizes[:count], self.points[:count]
        return History(*lists, self.user)

    def of_user(self, user: str) -> "History":
        if user == self.user:
            return self
        return History(self.messages, self.keys, self.sizes, chain(self.keys, user), user)


def chain(keys: Iterable[str], point: str = "") -> list[str]:
    """The hash chain over `keys`, starting from `point`."""
    points = []
    for key in keys:
        point = hashlib.sha256((point + key).encode()).hexdigest()[:32]
        points.append(point)
    return points


def rounds(messages: Sequence[Message], start: int = 0) -> list[range]:
    """Split from `start` on: each user message, and each reply with all its calls and results.

    A reply may be several assistant items. A system message stays with the round before it.
    """
    starts = [
        i
        for i in range(start, len(messages))
        if i == start
        or messages[i].role == "user"
        or (messages[i].role == "assistant" and messages[i - 1].role != "assistant")
    ]
    return [range(a, b) for a, b in pairwise([*starts, len(messages)])]


def turns(messages: Sequence[Message]) -> list[range]:
    """Split into a user's request, which may be several messages, and all that answers it."""
    starts, answered = [0], False
    for i, message in enumerate(messages):
        if message.role == "user" and answered:
            starts.append(i)
        if message.role != "system":
            answered = message.role != "user"
    return [range(a, b) for a, b in pairwise([*starts, len(messages)]) if a < b]


# A handle is a position in the history: it is short, it shows order, and it cannot name
# anything outside the caller's own chain. "m12.2" is the second result in the twelfth message,
# and "m12.i2" is its second attachment.
_HANDLE = re.compile(
    r"m?(\d{1,9})(?:\.(\d{1,9})|\s*[-–]\s*m?(\d{1,9})|\.i(\d{1,9}))?", re.IGNORECASE
)


def handle(index: int) -> str:
    return f"m{index + 1}"


def span_handle(span: range) -> str:
    return handle(span[0]) if len(span) == 1 else f"{handle(span[0])}-{handle(span[-1])}"


def result_handle(message: Message, index: int, position: int) -> str:
    alone = len(message.results) == 1 and not message.text
    return handle(index) if alone else f"{handle(index)}.{position + 1}"


def image_handle(message: Message, index: int, position: int) -> str:
    return handle(index) if len(message.attachments) == 1 else f"{handle(index)}.i{position + 1}"


def original(message: Message) -> str:
    """All the text of a message. That of a lone result or plain message is returned exactly."""
    return "\n".join(_pieces(message))


def speaker_line(name: str) -> str:
    return f"[from {jsonutil.dumps(name).decode()}]"


def _pieces(message: Message) -> Iterator[str]:
    if message.name:
        yield speaker_line(message.name)
    if message.reasoning:
        yield f"[reasoning]\n{message.reasoning}\n[end of reasoning]"
    yield from (result.text for result in message.results)
    yield from filter(None, (message.text, message.other))
    yield from (f"[call] {call.name} {call.arguments}" for call in message.calls)
    yield from map(_mention, message.attachments)


def _mention(attachment: Attachment) -> str:
    kind = "image" if attachment.is_image else "file"
    return f"[{kind}: {attachment.caption}]" if attachment.caption else f"[{kind}]"


class _Target(NamedTuple):
    span: range
    is_span: bool
    result: int | None
    attachment: int | None


def _resolve(messages: Sequence[Message], name: str) -> _Target:
    match = _HANDLE.fullmatch(name.strip())
    first, last = (int(match[1]), int(match[3] or match[1])) if match else (0, 0)
    if match and 1 <= first <= last <= len(messages):
        message = messages[first - 1]
        result, attachment = (int(number) - 1 if number else None for number in match.group(2, 4))
        parts = ((result, message.results), (attachment, message.attachments))
        if all(position is None or 0 <= position < len(held) for position, held in parts):
            return _Target(range(first - 1, last), bool(match[3]), result, attachment)
    raise NotFound(
        f"No original has the handle {name[:40]!r}; they run from m1 to m{len(messages)}."
    )


def look_up(messages: Sequence[Message], name: str) -> str:
    """The original that a handle names: a message, a result or attachment of one, or a span."""
    span, is_span, result, attachment = _resolve(messages, name)
    if is_span:
        return "\n".join(f"[{handle(i)} {messages[i].role}]\n{original(messages[i])}" for i in span)
    message = messages[span[0]]
    if attachment is not None:
        return _mention(message.attachments[attachment])
    return original(message) if result is None else message.results[result].text


def images_in(messages: Sequence[Message], indexes: Iterable[int]) -> list[tuple[int, int]]:
    """Each image's message, and its position among that message's attachments."""
    return [
        (i, position)
        for i in indexes
        for position, attachment in enumerate(messages[i].attachments)
        if attachment.is_image
    ]


def look_up_images(messages: Sequence[Message], name: str) -> list[tuple[int, int]]:
    """The images in what a handle names."""
    span, _, result, attachment = _resolve(messages, name)
    return [
        (i, position)
        for i, position in images_in(messages, span)
        if attachment in (None, position)
        and (result is None or messages[i].attachments[position].result in (None, result))
    ]
