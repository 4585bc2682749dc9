"""OpenAI Responses: requests."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from foldline._base.history import Message
from foldline._base.jsonutil import Json, as_dict, as_dicts, as_text
from foldline._base.plan import Edit, Fold
from foldline._wire import content
from foldline._wire.base import NO_IMAGES, ClientReply, ResultImages, Tool, Wire
from foldline._wire.responses import items as responses_items
from foldline._wire.responses.items import kind_of, listed, without_id
from foldline._wire.responses.reply import ResponsesReply

_SERVER_STATE = {
    "conversation": "the server holds the history of a `conversation`",
    "background": "the reply to a `background` request is fetched later",
    "previous_response_id": "`previous_response_id` names a reply that Foldline does not hold",
}
_UNPAIRED = re.compile(r"Item '([^']+)' of type '\w+' was provided without its required")


class Responses(Wire):
    name = "responses"
    path = "/responses"
    counting_path = "/responses/input_tokens"
    text_type = responses_items.TEXT
    history_field = "input"
    prompt_fields = ("instructions", "tools", "text")
    output_fields = ("max_output_tokens",)

    def why_relayed(self, body: Json) -> str:
        if causes := [cause for name, cause in _SERVER_STATE.items() if body.get(name)]:
            return causes[0]
        kinds = [kind_of(raw) for raw in listed(body)]
        if "item_reference" in kinds:
            return "the server holds the content of an `item_reference`"
        # A stored prompt needs no input.
        is_empty = not body.get("input") or kinds == ["compaction_trigger"]
        return "it has no `input`" if is_empty else ""

    def compacts(self, body: Json) -> bool:
        return bool(_trigger(body))

    def items(self, body: Json) -> list[Any]:
        items = listed(body)
        # The trigger is no part of the history. It must be last, whatever is folded.
        return super().items({"input": (items[:-1] or items) if _trigger(body) else items})

    def read(self, raw: Any) -> Message:
        return responses_items.read(raw)

    def normal(self, raw: Any) -> Any:
        if not isinstance(raw, dict):
            return raw
        fields = content.without_markers(raw | {"type": kind_of(raw), "id": None, "status": None})
        fields |= {name: content.normal(raw.get(name)) for name in ("content", "output")}
        return fields | {"arguments": content.normal_arguments(raw.get("arguments"))}

    def frame(self, body: Json, system: Sequence[Any]) -> Any:
        # `prompt` names a template that the server keeps, and fills in its variables.
        template = [body["prompt"]] if body.get("prompt") else []
        return [body.get("instructions"), super().frame(body, system), *template]

    def prompt(self, body: Json) -> Json:
        prompt, tools = super().prompt(body), as_dicts(body.get("tools"))
        return prompt | {"tools": list(map(_before_search, tools))} if tools else prompt

    def tool_names(self, body: Json, system: Sequence[Any]) -> list[str]:
        holders = [body]
        holders += [raw for raw in as_dicts(listed(body)) if raw.get("type") == "additional_tools"]
        return [name for holder in holders for name in _names(holder)]

    def allows_recall(self, body: Json) -> bool:
        return not self.compacts(body) and super().allows_recall(body)

    def declaration(self, tool: Tool) -> Json:
        # A strict function would have to be given every parameter.
        fields = {"name": tool.name, "description": tool.description, "parameters": tool.schema}
        return {"type": "function", **fields, "strict": False}

    def declare(self, body: Json, tool: Tool) -> Json:
        """Declare it where the client's tools are: a server may read only `additional_tools`."""
        items = listed(body)
        for at, raw in enumerate(items):
            if body.get("tools") or self.read(raw).role != "system":
                break
            if kind_of(raw) == "additional_tools":
                holder = _with_tool(raw, self.declaration(tool))
                return body | {"input": [*items[:at], holder, *items[at + 1 :]]}
        return super().declare(body, tool)

    def edit(self, raw: Json, edit: Edit) -> Json:
        return responses_items.edited(raw, edit)

    def attachments(self, raw: Json) -> list[Json]:
        return responses_items.attachments(raw)

    def resendable(self, body: Json, items: list[Json]) -> list[Json]:
        if body.get("store") is not False or not any(map(_is_bare_reasoning, items)):
            return items
        # The server kept nothing under these ids, and would look for the reasoning by them.
        return [without_id(raw) for raw in items if not _is_bare_reasoning(raw)]

    def answers(
        self, results: Sequence[tuple[str, str]], shown: ResultImages = NO_IMAGES
    ) -> list[Json]:
        held = (
            (id, content.with_images(text, shown.get(id, ()), self.text_type))
            for id, text in results
        )
        return [{"type": "function_call_output", "call_id": id, "output": out} for id, out in held]

    def write(self, body: Json, items: list[Any], fold: Fold | None, changed: bool) -> Json:
        if not changed and isinstance(body["input"], str):
            return dict(body)
        return body | {"input": [*items, *_trigger(body)]}

    def mended(self, view: Json, refusal: str) -> Json | None:
        # The client was sent the reasoning that led to a `recall`, but never the call itself.
        match, items = _UNPAIRED.search(refusal), listed(view)
        named = [at for at, raw in enumerate(items) if match and as_dict(raw).get("id") == match[1]]
        if not named:
            return None
        start = named[0]
        later = (at for at in range(start + 1, len(items)) if _stands_alone(items[at]))
        stop = next(later, len(items))
        loose = [without_id(raw) for raw in items[start:stop] if kind_of(raw) != "reasoning"]
        return view | {"input": [*items[:start], *loose, *items[stop:]]}

    def reply(self, ours: Sequence[str]) -> ClientReply:
        return ResponsesReply(ours)

    def counted(self, tokens: int) -> Json:
        return {"object": "response.input_tokens", "input_tokens": tokens}


class Compaction(Responses):
    """The older way to ask for a compaction: the same request, sent to a path of its own."""

    path = "/responses/compact"

    def compacts(self, body: Json) -> bool:
        return True


def _trigger(body: Json) -> list[Any]:
    return [raw for raw in listed(body)[-1:] if kind_of(raw) == "compaction_trigger"]


def _names(holder: Json) -> Iterator[str]:
    for tool in as_dicts(holder.get("tools")):
        members = as_dicts(tool.get("tools")) if tool.get("type") == "namespace" else [tool]
        yield from (as_text(member.get("name")) for member in members)


def _before_search(tool: Json) -> Json:
    """A deferred tool's schema is read only in the output of the search that finds it."""

    def outline(tool: Json) -> Json:
        return tool | {"parameters": None} if tool.get("defer_loading") else tool

    members = [outline(member) for member in as_dicts(tool.get("tools"))]
    return tool | {"tools": members} if members else outline(tool)


def _with_tool(holder: Json, declaration: Json) -> Json:
    """Codex keeps plain tools in the namespace `functions`."""
    tools = as_dicts(holder.get("tools"))
    for at, tool in enumerate(tools):
        if (tool.get("type"), tool.get("name")) == ("namespace", "functions"):
            tools[at] = tool | {"tools": [*as_dicts(tool.get("tools")), declaration]}
            return holder | {"tools": tools}
    return holder | {"tools": [*tools, declaration]}


def _is_bare_reasoning(raw: Json) -> bool:
    return kind_of(raw) == "reasoning" and not (raw.get("encrypted_content") or raw.get("content"))


def _stands_alone(raw: Any) -> bool:
    """Whether an item is independent of the reasoning item before it."""
    return kind_of(raw) == "reasoning" or responses_items.read(raw).role == "user"
