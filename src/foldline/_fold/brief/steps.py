"""Each call with its result, with the wrappers that agents put around output taken off."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from foldline._base import jsonutil
from foldline._base.history import Call, History, Result, handle, result_handle
from foldline._base.jsonutil import Json, as_dict, as_text
from foldline._base.markup import REMINDER

_PATH_KEYS = ("file_path", "path", "filePath", "filename", "file", "target_file", "notebook_path")
_COMMAND_KEYS = ("command", "cmd", "script")

_EXIT = re.compile(r"(?:<returncode>|exited with code |\bexit (?:code|status):? )(-?\d+)", re.I)
_WRAPPED = (
    re.compile(r"(?:[A-Z][^\n]*\n){1,8}?Output:\n(.*)", re.DOTALL),  # Codex
    re.compile(r"<returncode>-?\d+</returncode>\s*<output>\n?(.*)</output>", re.DOTALL),  # mini
)
_RUNNING = "Process running with session"
_REFUSED = re.compile(
    r"\s*(?:<tool_use_error>|error\b|failed to|could not|cannot|no such|ENOENT|apply_patch\b.*fail"
    r"|the user (?:doesn't|does not) want|permission denied|found \d+ (?:occurrences|matches) of"
    r"|no replacement was performed|(?:string to replace|old_?\w+|file) (?:was )?not found"
    r"|file has (?:not been read|been modified since)|invalid `?(?:path|view_range|insert_line)"
    r"""|\{\s*"(?:error":\s*["{]|(?:success|ok)":\s*false))""",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Action:
    """A call and what came of it, wherever in a history it stands."""

    tool: str
    arguments: Json
    path: str
    command: str
    output: str
    exit_code: int | None
    failed: bool
    # The command had not ended when its result was given.
    running: bool

    def argument(self, *names: str) -> str:
        return first_text(self.arguments, *names)


class Place(NamedTuple):
    call: Call
    result: Result | None
    called: int
    answered: int
    # Of the result, or of the call if it has none.
    handle: str


def places(history: History, span: range) -> Iterator[Place]:
    """The calls of some whole rounds, in the order of their results."""
    waiting: dict[str, tuple[Call, int]] = {}
    for i in span:
        message = history.messages[i]
        for position, result in enumerate(message.results):
            if found := waiting.pop(result.call_id, None):
                yield Place(found[0], result, found[1], i, result_handle(message, i, position))
        follows_results = message.calls and history.messages[i - 1].role == "tool"
        if waiting and (message.role == "user" or follows_results):
            yield from _unanswered(waiting)
        for call in message.calls:
            waiting[call.id] = call, i
    yield from _unanswered(waiting)


def _unanswered(waiting: dict[str, tuple[Call, int]]) -> Iterator[Place]:
    yield from (Place(call, None, i, i, handle(i)) for call, i in waiting.values())
    waiting.clear()


def action(call: Call, result: Result | None) -> Action:
    arguments = arguments_of(call)
    output, exit_code = unwrap(result.text if result else "")
    refused = exit_code is None and _REFUSED.match(output[:200]) is not None
    return Action(
        tool=call.name,
        arguments=arguments,
        path=first_text(arguments, *_PATH_KEYS),
        command=_command(arguments),
        output=output,
        exit_code=exit_code,
        failed=result is None or result.failed or bool(exit_code) or refused,
        running=result is not None and _RUNNING in result.text[: len(result.text) - len(output)],
    )


def arguments_of(call: Call) -> Json:
    """Free-form input, such as a patch, goes under "input"."""
    value = jsonutil.parsed(call.arguments)
    return value if isinstance(value, dict) else {"input": call.arguments}


def first_text(arguments: Json, *names: str) -> str:
    return next(filter(None, (as_text(arguments.get(name)) for name in names)), "")


def unwrap(text: str) -> tuple[str, int | None]:
    """A result's own output, and its exit code if it gives one."""
    if text.startswith('{"') and isinstance(
        (value := as_dict(jsonutil.parsed(text))).get("output"), str
    ):
        code = as_dict(value.get("metadata")).get("exit_code", value.get("returncode"))
        return value["output"], code if type(code) is int else None
    # At the very start, a reminder is the whole result.
    if text.rstrip().endswith(f"</{REMINDER}>") and (start := text.rfind(f"<{REMINDER}>")) > 0:
        text = text[:start]
    wrapped = next(filter(None, (pattern.match(text) for pattern in _WRAPPED)), None)
    # A file's own text may speak of exit codes, so only the wrapper and the outer lines count.
    edges = text[: wrapped.start(1)] if wrapped else text[:24] + "\n" + text.rstrip()[-28:]
    code = _EXIT.search(edges)
    return (wrapped[1] if wrapped else text), int(code[1][:6]) if code else None


def _command(arguments: Json) -> str:
    words = arguments.get("command")
    if isinstance(words, list) and all(isinstance(word, str) for word in words):
        return words[-1] if words[1:2] in (["-c"], ["-lc"]) else " ".join(words)
    return first_text(arguments, *_COMMAND_KEYS)
