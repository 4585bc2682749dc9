"""OpenAI Responses: replies, with the calls of `recall` taken out.

However many rounds it takes, the client sees one response: one id, and events and items that are
numbered without gaps. An event that needs no change keeps its raw bytes.
"""

from collections.abc import Sequence
from typing import Any

from foldline._base.jsonutil import Json, as_count, as_dict, as_dicts, as_text
from foldline._wire import sse
from foldline._wire.base import (
    ClientReply,
    UpstreamAnswer,
    Usage,
    cut_short,
    object_or_empty,
    openai_error,
)

_OPENING = ("response.created", "response.queued", "response.in_progress")
_FINAL = ("response.completed", "response.incomplete", "response.failed")
# The items of a response that was made in one pass over the prompt.
_PLAIN = (
    "message",
    "reasoning",
    "function_call",
    "custom_tool_call",
    "apply_patch_call",
    "computer_call",
    "local_shell_call",
    "shell_call",
)


class ResponsesReply(ClientReply):
    def __init__(self, ours: Sequence[str]) -> None:
        super().__init__(ours)
        self._rounds = 0
        self._hid = False
        # The response as the client first saw it, and as the upstream last gave it.
        self._first: Json = {}
        self._last: Json = {}
        self._sequence = 0
        # How many items the client has seen begin, and by their index those that it saw end.
        self._begun = 0
        self._ended: dict[int, Json] = {}
        # The items of finished rounds that the client may see.
        self._output: list[Json] = []

    def keep_alive(self) -> bytes:
        """An event if possible, since Codex's idle timer ignores comments.

        OpenAI's JavaScript SDK replaces its output with this event's, so no item may be open.
        """
        if not self._first or len(self._ended) < self._begun:
            return sse.COMMENT
        output = [item for _, item in sorted(self._ended.items())]
        response = self._as_asked(self._first) | {"status": "in_progress", "output": output}
        return self._send({"type": "response.in_progress", "response": response})

    def stored_as(self) -> tuple[str, str] | None:
        last = as_text(self._last.get("id"))
        if not last or self._last.get("store") is False:
            return None
        return as_text(self._first.get("id")) or last, last

    def begin(self) -> None:
        super().begin()
        self._rounds += 1
        self._answer = UpstreamAnswer()
        # By the upstream's index: the client's, or None for a call of `recall`.
        self._indexes: dict[int, int | None] = {}
        self._done: dict[int, Json] = {}
        self._unnumbered: dict[str, int] = {}
        self._held: list[tuple[Json, sse.Event]] = []
        self._last = {}

    def relay(self, event: sse.Event) -> bytes:
        data = event.json()
        kind, response = data.get("type"), as_dict(data.get("response"))
        if not data:
            # Some gateways end with Chat's marker, which must not end a reply that goes on.
            return b"" if event.data == b"[DONE]" else event.raw
        if kind in _FINAL:
            self.ended = True
            self.take(response)
            self._answer.complete = kind == "response.completed" and not self._answer.error
        elif kind == "error" or (not kind and data.get("error")):
            # `response.failed` may follow, and Codex reads only that.
            self._answer.error = {"error": as_dict(data.get("error")) or data}
        elif kind in _OPENING:
            if self._first and self._rounds > 1:
                return b""
            self._first = self._first or response
            return self._send(data | {"response": self._as_asked(response)}, data, event)
        else:
            return self._relay_item(data, event)
        self._held.append((data, event))
        return b""

    def take(self, body: Json) -> None:
        self._last = body
        self._answer.complete = body.get("status") in ("completed", None)
        if body.get("error"):
            self._answer.error = self._answer.error or {"error": body["error"]}

    def answer(self) -> UpstreamAnswer:
        # The final `output` may be empty, and only a finished item has its encrypted content.
        items = [item for _, item in sorted(self._done.items())]
        items = items or as_dicts(self._last.get("output"))
        self._hid |= any(map(self._is_ours, items))
        self._output += [item for item in items if not self._is_ours(item)]
        self._answer.items = [self._resendable(item) for item in items]
        self._usage = usage = as_dict(self._last.get("usage"))
        if tokens := as_count(usage.get("input_tokens")):
            details = as_dict(usage.get("input_tokens_details"))
            cached, written = (
                details.get(name) for name in ("cached_tokens", "cache_write_tokens")
            )
            counts = map(as_count, (cached, written, usage.get("output_tokens")))
            self._answer.usage = Usage(tokens, *counts)
        # With tools that the server runs itself, the usage adds up several passes.
        if all(item.get("type") in _PLAIN for item in items):
            self._answer.prompt_tokens = tokens
        return self._answer

    def close(self) -> bytes:
        if not self._held:
            return self.fail(openai_error(cut_short()))
        sent = b""
        for data, event in self._held:
            final = {"response": self._as_one()} if data.get("type") in _FINAL else {}
            sent += self._send(data | final, data, event)
        return sent if self.ended else sent + self._failed(as_dict(self._answer.error))

    def whole(self) -> Json | None:
        # Pass a malformed later answer on unchanged, rather than as an empty reply.
        if self._hid and not isinstance(self._last.get("output"), list):
            return None
        response = self._as_one()
        return None if response == self._last else response

    def fail(self, error: Json) -> bytes:
        # The SDK's types put the fields at the top, but it raises only on a nested `error`.
        event = {
            "type": "error",
            "param": None,
            **_code_and_message(error),
            "error": error["error"],
        }
        return self._send(event) + self._failed(error)

    def _is_ours(self, item: Json) -> bool:
        return item.get("name") in self.ours and item.get("type") == "function_call"

    def _relay_item(self, data: Json, event: sse.Event) -> bytes:
        kind, item = as_text(data.get("type")), as_dict(data.get("item"))
        index = self._index_of(data, item)
        if index is None:
            return self._send(data, data, event)
        if index not in self._indexes:
            ours = self._is_ours(item)
            self._indexes[index] = None if ours else self._begun
            self._begun += not ours
            self._hid |= ours
        shown = self._indexes[index]
        if kind == "response.output_item.done":
            self._done[index] = item
            if shown is not None:
                self._ended[shown] = item
        if shown is None:
            return b""
        self._answer.shown = True
        moved = {"output_index": shown} if self._hid and "output_index" in data else {}
        return self._send(data | moved, data, event)

    def _index_of(self, data: Json, item: Json) -> int | None:
        if "output_index" in data:
            return as_count(data["output_index"])
        # llama.cpp numbers no items, and finishes them all at the end; their ids tell them apart.
        id = as_text(data.get("item_id") or item.get("id") or item.get("call_id"))
        return self._unnumbered.setdefault(id, len(self._unnumbered)) if id else None

    def _send(self, data: Json, was: Json | None = None, event: sse.Event | None = None) -> bytes:
        if was and "sequence_number" in was and not self._sequence:
            self._sequence = as_count(was["sequence_number"])
        if was is None or "sequence_number" in was:
            data = data | {"sequence_number": self._sequence}
            self._sequence += 1
        if event and data == was:
            return event.raw
        return sse.encode(data, event.name if event else as_text(data.get("type")))

    def _as_one(self) -> Json:
        response = self._with_all_output(self._as_asked(self._last))
        if self._rounds > 1 and "id" in self._first:
            response = response | {"id": self._first["id"]}
        return response | {"output": self._output} if self._hid else response

    def _as_asked(self, response: Json) -> Json:
        """A response echoes its request. Echo the client's, which may reuse the list of tools."""
        if self.previous_id and response:
            response = response | {"previous_response_id": self.previous_id}
        tools = as_dicts(response.get("tools"))
        theirs = [tool for tool in tools if tool.get("name") not in self.ours]
        return response if len(theirs) == len(tools) else response | {"tools": theirs}

    def _failed(self, error: Json) -> bytes:
        response = {"object": "response"} | self._as_asked(self._first)
        response |= {"status": "failed", "error": _code_and_message(error), "output": self._output}
        return self._send({"type": "response.failed", "response": response})

    def _resendable(self, item: Json) -> Json:
        item = _as_input(item)
        if not self._is_ours(item):
            return item
        return item | {"arguments": object_or_empty(item.get("arguments", ""))}


def _as_input(item: Json) -> Json:
    """Drop `created_by`, which only output may have: an item, or a chunk of a shell's output."""
    if item.get("type") == "shell_call_output":
        item = item | {"output": list(map(_as_input, as_dicts(item.get("output"))))}
    return {key: value for key, value in item.items() if key != "created_by"}


def _code_and_message(error: Json) -> dict[str, Any]:
    detail = as_dict(error.get("error")) or {"message": error.get("error")}
    code = as_text(detail.get("code")) or "server_error"
    return {"code": code, "message": as_text(detail.get("message"))}
