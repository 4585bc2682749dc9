"""Anthropic Messages: requests."""

import re
from collections.abc import Sequence
from typing import Any

from foldline._base import jsonutil
from foldline._base.errors import FoldlineError
from foldline._base.history import Call, Message, Result, Role
from foldline._base.jsonutil import Json, as_count, as_dict, as_dicts, as_text
from foldline._base.plan import OWN_TEXT, Edit, Fold
from foldline._wire import content
from foldline._wire.base import NO_IMAGES, ClientReply, ResultImages, Tool, Wire
from foldline._wire.messages import markers
from foldline._wire.messages.reply import MessagesReply, anthropic_error

_ROLES: dict[str, Role] = {"assistant": "assistant", "system": "system"}
_THINKING = ("thinking", "redacted_thinking")
_CARRIED = ("compaction", "tool_addition", "tool_removal")
_SMALLEST_THINKING_BUDGET = 1024
# Claude Code's first system block, which may vary. The API removes it before the model reads.
_ATTRIBUTION = "x-anthropic-billing-header:"


class Messages(Wire):
    name = "messages"
    path = "/messages"
    counting_path = "/messages/count_tokens"
    prompt_fields = ("system", "tools", "output_config", "output_format")
    output_fields = ("max_tokens",)

    def serves(self, path: str) -> bool:
        # OpenAI's /threads/ID/messages and /chat/completions/ID/messages are other things.
        return super().serves(path) and not re.search("/(threads|completions)/", path)

    def read(self, raw: Any) -> Message:
        if not isinstance(raw, dict):
            return Message(raw, "user", other=content.as_json(raw))
        message = Message(raw, _ROLES.get(as_text(raw.get("role")), "user"))
        rest = []
        for block in _blocks(raw):
            kind = _kind(block)
            message.carried |= kind in _CARRIED
            if kind == "tool_result":
                _read_result(message, block)
            elif kind == "tool_use":
                id, name = as_text(block.get("id")), as_text(block.get("name"))
                message.calls += (Call(id, name, content.as_json(block.get("input", {}))),)
            elif kind in _THINKING:
                text, signed, sealed = content.thought(block)
                message.reasoning += f"\n{text}" if message.reasoning and text else text
                message.signed |= signed and self.binds_thinking
                message.extra_tokens += sealed
            else:
                rest.append(block)
        message.text, attachments, other, extra = content.read(rest)
        message.attachments += attachments
        message.other += other
        message.extra_tokens += extra
        return message

    def normal(self, raw: Any) -> Any:
        if not isinstance(raw, dict):
            return raw
        blocks = content.normal([_normal_block(block) for block in _blocks(raw)])
        return content.without_markers(raw) | {"content": blocks}

    def frame(self, body: Json, system: Sequence[Any]) -> Any:
        blocks = content.parts(body.get("system"))
        if blocks and as_text(as_dict(blocks[0]).get("text")).startswith(_ATTRIBUTION):
            blocks = blocks[1:]
        loaded = (tool for tool in as_dicts(body.get("tools")) if not tool.get("defer_loading"))
        tools = sorted(jsonutil.content_hash(content.without_markers(tool)) for tool in loaded)
        return [content.normal(blocks), [self.normal(item) for item in system], tools]

    def prompt(self, body: Json) -> Json:
        """A deferred tool takes no room until a result refers to it."""
        prompt, tools = super().prompt(body), as_dicts(body.get("tools"))
        if not any(tool.get("defer_loading") for tool in tools):
            return prompt
        found = {name for _, name in _references(self.items(body))}
        read = [t for t in tools if not t.get("defer_loading") or as_text(t.get("name")) in found]
        return prompt | {"tools": read}

    def cache_lifetime(self, body: Json) -> float | None:
        return 3600 if markers.asks_for_an_hour(body) else None

    def declaration(self, tool: Tool) -> Json:
        return {"name": tool.name, "description": tool.description, "input_schema": tool.schema}

    def forbid_calls(self, body: Json) -> Json:
        return body | {"tool_choice": {"type": "none"}}

    def lower_output(self, body: Json, limit: int, least: int) -> Json:
        thinking, lowered = as_dict(body.get("thinking")), super().lower_output(body, limit, least)
        if not limit <= as_count(thinking.get("budget_tokens")) < self.output_limit(body):
            return lowered
        if least <= _SMALLEST_THINKING_BUDGET:
            return lowered | {"thinking": {"type": "disabled"}}
        # The thinking budget must stay below an output limit that falls with every call. Each
        # change of budget invalidates the prompt cache, so lower it only once.
        budget = max(least * 3 // 4, _SMALLEST_THINKING_BUDGET)
        return lowered | {"thinking": thinking | {"budget_tokens": budget}}

    def edit(self, raw: Json, edit: Edit) -> Json:
        detach, blocks = content.reattacher(edit), list(_blocks(raw))
        results = [at for at, block in enumerate(blocks) if _kind(block) == "tool_result"]
        # While a server tool is unresolved, no text may stand beside the results.
        noted = results[-1] if results and len(results) == len(blocks) else None
        for place, at in enumerate(results):
            held = blocks[at].get("content")
            edited = content.with_text(held, edit.texts[place]) if place in edit.texts else held
            edited = content.with_note(detach(edited), edit.note if at == noted else "")
            if edited is not held:
                blocks[at] = blocks[at] | {"content": edited}
        if OWN_TEXT in edit.texts:
            blocks = content.with_text(blocks, edit.texts[OWN_TEXT])
        note = edit.note if noted is None else ""
        return raw | {"content": content.with_note(detach(blocks), note)}

    def unsign(self, raw: Json) -> Json | None:
        blocks = [block for block in _blocks(raw) if _kind(block) not in _THINKING]
        if len(blocks) == len(_blocks(raw)) or not self.binds_thinking:
            return raw
        return raw | {"content": blocks} if blocks else None

    def attachments(self, raw: Json) -> list[Json]:
        results = [block for block in _blocks(raw) if _kind(block) == "tool_result"]
        return [part for each in [*results, raw] for part in Wire.attachments(self, each)]

    def opening(
        self, fold: Fold, request: Sequence[Json], carried: Sequence[Json], attached: Sequence[Json]
    ) -> list[Json]:
        # The API ignores all that precedes a compaction block, and a system message is never first.
        system = [raw for raw in carried if raw.get("role") == "system"]
        first = [_compaction(raw) for raw in carried if raw.get("role") != "system"][-1:]
        return [*super().opening(fold, request, first, attached), *system]

    def resendable(self, body: Json, items: list[Json]) -> list[Json]:
        return [raw | {"content": list(map(markers.unmarked, _blocks(raw)))} for raw in items]

    def answers(
        self, results: Sequence[tuple[str, str]], shown: ResultImages = NO_IMAGES
    ) -> list[Json]:
        held = ((id, content.with_images(text, shown.get(id, ()))) for id, text in results)
        blocks = [{"type": "tool_result", "tool_use_id": id, "content": each} for id, each in held]
        return [{"role": "user", "content": blocks}]

    def join_answers(self, reply: Json, ours: Sequence[Json], theirs: Sequence[Json]) -> list[Json]:
        if not theirs or as_dict(theirs[0]).get("role") != "user":
            return [*ours, *theirs]
        order = {call.id: i for i, call in enumerate(self.read(reply).calls)}
        blocks = [block for raw in [*ours, theirs[0]] for block in _blocks(raw)]
        blocks.sort(key=lambda b: order.get(as_text(as_dict(b).get("tool_use_id")), len(order)))
        return [theirs[0] | {"content": blocks}, *theirs[1:]]

    def write(self, body: Json, items: list[Any], fold: Fold | None, changed: bool) -> Json:
        if not changed:
            return body | {"messages": items}
        items = _system_before_replies(_without_orphans(items) if fold else items)
        view = body | {"messages": items}
        if fold and any(tool.get("defer_loading") for tool in as_dicts(body.get("tools"))):
            lost = {name for _, name in _references(self.items(body)) - _references(items)}
            view["tools"] = [_loaded(tool, lost) for tool in body["tools"]]
        return markers.place(body, view, fold)

    def reply(self, ours: Sequence[str]) -> ClientReply:
        return MessagesReply(ours)

    def error(self, error: FoldlineError) -> Json:
        return anthropic_error(error)


def _blocks(raw: Any) -> list[Any]:
    return content.parts(as_dict(raw).get("content"))


def _kind(block: Any) -> str:
    return as_text(as_dict(block).get("type"))


def _references(items: Sequence[Any]) -> set[tuple[str, str]]:
    """Each search's call id with each tool that it found, whether client or server ran it."""
    found = set()
    for block in (block for raw in items for block in as_dicts(_blocks(raw))):
        held, id = block.get("content"), as_text(block.get("tool_use_id"))
        listed = as_dicts(as_dict(held).get("tool_references", held))
        found |= {(id, name) for each in listed if (name := as_text(each.get("tool_name")))}
    return found


def _loaded(tool: Any, names: set[str]) -> Any:
    """Declare a deferred tool outright, since the fold hides the reference that loaded it."""
    if as_text(as_dict(tool).get("name")) not in names:
        return tool
    return {key: value for key, value in tool.items() if key != "defer_loading"}


def _read_result(message: Message, block: Json) -> None:
    text, attachments, other, extra = content.read(block.get("content"))
    message.role = "tool"
    id, failed = as_text(block.get("tool_use_id")), block.get("is_error") is True
    message.attachments += tuple(each._replace(result=len(message.results)) for each in attachments)
    message.results += (Result(id, text, failed),)
    message.other += other
    message.extra_tokens += extra


def _normal_block(block: Any) -> Any:
    block = markers.unmarked(block)
    if _kind(block) != "tool_result":
        return block
    failed = block.get("is_error") or None
    return block | {"content": content.normal(block.get("content")), "is_error": failed}


def _compaction(raw: Json) -> Json:
    """Keep only the carried blocks: the rest is in the brief, and calls would lack results."""
    kinds = _CARRIED if raw.get("role") == "assistant" else (*_CARRIED, "text", "image", "document")
    return raw | {"content": [block for block in _blocks(raw) if _kind(block) in kinds]}


def _without_orphans(items: list[Any]) -> list[Any]:
    """Drop server-tool results whose call, made in an earlier reply, was folded."""
    used: set[str] = set()
    kept = []
    for raw in items:
        if as_dict(raw).get("role") != "assistant":
            kept.append(raw)
            continue
        blocks = _blocks(raw)
        used.update(as_text(block.get("id")) for block in as_dicts(blocks))
        paired = [
            block
            for block in blocks
            if not _kind(block).endswith("_tool_result")
            or as_text(block.get("tool_use_id")) in used
        ]
        if len(paired) == len(blocks):
            kept.append(raw)
        elif paired:
            kept.append(raw | {"content": paired})
    return kept


def _system_before_replies(items: list[Any]) -> list[Any]:
    """A system message inside a history must precede an assistant's, or end the list."""
    placed: list[Any] = []
    waiting: list[Any] = []
    for raw in items:
        role = as_dict(raw).get("role")
        if role == "system":
            waiting.append(raw)
            continue
        if role == "assistant" or not placed:
            placed += waiting
            waiting = []
        placed.append(raw)
    return placed + waiting
