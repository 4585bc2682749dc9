"""A subagent's first request."""

from collections.abc import Sequence

from foldline._base.jsonutil import Json
from foldline._wire import content
from foldline._wire.base import Tool
from foldline._wire.request import Request
from foldline.toolkit._caller import ScopedCaller
from foldline.toolkit._kit import last_reply

_STREAMING = ("stream", "stream_options")
# These belong to the parent's own task, tools and history.
_PARENTS = (
    *("system", "instructions", "tools", "tool_choice", "parallel_tool_calls", "functions"),
    *("response_format", "output_format", "text", "previous_response_id", "conversation", "n"),
)
_SYSTEM_FIELDS = {"messages": "system", "responses": "instructions"}

_REPORT = (
    "You are a subagent. Nobody can answer questions, and only your last reply is passed on, "
    "so make it a short report that stands by itself."
)
_FORKED = "You are now a fork of the agent above, and do only the task below."
_READY = "[The conversation forks here.]"
_ELSEWHERE = "[The parent runs this call.]"


def isolated(
    parent: Request, task: str, system: str | None, skills: str, tools: Sequence[Tool]
) -> Json:
    wire, body = parent.wire, parent.body
    field = _SYSTEM_FIELDS.get(wire.name)
    if system is None:
        texts = [content.read(body.get(field or ""))[0]]
        texts += [wire.read(item).text for item in parent.system]
        # A subagent's own subagents inherit the prompt, but are told what they are only once.
        system = _joined(*texts).replace(_REPORT, "").strip()
    prompt = _joined(system, skills, _REPORT)
    request = {key: value for key, value in body.items() if key not in (*_STREAMING, *_PARENTS)}
    items = [{"role": "user", "content": task}]
    if field:
        request[field] = prompt
    else:
        items.insert(0, {"role": "system", "content": prompt})
    if tools:
        request["tools"] = [wire.declaration(tool) for tool in tools]
    return request | {wire.history_field: items}


def forked(parent: Request, task: str, skills: str, caller: ScopedCaller) -> Json:
    """All that is new comes last. The parent's tools stay declared, so limits go in words."""
    wire, history = parent.wire, parent.history
    items = list(wire.items(parent.body))
    if calls := [call for i in last_reply(history) for call in history.messages[i].calls]:
        items += wire.answers([(call.id, _ELSEWHERE) for call in calls])
    # Some chat templates want a reply before each user message. A result could hold the task
    # too, but a fold keeps the user's words and only a digest of a result.
    if wire.name == "chat" and wire.read(items[-1]).role in ("user", "tool"):
        items.append({"role": "assistant", "content": _READY})
    limits = [f"You may use only these tools: {', '.join(sorted(caller.tools or ())) or 'none'}."]
    limits += [f"You may use only these files: {', '.join(own) or 'none'}." for own in caller.files]
    words = _joined(" ".join([_FORKED, _REPORT, *limits]), skills, f"The task:\n{task}")
    request = {key: value for key, value in parent.body.items() if key not in _STREAMING}
    return request | {wire.history_field: [*items, {"role": "user", "content": words}]}


def _joined(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
