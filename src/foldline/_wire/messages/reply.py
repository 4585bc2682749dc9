"""Anthropic Messages: replies, with the calls of `recall` taken out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from foldline._base import jsonutil
from foldline._base.errors import FoldlineError
from foldline._base.jsonutil import Json, as_count, as_dict, as_dicts, as_text
from foldline._wire import sse
from foldline._wire.base import ClientReply, UpstreamAnswer, Usage, cut_short

_FINISHED = ("end_turn", "tool_use", "stop_sequence")
_INPUT = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
_ERROR_TYPES = {403: "permission_error", 404: "not_found_error", 413: "request_too_large"}
_STOP = sse.encode({"type": "message_stop"}, "message_stop")


def anthropic_error(error: FoldlineError) -> Json:
    kind = "api_error" if error.status >= 500 else "invalid_request_error"
    detail = {"type": _ERROR_TYPES.get(error.status, kind), "message": f"Foldline: {error}"}
    return {"type": "error", "error": detail}


@dataclass
class _StreamedBlock:
    start: Json
    # Its index for the client, or None for a call of `recall`.
    index: int | None
    deltas: list[Json] = field(default_factory=list)


class MessagesReply(ClientReply):
    def __init__(self, ours: Sequence[str]) -> None:
        super().__init__(ours)
        self._started = False
        self._rounds = 0
        # The blocks of all rounds: how many were streamed, or else those that the client gets.
        self._streamed = 0
        self._content: list[Json] = []
        self._hid = False

    def keep_alive(self) -> bytes:
        return sse.encode({"type": "ping"}, "ping")

    def begin(self) -> None:
        super().begin()
        self._rounds += 1
        self._answer = UpstreamAnswer()
        self._blocks: dict[int, _StreamedBlock] = {}
        self._stop: Any = None
        self._held: list[bytes] = []
        self._body: Json | None = None

    def relay(self, event: sse.Event) -> bytes:
        data = event.json()
        kind = data.get("type") or event.name
        if kind == "message_start":
            self._usage = dict(as_dict(as_dict(data.get("message")).get("usage")))
            started, self._started = self._started, True
            return self.keep_alive() if started else event.raw
        if kind in ("content_block_start", "content_block_delta", "content_block_stop"):
            return self._relay_block(event, data, kind)
        if kind == "message_delta":
            self._held.append(self._closing(event, data))
        elif kind in ("message_stop", "error") or data.get("error"):
            self.ended = True
            if kind != "message_stop":
                self._answer.error, self._held = data or {"error": {}}, []
            self._held.append(event.raw)
        else:
            return event.raw
        return b""

    def take(self, body: Json) -> None:
        self._body, self._usage = body, as_dict(body.get("usage"))
        self._stop = body.get("stop_reason")
        self._answer.error = body if body.get("error") else None

    def answer(self) -> UpstreamAnswer:
        if self._body is None:
            blocks = [_assembled(block) for block in self._blocks.values()]
        else:
            blocks = as_dicts(self._body.get("content"))
            self._content += [block for block in blocks if not self._is_ours(block)]
            self._hid |= any(map(self._is_ours, blocks))
        # The API writes blank text blocks, and refuses them when they come back.
        blocks = [_resendable(block) for block in blocks if not _is_blank(block)]
        self._answer.items = [{"role": "assistant", "content": blocks}] if blocks else []
        self._answer.complete = self._stop in _FINISHED
        self._answer.prompt_tokens = _prompt_tokens(self._usage, blocks)
        self._answer.usage = billed(self._usage)
        return self._answer

    @property
    def cut_off(self) -> bool:
        return not self.ended and not self._stop

    def close(self) -> bytes:
        if self.ended:
            return b"".join(self._held)
        if self._stop:
            return b"".join(self._held) + _STOP
        return self.fail(anthropic_error(cut_short()))

    def whole(self) -> Json | None:
        # Pass a malformed later answer on unchanged, rather than as an empty reply.
        if not self._hid or not isinstance(as_dict(self._body).get("content"), list):
            return None
        reason = self._reason(self._content)
        return self._with_all_output(self._body or {}) | {
            "content": self._content,
            "stop_reason": reason,
        }

    def fail(self, error: Json) -> bytes:
        return sse.encode({"type": "error"} | error, "error")

    def _is_ours(self, block: Json) -> bool:
        return block.get("name") in self.ours and block.get("type") == "tool_use"

    def _relay_block(self, event: sse.Event, data: Json, kind: str) -> bytes:
        index = as_count(data.get("index"))
        if kind == "content_block_start":
            start = as_dict(data.get("content_block"))
            ours = self._is_ours(start)
            self._blocks[index] = _StreamedBlock(start, None if ours else self._streamed)
            self._streamed += not ours
            self._hid |= ours
        block = self._blocks.get(index)
        if block is None:
            return event.raw
        if kind == "content_block_delta":
            block.deltas.append(as_dict(data.get("delta")))
        if block.index is None:
            return b""
        self._answer.shown = True
        if not self._hid or block.index == index:
            return event.raw
        return sse.encode(data | {"index": block.index}, kind)

    def _closing(self, event: sse.Event, data: Json) -> bytes:
        delta, usage = as_dict(data.get("delta")), as_dict(data.get("usage"))
        self._stop = delta.get("stop_reason") or self._stop
        self._usage |= {key: value for key, value in usage.items() if value is not None}
        if self._rounds == 1 and not self._hid:
            return event.raw
        shown = [block.start for block in self._blocks.values() if block.index is not None]
        delta = delta | {"stop_reason": self._reason(shown)}
        # The client's `message_start` was the first round's, so every count is stated anew.
        usage = dict.fromkeys(_INPUT, 0) | self._usage
        return sse.encode(
            self._with_all_output(data | {"delta": delta, "usage": usage}), "message_delta"
        )

    def _reason(self, shown: list[Json]) -> Any:
        calls = any(block.get("type") == "tool_use" for block in shown)
        return "end_turn" if self._stop == "tool_use" and not calls else self._stop


def _assembled(block: _StreamedBlock) -> Json:
    whole = dict(block.start)
    pieces: dict[str, list[str]] = {}
    for delta in block.deltas:
        for key, value in delta.items():
            if key in ("text", "thinking", "partial_json"):
                pieces.setdefault(key, [as_text(whole.get(key))]).append(as_text(value))
            elif key == "citation":
                whole["citations"] = [*as_dicts(whole.get("citations")), value]
            elif key != "type":
                whole[key] = value
    whole |= {key: "".join(texts) for key, texts in pieces.items()}
    if arguments := whole.pop("partial_json", ""):
        whole["input"] = jsonutil.parsed(arguments)
    return whole


def _resendable(block: Json) -> Json:
    is_call = block.get("type") == "tool_use"
    return block | {"input": as_dict(block.get("input"))} if is_call else block


def _is_blank(block: Json) -> bool:
    return block.get("type") == "text" and not as_text(block.get("text")).strip()


def billed(usage: Json) -> Usage | None:
    hour = as_dict(usage.get("cache_creation")).get("ephemeral_1h_input_tokens")
    counts = Usage(
        prompt=sum(as_count(usage.get(name)) for name in _INPUT),
        cached=as_count(usage.get("cache_read_input_tokens")),
        written=as_count(usage.get("cache_creation_input_tokens")),
        output=as_count(usage.get("output_tokens")),
        written_for_hour=None if hour is None else as_count(hour),
    )
    return counts if counts.prompt else None


def _prompt_tokens(usage: Json, blocks: list[Json]) -> int:
    """0 if the server ran its own tool loop, since the usage then sums several prompts."""
    kinds = (as_text(block.get("type")) for block in blocks)
    looped = any(kind.endswith(("_tool_use", "_tool_result", "compaction")) for kind in kinds)
    if looped or len(as_dicts(usage.get("iterations"))) > 1:
        return 0
    return sum(as_count(usage.get(name)) for name in _INPUT)
