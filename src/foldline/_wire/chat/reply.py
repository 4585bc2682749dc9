"""OpenAI Chat Completions: replies, with the calls of `recall` taken out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from foldline._base.jsonutil import Json, as_count, as_dict, as_dicts, as_text
from foldline._wire import content, sse
from foldline._wire.base import (
    ClientReply,
    UpstreamAnswer,
    Usage,
    cut_short,
    object_or_empty,
    openai_error,
)

_DONE = b"data: [DONE]\n\n"
# Fields that a stream sends in pieces. Any other is sent whole, perhaps more than once.
_TEXTS = ("content", "reasoning_content", "reasoning")
_GROWING = (*_TEXTS, "refusal", "arguments", "input", "text", "summary")
_FINISHED = ("stop", "tool_calls", "function_call")


@dataclass
class _StreamedCall:
    """One tool call as its deltas arrive."""

    deltas: list[Json] = field(default_factory=list)
    name: str = ""
    ours: bool = False
    # Its index for the client, once it is known to be the client's.
    index: int | None = None


class ChatReply(ClientReply):
    def __init__(self, ours: Sequence[str]) -> None:
        super().__init__(ours)
        self._earlier: list[Json] = []
        self._id: Any = None
        self._rounds = 0
        self._last_text = ""
        self._gave_role = False
        self._chunk: Json = {}

    def begin(self) -> None:
        super().begin()
        self._rounds += 1
        self._answer = UpstreamAnswer()
        self._deltas: list[Json] = []
        self._calls: dict[Any, _StreamedCall] = {}
        self._shown_calls = 0
        self._spoke = False
        self._finish: Any = None
        self._held: list[bytes] = []
        self._body: Json | None = None

    def relay(self, event: sse.Event) -> bytes:
        chunk = event.json()
        if event.data == b"[DONE]" or chunk.get("error"):
            self.ended = True
            self._answer.error = chunk or None
            self._held.append(event.raw)
            return b"" if chunk else self._undecided()
        self._note_usage(chunk)
        choice = _first(chunk)
        delta = as_dict(choice.get("delta"))
        self._answer.shown |= any(value for key, value in delta.items() if key != "role")
        self._finish = choice.get("finish_reason") or self._finish
        if not self.ours:
            # The text is kept all the same: it may be a summary that the client asked for.
            self._deltas.append({"content": delta.get("content")})
        if not self.ours or not chunk:
            return event.raw

        self._id = self._id or chunk.get("id")
        self._chunk = chunk if choice else self._chunk
        shown = self._filter(delta)
        if self._rounds == 1 and not self._recalls:
            return event.raw if shown == delta else _encode(chunk, choice | {"delta": shown})
        chunk = self._with_all_output(chunk) | {"id": self._id}
        if choice and not self._finish:
            # Some servers put a running usage in every chunk, and clients add those up.
            chunk.pop("usage", None)
            return _encode(chunk, choice | {"delta": shown}) if shown else sse.COMMENT
        # Another round may follow, so hold back the finish reason and usage, but not the content.
        last: Json = choice | {"delta": {}, "finish_reason": self._reason(choice)}
        self._held.append(_encode(chunk, last) if choice else sse.encode(chunk))
        chunk.pop("usage", None)
        return _encode(chunk, choice | {"delta": shown, "finish_reason": None}) if shown else b""

    def take(self, body: Json) -> None:
        self._body = body
        self._note_usage(body)
        self._answer.error = body if body.get("error") else None
        self._finish = _first(body).get("finish_reason")

    def answer(self) -> UpstreamAnswer:
        if self._body is None:
            message = _merged(self._deltas)
            calls = [_merged(call.deltas) | _named(call) for call in self._calls.values()]
        else:
            message = as_dict(_first(self._body).get("message"))
            calls = as_dicts(message.get("tool_calls"))
            self._earlier.append(message)
        message = {k: v for k, v in message.items() if v not in (None, []) and k != "tool_calls"}
        message = {"content": None} | message | {"role": "assistant"}
        if calls:
            message["tool_calls"] = [self._resendable(call, i) for i, call in enumerate(calls)]
        self._answer.items = [message]
        self._answer.complete = self._finish in _FINISHED or (self.ended and not self._finish)
        return self._answer

    @property
    def cut_off(self) -> bool:
        return not self.ended and not self._finish

    def close(self) -> bytes:
        if self.ended:
            return b"".join(self._held)
        if self._finish:
            return b"".join(self._held) + _DONE
        return self.fail(openai_error(cut_short()))

    def whole(self) -> Json | None:
        body = self._body or {}
        choice = _first(body)
        made = (call for each in self._earlier for call in as_dicts(each.get("tool_calls")))
        # Pass a malformed later answer on unchanged, rather than as an empty reply.
        if not choice or all(_name(call) not in self.ours for call in made):
            return None
        message = dict(self._earlier[-1])
        for name in _TEXTS:
            pieces: list[Any] = []
            said = ""
            for piece in filter(None, (earlier.get(name) for earlier in self._earlier)):
                text = content.read(piece).text
                pieces.append(_set_apart(said, piece))
                said = text or said
            if pieces:
                message[name] = _joined(name, pieces)
        calls = as_dicts(message.pop("tool_calls", None))
        if calls := [call for call in calls if _name(call) not in self.ours]:
            message["tool_calls"] = calls
        self._shown_calls = len(calls)
        choice = choice | {"message": message, "finish_reason": self._reason(choice)}
        return self._with_all_output(body) | {"choices": [choice]}

    def fail(self, error: Json) -> bytes:
        return sse.encode(error) + _DONE

    @property
    def _recalls(self) -> bool:
        return any(call.ours for call in self._calls.values())

    def _undecided(self) -> bytes:
        """The client's calls that were still held back when a stream ended without a finish."""
        calls = [out for call in self._calls.values() for out in self._decide(call, True)]
        choice = {"index": 0, "delta": {"tool_calls": calls}, "finish_reason": None}
        return _encode(self._chunk | {"id": self._id}, choice) if calls else b""

    def _reason(self, choice: Json) -> Any:
        reason = choice.get("finish_reason")
        return "stop" if reason == "tool_calls" and not self._shown_calls else reason

    def _note_usage(self, body: Json) -> None:
        timings = as_dict(body.get("timings"))  # llama.cpp sends these even when not asked.
        usage = as_dict(body.get("usage"))
        self._usage = usage or self._usage
        tokens = as_count(usage.get("prompt_tokens"))
        tokens = tokens or as_count(timings.get("prompt_n")) + as_count(timings.get("cache_n"))
        if not tokens:
            return
        details = as_dict(usage.get("prompt_tokens_details"))
        # DeepSeek has a name of its own for cache reads.
        cached = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")
        self._answer.prompt_tokens = tokens
        self._answer.usage = Usage(
            prompt=tokens,
            cached=as_count(cached or timings.get("cache_n")),
            written=as_count(details.get("cache_write_tokens")),
            output=as_count(usage.get("completion_tokens") or timings.get("predicted_n")),
        )

    def _filter(self, delta: Json) -> Json:
        """Record a delta, and return the part that the client may see."""
        shown = {key: value for key, value in delta.items() if key != "tool_calls"}
        self._deltas.append(dict(shown))
        # Send the role only once: clients concatenate repeated fields.
        if self._rounds > 1 and self._gave_role:
            shown.pop("role", None)
        self._gave_role |= "role" in shown
        if text := content.read(delta.get("content")).text:
            if not self._spoke:
                shown["content"] = _set_apart(self._last_text, delta["content"])
            self._spoke, self._last_text = True, text
        pieces = as_dicts(delta.get("tool_calls"))
        calls = [out for piece in pieces for out in self._filter_call(piece)]
        if self._finish:
            calls += [out for call in self._calls.values() for out in self._decide(call, True)]
        if calls:
            shown["tool_calls"] = calls
        elif "tool_calls" in delta and not pieces:
            shown["tool_calls"] = delta["tool_calls"]
        return shown

    def _filter_call(self, piece: Json) -> list[Json]:
        call = self._call_of(piece)
        call.deltas.append(piece)
        # A name may come in pieces, or whole in every delta.
        if not call.ours and _name(piece) != call.name:
            call.name += _name(piece)
        if call.index is not None:
            return [_indexed(piece, call.index)]
        function = as_dict(piece.get("function"))
        return self._decide(call, bool(call.name and function.get("arguments")))

    def _call_of(self, piece: Json) -> _StreamedCall:
        # Gemini sends no index, or the same one for every call; then the id tells them apart.
        index, id = piece.get("index"), as_text(piece.get("id"))
        index = index if isinstance(index, int) else None
        for key in reversed(self._calls):
            if (index is None or key[0] == index) and (not id or key[1] in ("", id)):
                return self._calls[key]
        return self._calls.setdefault((index, id), _StreamedCall())

    def _decide(self, call: _StreamedCall, name_is_whole: bool) -> list[Json]:
        """Hold a call back only while its name may yet turn out to be ours."""
        if call.ours or call.index is not None:
            return []
        if name_is_whole and call.name in self.ours:
            call.ours = True
        elif name_is_whole or not any(name.startswith(call.name) for name in self.ours):
            call.index = self._shown_calls
            self._shown_calls += 1
            return [_indexed(piece, call.index) for piece in call.deltas]
        return []

    def _resendable(self, call: Json, position: int) -> Json:
        call = {"type": "function"} | {key: value for key, value in call.items() if key != "index"}
        if _name(call) not in self.ours:
            return call
        function = as_dict(call.get("function"))
        arguments = object_or_empty(function.get("arguments", ""))
        id = call.get("id") or f"recall{self._rounds}{position:02}"
        return call | {"id": id, "function": function | {"arguments": arguments}}


def _set_apart(before: str, piece: Any) -> Any:
    """Put a blank line between the texts of two rounds, unless they are already apart."""
    text = content.read(piece).text
    apart = not before[-1:].strip() or not text[:1].strip()
    return piece if apart else content.with_text(piece, f"\n\n{text}")


def _first(body: Json) -> Json:
    return next(iter(as_dicts(body.get("choices"))), {})


def _name(call: Json) -> str:
    return as_text(as_dict(call.get("function") or call.get("custom")).get("name"))


def _named(call: _StreamedCall) -> Json:
    """The call's function, with a name that may have come in pieces."""
    function = _merged([as_dict(piece.get("function")) for piece in call.deltas])
    return {"function": function | {"name": call.name}} if function else {}


def _indexed(piece: Json, index: int) -> Json:
    return piece | {"index": index} if "index" in piece else piece


def _encode(chunk: Json, choice: Json) -> bytes:
    return sse.encode(chunk | {"choices": [choice]})


def _merged(deltas: list[Json]) -> Json:
    """Put deltas together, keeping unknown fields such as a signature."""
    pieces: dict[str, list[Any]] = {}
    for delta in deltas:
        for key, value in delta.items():
            if value is not None:
                pieces.setdefault(key, []).append(value)
    return {key: _joined(key, values) for key, values in pieces.items()}


def _joined(key: str, values: list[Any]) -> Any:
    if key in _GROWING and all(isinstance(value, str) for value in values):
        return "".join(values)
    if key == "content":
        return _joined_parts([part for value in values for part in content.parts(value)])
    if key == "thinking_blocks":
        return _joined_parts([block for value in values for block in as_dicts(value)])
    if all(isinstance(value, dict) for value in values):
        return _merged(values)
    if all(isinstance(value, list) for value in values):
        # OpenRouter's `reasoning_details` grow too, each under its type and index.
        groups: dict[str, list[Json]] = {}
        for place, item in enumerate(item for value in values for item in as_dicts(value)):
            groups.setdefault(f"{item.get('type')} {item.get('index', [place])}", []).append(item)
        return [_merged(group) for group in groups.values()]
    return next((value for value in reversed(values) if value != ""), "")


def _joined_parts(pieces: list[Any]) -> list[Json]:
    """Join neighbouring pieces of text, or of thinking up to its signature.

    Mistral streams `content` as lists for thinking and strings for text. LiteLLM streams a thinking
    block in pieces, and the last has the signature.
    """
    parts: list[Json] = []
    for piece in as_dicts(pieces):
        kind, last = piece.get("type"), parts[-1] if parts else {}
        if kind not in ("text", "thinking") or kind != last.get("type") or last.get("signature"):
            parts.append(piece)
            continue
        before, more = last.get(kind) or "", piece.get(kind) or ""
        if piece.get("signature") and more == before:
            whole = before  # The signed piece repeats the block's text.
        else:
            whole = _joined("content", [before, more])
        parts[-1] = last | piece | {kind: whole}
    return parts
