"""Codex's code mode: the tool calls inside a JavaScript program, read from its string literals."""

import re

from foldline._base.jsonutil import Json

_LITERAL = re.compile(
    r"""(?:\b(?P<name>\w++)["']?\s*(?P<sign>[:=(])\s*)?"""
    r"""(?P<text>"(?:[^"\\\n]|\\.)*+"(?!\s*:)|'(?:[^'\\\n]|\\.)*+'|`(?:[^`\\]|\\.)*+`)""",
    re.DOTALL,
)
_QUOTED_KEY = re.compile(r'([{,]\s*)"(\w+)"(?=\s*:)')
_ESCAPE = re.compile(r"\\(u[\da-fA-F]{4}|.)", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "\n": ""}
_TOOL = re.compile(r"\btools\.(\w+)\(")
_NUMBER = re.compile(r"\b(session_id|cell_id)\s*:\s*(\d+)")
_SHELLS = ("exec_command", "shell_command")


def read(source: str) -> tuple[str, Json, bool]:
    """The script as one call: its tool, its arguments, and whether it may do more than that."""
    source = _QUOTED_KEY.sub(r"\1\2", re.sub(r"\A//[^\n]*", "", source))
    tools = _TOOL.findall(source)
    literals = [(each["name"] or "", _text(each["text"])) for each in _LITERAL.finditer(source)]
    arguments: Json = dict(_NUMBER.findall(source))
    arguments |= {name: text for name, text in literals if name}
    commands = [text.strip() for name, text in literals if name in ("cmd", "command", "sh")]
    patches = [text.strip() for _, text in literals if text.lstrip().startswith("*** Begin Patch")]
    steps, states = ([text for name, text in literals if name == key] for key in ("step", "status"))

    shells = sum(tool in _SHELLS for tool in tools)
    computed = any("${" in command for command in commands)
    opaque = computed or len(commands) < shells or len(patches) < tools.count("apply_patch")
    if "update_plan" in tools and len(steps) == len(states):
        arguments["plan"] = [{"step": a, "status": b} for a, b in zip(steps, states, strict=True)]
    if patches and "apply_patch" in tools:
        patch = "\n".join(each.removesuffix("*** End Patch") for each in patches)
        return "apply_patch", {"input": patch}, opaque or shells > 0
    if shells and commands:
        workdir = arguments.get("workdir") or arguments.get("cwd")
        # Each command starts from the working folder, as in a subshell.
        command = "\n".join(f"({each})" for each in commands) if commands[1:] else commands[0]
        return (
            _SHELLS[0],
            {"cmd": command, "workdir": workdir, "plan": arguments.get("plan")},
            opaque,
        )
    return next(iter(tools), "exec"), arguments, opaque


def _text(literal: str) -> str:
    def unescaped(match: re.Match[str]) -> str:
        return chr(int(match[1][1:], 16)) if match[1][1:] else _ESCAPED.get(match[1], match[1])

    return _ESCAPE.sub(unescaped, literal[1:-1])
