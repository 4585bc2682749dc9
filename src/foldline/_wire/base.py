"""What a wire format must do. It edits the client's own JSON and translates nothing."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

from foldline._base.errors import FoldlineError, UpstreamFailed
from foldline._base.history import Message
from foldline._base.jsonutil import Json, as_count, as_dict, as_dicts, as_text, parsed
from foldline._base.plan import Edit, Fold
from foldline._wire import content, sse
from foldline._wire.usage import with_earlier_output

# The image parts to send with each tool result, by call id.
ResultImages = Mapping[str, Sequence[Json]]
NO_IMAGES: ResultImages = {}


class Tool(NamedTuple):
    name: str
    description: str
    schema: Json


# The second name is used when the client has a `recall` of its own.
RECALL_NAMES = ("recall", "foldline_recall")
# Rewording the declaration breaks the prompt cache of every running conversation.
_RECALL_DESCRIPTION = (
    "Bring back text from earlier in this conversation that was folded into a brief or cut short. "
    "Give a handle such as m12 (or m12-m15) for the exact original, or a query to search."
)
_RECALL_SCHEMA = {
    "type": "object",
    "properties": {
        "handle": {"type": "string"},
        "offset": {"type": "integer", "description": "With a handle: the character to start at."},
        "query": {"type": "string"},
    },
}

# Models, and hosts that answer to Claude's names too, whose thinking has a signature like Claude's.
# It is not bound to the prefix, and some of them refuse a call that comes back without it.
_UNBOUND_MODELS = re.compile(r"^(?!.*claude)(k\d|.*(kimi|minimax|deepseek|glm|qwen|mimo))", re.I)
_UNBOUND_HOSTS = ("kimi.com", "moonshot.ai", "moonshot.cn", "minimax.io", "minimaxi.com")
# From gpt-5.5 on, OpenAI has only the 24-hour retention.
_LONG_RETENTION = re.compile(r"\bgpt-(5\.[5-9]|[6-9])")
_TTL = re.compile(r"(\d{1,4})([mh])")


def recall_tool(name: str) -> Tool:
    return Tool(name, _RECALL_DESCRIPTION, _RECALL_SCHEMA)


class Usage(NamedTuple):
    """Tokens by the upstream's count. `prompt` includes those read from and written to a cache."""

    prompt: int = 0
    cached: int = 0
    written: int = 0
    output: int = 0
    # The part of `written` that is kept for an hour, if the upstream said.
    written_for_hour: int | None = None


@dataclass
class UpstreamAnswer:
    """One answer from the upstream."""

    # What the model said, in the form in which a request sends it back.
    items: list[Json] = field(default_factory=list)
    # The size of the prompt by the upstream's count, or 0 if that is not known.
    prompt_tokens: int = 0
    # What it is billed for, if the upstream said.
    usage: Usage | None = None
    # The model stopped by itself: it was not cut off by a limit, a filter or a failure.
    complete: bool = False
    # An error that came with status 200.
    error: Json | None = None
    # Part of it has reached the client, so the request cannot be retried.
    shown: bool = False


class ClientReply(ABC):
    """What the client sees of one or more upstream answers: one reply, without `recall` calls.

    For each answer, call `begin`, then `relay` for every event or `take` for a whole body, then
    `answer`. After the last one, call `close` or `fail`.
    """

    def __init__(self, ours: Sequence[str]) -> None:
        # The tools that Foldline serves: `recall`, and those of the memory.
        self.ours = tuple(ours)
        # The current answer's last event has arrived.
        self.ended = False
        # The reply that the client's request follows, whichever one the upstream was told.
        self.previous_id = ""
        # The current answer's usage as the upstream states it, and that of the answers before.
        self._usage: Json = {}
        self._earlier_usage: Json = {}

    @property
    def cut_off(self) -> bool:
        """Whether the current stream has so far given no sign that its answer is over."""
        return not self.ended

    def keep_alive(self) -> bytes:
        return sse.COMMENT

    def stored_as(self) -> tuple[str, str] | None:
        """If the server keeps replies: the id that the client was given, and the last round's."""
        return None

    def begin(self) -> None:
        self.ended = False
        shown = with_earlier_output(self._usage, self._earlier_usage)
        self._usage, self._earlier_usage = {}, shown or self._earlier_usage

    @abstractmethod
    def relay(self, event: sse.Event) -> bytes:
        """The bytes to send the client now. Final events are held back for `close`."""

    @abstractmethod
    def take(self, body: Json) -> None: ...

    @abstractmethod
    def answer(self) -> UpstreamAnswer: ...

    @abstractmethod
    def close(self) -> bytes:
        """The end of the stream: its final events, or an error if the upstream sent none."""

    @abstractmethod
    def whole(self) -> Json | None:
        """The body of a reply that is not streamed, or None if the upstream's own will do."""

    @abstractmethod
    def fail(self, error: Json) -> bytes:
        """End a stream with an error, given as the body of a response."""

    def _with_all_output(self, holder: Json) -> Json:
        """A body or an event whose `usage`, if it has one, counts the output of every round."""
        usage = as_dict(holder.get("usage"))
        return (
            holder | {"usage": with_earlier_output(usage, self._earlier_usage)} if usage else holder
        )


class Wire(ABC):
    name: ClassVar[str]
    # The suffix of its endpoint's URL.
    path: ClassVar[str]
    # The suffix of its token-counting endpoint, if it has one.
    counting_path: ClassVar[str | None] = None
    text_type: ClassVar[str] = "text"
    # The field that holds the history, and the others that the model reads.
    history_field: ClassVar[str] = "messages"
    prompt_fields: ClassVar[tuple[str, ...]]
    output_fields: ClassVar[tuple[str, ...]]

    def __init__(self, binds_thinking: bool = True) -> None:
        # Whether signed thinking is valid only after the prefix that produced it.
        self.binds_thinking = binds_thinking

    def for_upstream(self, model: str = "", host: str = "") -> Self:
        """This wire, with the rule on thinking that the model or its host has."""
        unbound = _UNBOUND_MODELS.match(model[:200]) or host.removeprefix("api.") in _UNBOUND_HOSTS
        return self.unbound() if unbound else self

    def unbound(self) -> Self:
        return type(self)(binds_thinking=False)

    # Reading

    def serves(self, path: str) -> bool:
        return path.endswith(self.path)

    def why_relayed(self, body: Json) -> str:
        """Why a request must pass untouched, as when the server holds its history; else ""."""
        return ""

    def compacts(self, body: Json) -> bool:
        """Whether the client asks the server for a summary to replace this history."""
        return False

    def items(self, body: Json) -> list[Any]:
        items = body.get(self.history_field)
        if not isinstance(items, list) or not items:
            raise FoldlineError(f"'{self.history_field}' must be a list of at least one message.")
        return items

    @abstractmethod
    def read(self, raw: Any) -> Message:
        """Read any value without failing: a malformed history is still fitted and forwarded."""

    @abstractmethod
    def normal(self, raw: Any) -> Any:
        """An item normalised for hashing, without what clients vary between calls."""

    def frame(self, body: Json, system: Sequence[Any]) -> Any:
        """What comes before the history in the prompt, normalised. Thinking is signed over it."""
        return [[self.normal(item) for item in system], body.get("tools")]

    def prompt(self, body: Json) -> Json:
        """The fields besides the history that count towards the prompt's tokens."""
        return {name: body[name] for name in self.prompt_fields if body.get(name)}

    def tool_names(self, body: Json, system: Sequence[Any]) -> list[str]:
        tools = as_dicts(body.get("tools"))
        return [as_text((as_dict(t.get(as_text(t.get("type")))) or t).get("name")) for t in tools]

    def allows_recall(self, body: Json) -> bool:
        return isinstance(body.get("tools") or [], list)

    def output_limit(self, body: Json) -> int:
        return max(as_count(body.get(name)) for name in self.output_fields)

    def cache_lifetime(self, body: Json) -> float | None:
        """The prompt cache lifetime that the request asks for, in seconds."""
        model, retention = as_text(body.get("model")), body.get("prompt_cache_retention")
        if retention == "24h" or _LONG_RETENTION.search(model):
            return 86_400
        ttl = _TTL.fullmatch(as_text(as_dict(body.get("prompt_cache_options")).get("ttl")))
        return int(ttl[1]) * (60 if ttl[2] == "m" else 3600) if ttl else None

    # Writing

    @abstractmethod
    def declaration(self, tool: Tool) -> Json: ...

    def declare(self, body: Json, tool: Tool) -> Json:
        return body | {"tools": [*(body.get("tools") or []), self.declaration(tool)]}

    def forbid_calls(self, body: Json) -> Json:
        return body | {"tool_choice": "none"}

    def lower_output(self, body: Json, limit: int, least: int) -> Json:
        """Cap the output at `limit`. `least` is the lowest cap that this conversation can get."""
        return body | {
            name: limit for name in self.output_fields if as_count(body.get(name)) > limit
        }

    @abstractmethod
    def edit(self, raw: Json, edit: Edit) -> Json:
        """A copy with the edit's `texts`, `detached`, `images` and `note` applied."""

    def unsign(self, raw: Json) -> Json | None:
        """An item without its signed thinking, or None if it holds nothing else."""
        return raw

    def attachments(self, raw: Json) -> list[Json]:
        """An item's images and files, as parts that a user message can hold."""
        return [part for part in content.parts(raw.get("content")) if content.attachment(part)]

    def opening(
        self, fold: Fold, request: Sequence[Json], carried: Sequence[Json], attached: Sequence[Json]
    ) -> list[Json]:
        """How a folded view starts: one user message with the brief, `attached` and `request`."""
        parts = [{"type": self.text_type, "text": text} for text in fold.brief]
        parts += [part for raw in attached for part in self.attachments(raw)]
        parts += [p for raw in request for p in content.parts(raw.get("content"), self.text_type)]
        return [*carried, (request[-1] if request else {"role": "user"}) | {"content": parts}]

    def resendable(self, body: Json, items: list[Json]) -> list[Json]:
        """The model's items, in a form that the upstream accepts in later requests."""
        return items

    @abstractmethod
    def answers(
        self, results: Sequence[tuple[str, str]], shown: ResultImages = NO_IMAGES
    ) -> list[Json]:
        """The tool-result items for pairs of a call id and a text."""

    def bridge(self, body: Json) -> list[Json]:
        """What this request's model needs between tool results and a user message."""
        return []

    def join_answers(self, reply: Json, ours: Sequence[Json], theirs: Sequence[Json]) -> list[Json]:
        """Merge our tool results with the client's. `reply` is the last item of their reply."""
        return [*ours, *theirs]

    def write(self, body: Json, items: list[Any], fold: Fold | None, changed: bool) -> Json:
        """The request to send. `changed` says that `items` are not just the client's own."""
        return body | {self.history_field: items}

    def mended(self, view: Json, refusal: str) -> Json | None:
        """Repair a view that the upstream refused because of a hidden round; else None."""
        return None

    # Replies

    @abstractmethod
    def reply(self, ours: Sequence[str]) -> ClientReply: ...

    def counted(self, tokens: int) -> Json:
        """The response body for `counting_path`."""
        return {"input_tokens": tokens}

    def error(self, error: FoldlineError) -> Json:
        return openai_error(error)


def cut_short() -> FoldlineError:
    return UpstreamFailed("The upstream's stream ended in mid-reply.")


def openai_error(error: FoldlineError) -> Json:
    kind = "server_error" if error.status >= 500 else "invalid_request_error"
    message = f"Foldline: {error}"
    return {"error": {"message": message, "type": kind, "param": None, "code": error.code}}


def object_or_empty(arguments: Any) -> Any:
    """Replace arguments that are not a JSON object with "{}": some servers refuse them."""
    broken = isinstance(arguments, str) and not isinstance(parsed(arguments), dict)
    return "{}" if broken else arguments
