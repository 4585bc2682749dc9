"""Each call with its result, with the wrappers that agents put around both taken off."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from foldline._base import jsonutil
from foldline._base.history import Call, History, Result, handle, result_handle
from foldline._base.jsonutil import Json, as_dict, as_text
from foldline._fold import voices
from foldline._fold.activity import scripts

_PATH_KEYS = ("file_path", "path", "filePath", "filename", "file", "target_file", "notebook_path")
_COMMAND_KEYS = ("command", "cmd", "script")

_EXIT = re.compile(r"(?:<returncode>|exited with code |\bexit (?:code|status):? )(-?\d+)", re.I)
_WRAPPED = (
    re.compile(r"(?:[A-Z][^\n]*\n){1,8}?Output:\n(.*)", re.DOTALL),  # Codex
    re.compile(r"<returncode>-?\d+</returncode>\s*<output>\n?(.*)</output>", re.DOTALL),  # mini
    re.compile(r"<path>[^\n]*</path>\s*<type>\w+</type>\s*<content>\n?(.*)</content>", re.DOTALL),
    re.compile(r"\[\w+(?: for [^\n]{1,500})?\] Result:\n(.*)", re.DOTALL),  # Cline
)
_RUNNING = re.compile(r"Process running with session|Script running with cell")
# The user, a hook or the agent kept the call from running, or from finishing.
STOPPED = re.compile(
    r"\s*(?:<tool_use_error>|(?:error: )?the user (?:(?:doesn't|does not) want|rejected|denied)"
    r"|the user has specified a rule|permission (?:to use|for this)|claude requested permissions"
    r"|\[request interrupted|aborted by user|(?:hook )?PreToolUse:|skipped due to queued"
    r"|(?:exec command|patch) rejected|tool permission request failed"
    r"|\[?(?:operation|tool (?:call|execution)) (?:was )?(?:aborted|cancell?ed|denied|blocked))",
    re.IGNORECASE,
)
_EDITS = re.compile(r"edit|write|patch|replace|create|delete|insert", re.IGNORECASE)
# Editing tools word a failure in many ways, but do so on the first line, and outside any path.
_NOT_EDITED = re.compile(
    r"(?<![\w/\\.'`-])(?:denied|rejected|aborted|cancell?ed|blocked|skipped|failed|error|unable to"
    r"|not (?:allowed|permitted|found|applied)|no changes)(?![\w/\\-]|\.\w)",
    re.IGNORECASE,
)
_SUCCEEDED = re.compile(r"\bsuccess(?:fully)?\b(?!\W+false)|has been (?:updated|edited)", re.I)
_REFUSED = re.compile(
    r"\s*(?:error\b(?:[^\n]*:|[^\n]*\s*\Z)|failed to|could not|cannot|no such|ENOENT"
    r"|apply_patch\b.*fail|permission denied|found \d+ (?:occurrences|matches) of"
    r"|the tool execution failed"
    r"|no replacement was performed|(?:string to replace|old_?\w+|file) (?:was )?not found"
    r"|file does not exist|file has (?:not been read|been modified since)"
    r"|invalid `?(?:path|view_range|insert_line)"
    r"""|\{\s*"(?:error":\s*["{]|(?:success|ok)":\s*false))""",
    re.IGNORECASE,
)
# opencode gives no exit code, so output that ends in a traceback is the only sign of a failure.
_TRACEBACK = re.compile(r"^Traceback \(most recent call last\):\n(?: .*\n)+\w[^\n]*\s*\Z", re.M)
# Calls that a model writes as text: a shell block, or an element with one element per argument.
_SHELL_BLOCK = re.compile(r"```(?:bash|sh|\w*_bash_command)\n(.*?)\n```", re.DOTALL)
_XML_CALL = re.compile(r"^<(\w+_\w+)>\s*(?=<\w+>)", re.MULTILINE)
_XML_ARGUMENT = re.compile(r"\s*<(\w+)>\n?(.*?)\n?</\1>", re.DOTALL)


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
    # It was a script, and did more than `arguments` say.
    opaque: bool = False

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
        if message.role == "user" and i and voices.is_result(history, i):
            yield from _in_text(history, i)
        for call in message.calls:
            waiting[call.id] = call, i
    yield from _unanswered(waiting)


def _unanswered(waiting: dict[str, tuple[Call, int]]) -> Iterator[Place]:
    yield from (Place(call, None, i, i, handle(i)) for call, i in waiting.values())
    waiting.clear()


def _in_text(history: History, answered: int) -> Iterator[Place]:
    reply = history.messages[answered - 1]
    if reply.role == "assistant" and (found := text_call(reply.text)):
        output = voices.parts(history, answered)[0].text.partition("\n<environment_details>")[0]
        yield Place(found[0], Result("", output), answered - 1, answered, handle(answered))


def text_call(reply: str) -> tuple[Call, int] | None:
    """The call that a reply makes in plain text, and where it starts."""
    if opening := _XML_CALL.search(reply):
        arguments, position = {}, opening.end()
        while argument := _XML_ARGUMENT.match(reply, position):
            arguments[argument[1]], position = argument[2], argument.end()
        return Call("", opening[1], jsonutil.dumps(arguments).decode()), opening.start()
    if block := _SHELL_BLOCK.search(reply):
        return Call("", "bash", jsonutil.dumps({"command": block[1]}).decode()), block.start()
    return None


def action(call: Call, result: Result | None) -> Action:
    tool, arguments, opaque = call.name, arguments_of(call), False
    if tool == "exec" and "tools." in (source := first_text(arguments, "input")):
        tool, arguments, opaque = scripts.read(source)
    text = result.text if result else ""
    output, exit_code = unwrap(text)
    command = _command(arguments)
    path, start = first_text(arguments, *_PATH_KEYS), output[:200]
    edits = _EDITS.search(tool) and command != "view" and (path or "patch" in tool)
    first = start.strip().partition("\n")[0]
    running = _RUNNING.search(text[: min(max(len(text) - len(output), 0), 400)]) is not None
    refused = (exit_code is None and not running) and (
        bool(STOPPED.match(start) or _REFUSED.match(start))
        or bool(edits and not _SUCCEEDED.search(first) and _NOT_EDITED.search(first))
        or text.startswith("Script failed")
        or bool(command and _TRACEBACK.search(output[-4000:]))
    )
    return Action(
        tool=tool,
        arguments=arguments,
        path=path,
        command=command,
        output=output,
        exit_code=exit_code,
        failed=result is None or result.failed or bool(exit_code) or refused,
        running=running,
        opaque=opaque,
    )


def arguments_of(call: Call) -> Json:
    """Free-form input, such as a patch, goes under "input"."""
    value = jsonutil.parsed(call.arguments)
    return value if isinstance(value, dict) else {"input": call.arguments}


def first_text(arguments: Json, *names: str) -> str:
    return next(filter(None, (as_text(arguments.get(name)) for name in names)), "")


def unwrap(text: str) -> tuple[str, int | None]:
    """A result's own output, and its exit code if it gives one."""
    if text.startswith("Script ") and (script := _WRAPPED[0].match(text)):
        # A script prints what its tool returned, which has a wrapper of its own.
        printed = script[1].removeprefix("\n")
        text = as_text(jsonutil.parsed(printed)) if printed.startswith('"') else ""
        text = text or printed
    if text.startswith("{") and isinstance(
        (value := as_dict(jsonutil.parsed(text))).get("output"), str
    ):
        code = as_dict(value.get("metadata", value)).get("exit_code", value.get("returncode"))
        return value["output"], code if type(code) is int else None
    text = voices.without_reminders(text)[0]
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
