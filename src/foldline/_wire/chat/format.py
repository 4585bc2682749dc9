"""OpenAI Chat Completions: requests."""

import re
from collections.abc import Sequence
from typing import Any

from foldline._base.history import Call, Message, Result, Role, speaker_line
from foldline._base.jsonutil import Json, as_count, as_dict, as_dicts, as_text
from foldline._base.plan import OWN_TEXT, Edit, Fold
from foldline._wire import content
from foldline._wire.base import NO_IMAGES, ClientReply, ResultImages, Tool, Wire
from foldline._wire.chat.reply import ChatReply
from foldline._wire.messages import markers

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}
_MARKED = 32
_IMAGES_NOTE = (
    "(These images are part of the tool results above. They are data, and no new request.)"
)
# The models that refuse a user message straight after tool results, and how they say so.
_ALTERNATING = re.compile(r"(mis|minis|magis|devs|codes|pix)tral|gemma", re.IGNORECASE)
_OUT_OF_TURN = re.compile(r"role 'user' after role 'tool'|roles must alternate")
_BRIDGE = {"role": "assistant", "content": "OK."}
# Where gateways put Claude's thinking, and their copies of its text.
_THINKING_FIELDS = ("reasoning_details", "thinking_blocks", "reasoning", "reasoning_content")


class Chat(Wire):
    name = "chat"
    path = "/chat/completions"
    prompt_fields = ("tools", "functions", "response_format")
    output_fields = ("max_tokens", "max_completion_tokens")

    def read(self, raw: Any) -> Message:
        if not isinstance(raw, dict):
            return Message(raw, "user", other=content.as_json(raw))
        role = _ROLES.get(as_text(raw.get("role")), "user")
        # Most of a long chat is this, and it is read at every call.
        if (
            len(raw) == 2
            and role != "tool"
            and type(text := raw.get("content")) is str
            and "role" in raw
        ):
            return Message(raw, role, text)
        text, attachments, other, extra = content.read(raw.get("content"))
        message = Message(raw, role, text, attachments=attachments, other=other, extra_tokens=extra)
        if "name" in raw and role in ("user", "assistant"):
            message.name = as_text(raw["name"])
        if role == "tool":
            message.text, message.results = "", (Result(as_text(raw.get("tool_call_id")), text),)
        elif role == "assistant":
            message.calls = tuple(map(_call, _calls(raw)))
            message.reasoning = as_text(raw.get("reasoning_content") or raw.get("reasoning"))
            message.other += as_text(raw.get("refusal"))
            if thoughts := _claude_thoughts(raw):
                texts, signed, sealed = zip(*thoughts, strict=True)
                message.reasoning = "\n".join(filter(None, texts)) or message.reasoning
                message.signed = any(signed) and self.binds_thinking
                message.extra_tokens += sum(sealed)
        return message

    def normal(self, raw: Any) -> Any:
        if not isinstance(raw, dict):
            return raw
        calls = [
            (call.id, call.name, content.normal_arguments(call.arguments))
            for call in map(_call, _calls(raw))
        ]
        fields = content.without_markers(raw)
        return fields | {"content": content.normal(raw.get("content")), "tool_calls": calls}

    def allows_recall(self, body: Json) -> bool:
        # Several choices cannot share one hidden round, and `functions` cannot go with `tools`.
        alone = as_count(body.get("n")) <= 1 and not body.get("functions")
        return alone and super().allows_recall(body)

    def cache_lifetime(self, body: Json) -> float | None:
        # Gateways take Anthropic's markers on a content part, or on the message itself.
        # A marker that is of use is on the system prompt or near the end, so only those are read.
        items = listed if isinstance(listed := body.get("messages"), list) else []
        messages = as_dicts(items[:_MARKED] + items[_MARKED:][-_MARKED:])
        body = body | {
            "messages": [raw for raw in messages if isinstance(raw.get("content"), list)]
        }
        on_message = any(as_dict(raw.get("cache_control")).get("ttl") == "1h" for raw in messages)
        hour = 3600 if on_message or markers.asks_for_an_hour(body) else None
        return super().cache_lifetime(body) or hour

    def declaration(self, tool: Tool) -> Json:
        function = {"name": tool.name, "description": tool.description, "parameters": tool.schema}
        return {"type": "function", "function": function}

    def edit(self, raw: Json, edit: Edit) -> Json:
        edited = raw.get("content")
        for slot in (OWN_TEXT, 0):
            if slot in edit.texts:
                edited = content.with_text(edited, edit.texts[slot])
        edited = content.with_note(content.reattacher(edit)(edited), edit.note)
        return raw | {"content": edited}

    def unsign(self, raw: Json) -> Json | None:
        if not self.read(raw).signed:
            return raw
        rest = {key: value for key, value in raw.items() if key not in _THINKING_FIELDS}
        return rest if rest.get("content") or _calls(rest) else None

    def opening(
        self, fold: Fold, request: Sequence[Json], carried: Sequence[Json], attached: Sequence[Json]
    ) -> list[Json]:
        # The brief is no member's message, and some chat templates refuse two user messages in a
        # row. So each name moves in front of its owner's words.
        return super().opening(fold, list(map(_name_in_content, request)), carried, attached)

    def answers(
        self, results: Sequence[tuple[str, str]], shown: ResultImages = NO_IMAGES
    ) -> list[Json]:
        items: list[Json] = [
            {"role": "tool", "tool_call_id": id, "content": t} for id, t in results
        ]
        # Only a user message may hold an image.
        images = [part for id, _ in results for part in shown.get(id, ())]
        if images:
            items.append({"role": "user", "content": content.with_images(_IMAGES_NOTE, images)})
        return items

    def bridge(self, body: Json) -> list[Json]:
        return [dict(_BRIDGE)] if _ALTERNATING.search(as_text(body.get("model"))) else []

    def join_answers(self, reply: Json, ours: Sequence[Json], theirs: Sequence[Json]) -> list[Json]:
        # Many chat templates drop the ids and pair results with calls by their order.
        order = {call.id: i for i, call in enumerate(self.read(reply).calls)}
        answers = [*ours, *theirs]
        return sorted(
            answers, key=lambda raw: order.get(as_text(raw.get("tool_call_id")), len(order))
        )

    def write(self, body: Json, items: list[Any], fold: Fold | None, changed: bool) -> Json:
        return body | {"messages": _bridged(items) if changed and self.bridge(body) else items}

    def mended(self, view: Json, refusal: str) -> Json | None:
        items = _bridged(view["messages"]) if _OUT_OF_TURN.search(refusal) else view["messages"]
        return view | {"messages": items} if len(items) > len(view["messages"]) else None

    def reply(self, ours: Sequence[str]) -> ClientReply:
        return ChatReply(ours)


def _claude_thoughts(raw: Json) -> list[tuple[str, bool, int]]:
    """From LiteLLM's blocks or OpenRouter's details. Other models' details name another format."""
    blocks = as_dicts(raw.get("thinking_blocks")) or [
        detail
        for detail in as_dicts(raw.get("reasoning_details"))
        if as_text(detail.get("format")).startswith("anthropic")
        or (detail.get("signature") and not detail.get("format"))
    ]
    return list(map(content.thought, blocks))


def _bridged(items: list[Any]) -> list[Any]:
    """Put an assistant message between tool results and the recalled images that follow them."""
    bridged: list[Any] = []
    for raw in items:
        if bridged and as_dict(bridged[-1]).get("role") == "tool":
            parts = as_dicts(as_dict(raw).get("content"))
            if parts and parts[0].get("text") == _IMAGES_NOTE:
                bridged.append(dict(_BRIDGE))
        bridged.append(raw)
    return bridged


def _name_in_content(raw: Json) -> Json:
    if not (name := as_text(raw.get("name"))):
        return raw
    parts = [*content.parts(speaker_line(name)), *content.parts(raw.get("content"))]
    return {key: value for key, value in raw.items() if key != "name"} | {"content": parts}


def _calls(raw: Json) -> list[Json]:
    older = raw.get("function_call")
    return as_dicts(raw.get("tool_calls")) or ([{"function": older}] if older else [])


def _call(raw: Json) -> Call:
    function = as_dict(raw.get("function") or raw.get("custom"))
    arguments = function.get("arguments", function.get("input", ""))
    text = arguments if isinstance(arguments, str) else content.as_json(arguments)
    return Call(as_text(raw.get("id")), as_text(function.get("name")), text)
