"""What a subagent starts with: its type, its tools and files, and its first request."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from foldline._base import people
from foldline._base.checks import OR_PATH, Many, PathName, PositiveInt, checked
from foldline._base.errors import FoldlineError, NotFound
from foldline._base.jsonutil import Json
from foldline._wire import content
from foldline._wire.base import Tool
from foldline._wire.request import Request
from foldline.toolkit import _startup
from foldline.toolkit._caller import Caller, ScopedCaller
from foldline.toolkit._kit import Toolkit, last_reply, workspace_of
from foldline.toolkit._workspace import Workspace

TOOLS = ("subagent", "subagent_result")

# A fork needs this share of the window free, or it would fold at once and lose the cache.
_FORK_ROOM = 0.25

_STREAMING = ("stream", "stream_options")
# These belong to the parent's own task, tools and history.
_PARENT_FIELDS = (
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


def _under_root(pattern: str) -> str:
    if Path(pattern).is_absolute() or ".." in Path(pattern).parts:
        raise ValueError(f"give patterns under the root, which {pattern} is not")
    return pattern


@checked
@dataclass(frozen=True, slots=True)
class AgentType:
    """What a kind of subagent is told, and what it may use. None allows all that its parent may."""

    name: str
    description: str = ""
    system: str | None = None
    """Its system prompt. By default, its parent's."""
    tools: Many[str] | None = None
    files: Many[Annotated[str, OR_PATH, AfterValidator(_under_root)]] | None = None
    """Patterns under the root, such as "docs" or "src/**/*.py"."""
    skills: Many[PathName] = ()
    """Files, or folders with a SKILL.md, whose text it starts with."""
    max_depth: PositiveInt = 1
    """The deepest level at which it and those below it run. At 1, it starts none of its own."""
    max_calls: PositiveInt = 30
    model: str | None = None


@dataclass(frozen=True, slots=True)
class Assignment:
    request: Json
    type: AgentType
    caller: ScopedCaller
    forked: bool
    # The transcript is erased with the conversation that holds this point.
    point: str


def spawn(kit: Toolkit, parent: ScopedCaller, type: AgentType, task: str, fork: bool) -> Assignment:
    space, read = workspace_of(kit), parent.request
    assert read
    caller = _scope(space, parent, type)
    skills = _skills(kit, type, space.views.budget(read).result)
    if fork := fork and any(each.text or each.attachments for each in read.history.messages):
        request = _forked(read, task, skills, caller)
        gauge = kit.gauge(request, user=caller.user)
        fork = not gauge.window or (gauge.free or 0) >= gauge.window * _FORK_ROOM
    if not fork:
        tools = [each.declared for key, each in space.functions.items() if caller.may_use(key)]
        request = _isolated(read, task, type.system, skills, tools)
        request |= {"model": type.model} if type.model else {}
    sent = space.views.last_call(read.history)
    if not sent and read.person.startswith(people.USER):
        # The parent may never be stored, and `forget_user` must still reach the transcript.
        read = space.read(request, caller.user)
    point = sent.point if sent else "".join(read.history.points[-1:])
    return Assignment(request, type, caller, fork, point)


def _scope(space: Workspace, parent: ScopedCaller, type: AgentType) -> ScopedCaller:
    """A subagent can never do more than the agent that started it."""
    known = space.functions
    if unknown := [name for name in type.tools or () if name not in known]:
        raise FoldlineError(f"The agent type {type.name} lists an unknown tool: {unknown[0]}.")
    depth, deepest = parent.depth + 1, min(parent.max_depth or type.max_depth, type.max_depth)
    tools = set(filter(parent.may_use, known if type.tools is None else type.tools))
    tools |= set(TOOLS) if TOOLS[0] in tools else set()
    if depth > deepest:
        raise FoldlineError(f"A subagent of type {type.name} cannot run {depth} levels deep.")
    return ScopedCaller(
        root=parent.root,
        depth=depth,
        agent=type.name,
        stopped=parent.stopped.child(),
        files=parent.files + (() if type.files is None else (tuple(type.files),)),
        tools=frozenset(tools - set(TOOLS) if depth == deepest else tools),
        max_depth=deepest,
        user=parent.user,
    )


def _skills(kit: Toolkit, type: AgentType, tokens: int) -> str:
    paths = []
    for skill in type.skills:
        found = _startup.locate(Caller(kit.root), skill)
        if not found.is_file() and not (found / "SKILL.md").is_file():
            raise NotFound(f"The agent type {type.name} lists a missing skill: {skill}.")
        paths.append(os.path.join(skill, "SKILL.md") if found.is_dir() else skill)
    return kit.startup_files(*paths, max_tokens=tokens).text if paths else ""


def _isolated(
    parent: Request, task: str, system: str | None, skills: str, tools: Sequence[Tool]
) -> Json:
    wire, body = parent.wire, parent.body
    field = _SYSTEM_FIELDS.get(wire.name)
    if system is None:
        texts = [content.read(body.get(field or ""))[0]]
        texts += [wire.read(item).text for item in parent.system]
        # A nested subagent inherits a prompt that already ends with `_REPORT`.
        system = _joined(*texts).replace(_REPORT, "").strip()
    prompt = _joined(system, skills, _REPORT)
    request = {
        key: value for key, value in body.items() if key not in (*_STREAMING, *_PARENT_FIELDS)
    }
    items = [{"role": "user", "content": task}]
    if field:
        request[field] = prompt
    else:
        items.insert(0, {"role": "system", "content": prompt})
    if tools:
        request["tools"] = [wire.declaration(tool) for tool in tools]
    return request | {wire.history_field: items}


def _forked(parent: Request, task: str, skills: str, caller: ScopedCaller) -> Json:
    """Only appends, to keep the cache. All tools stay declared, so the prompt states the limits."""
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
