"""A call and its result in one line, by the kind of tool. A new kind is one row of `KINDS`."""

import re
from collections.abc import Callable, Iterable, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from foldline._base import jsonutil
from foldline._base.jsonutil import Json, as_dicts
from foldline._base.markup import one_line
from foldline._base.settings import Digester
from foldline._fold.activity import effects, shell
from foldline._fold.activity.effects import Effect
from foldline._fold.activity.steps import Action, first_text
from foldline._fold.excerpt import ERROR_LINE

DECLINED = "declined by the user"
_ASKED, _OUTCOME = 200, 110
_TALLY = re.compile(r"\b\d+ (?:passed|failed|passing|failing|tests?|errors?|issues?)\b", re.I)
_SAID_WHAT_FAILED = re.compile(
    r"^\W{0,8}(?:FAIL|E {3})|\w(?:Error|Exception)\b|\berror\b|:\d+:\d+: "
)
# What agents put before every command.
_PREAMBLE = re.compile(r"\A(?:cd /\S+(?: && |\n)|set -[a-z]+(?: pipefail)?\n|#[^\n]*\n)+")
_TITLE = re.compile(r"<title[^>]{0,80}>([^<]{1,200})|^#+ (.+)", re.IGNORECASE | re.MULTILINE)
_DECLINED = re.compile(r"(?:<tool_use_error>)?The user (?:doesn't want|rejected|denied)")
_CHANGING = re.compile(
    r"write|edit|patch|move|rename|delete|remove|replace|insert|format|exec|run|apply"
)
# Words in the names of tools that leave files alone.
_HARMLESS = re.compile(
    r"^ls$|get|list|read|search|find|grep|glob|fetch|view|show|query|status|log|diff|look|recall|think"
    r"|todo|task|plan|skill|ask|question|input|wait|output|stdin|agent|message|web|browser|memory"
)
_SENTENCE = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n+")


class Digest(NamedTuple):
    kind: str
    asked: str
    outcome: str
    effects: tuple[Effect, ...]
    # The user's own function wrote the outcome.
    own: bool = False


class Kind(NamedTuple):
    # Such a tool's name holds one of these words, if any are given, and its call `fits`.
    words: str
    fits: Callable[[Action], object]
    asked: Callable[[Action], str]
    outcome: Callable[[Action], str]
    effects: Callable[[Action], Iterable[Effect]] = lambda action: ()


def digest(action: Action, own: Mapping[str, str | Digester]) -> Digest:
    """`own` gives the user's tools, by name or pattern, a kind or a function."""
    chosen = next((own[name] for name in own if fnmatchcase(action.tool, name)), None)
    name = chosen if isinstance(chosen, str) else _kind_of(action)
    kind = KINDS[name]
    if callable(chosen):
        outcome = one_line(_own_outcome(chosen, action), 4 * _OUTCOME)
    elif _DECLINED.match(action.output):
        outcome = DECLINED
    elif action.failed and name != "shell":
        outcome = one_line(f"failed: {(_shape if name == 'json' else _first)(action)}", _OUTCOME)
    else:
        outcome = one_line(kind.outcome(action), _OUTCOME)
    doubt = [Effect("doubt", "")] * action.opaque
    changes = tuple(dict.fromkeys([*kind.effects(action), *doubt]))
    return Digest(name, kind.asked(action), outcome, changes, callable(chosen))


def sentences(text: str) -> list[str]:
    return [each for each in map(str.strip, _SENTENCE.split(text)) if each]


def todo_items(arguments: Json) -> list[str]:
    items = as_dicts(arguments.get("todos") or arguments.get("plan"))
    texts = (first_text(item, "content", "step", "text", "title", "task") for item in items)
    return [
        f"[{one_line(first_text(item, 'status'), 20) or 'open'}] {one_line(text, _ASKED)}"
        for item, text in zip(items, texts, strict=True)
        if text
    ]


def failure_lines(output: str, most: int) -> list[str]:
    lines = output[-20_000:].split("\n")
    found = [line for line in lines if _SAID_WHAT_FAILED.search(line[:300])]
    found = found or [line for line in lines if ERROR_LINE.search(line[:300])]
    return list(dict.fromkeys(line.strip()[:240] for line in found))[:most]


def _own_outcome(digester: Digester, action: Action) -> str:
    try:
        return str(digester(action.arguments, action.output))
    except Exception as error:
        # The user's function fails on the same result at every fold, and must not block them all.
        return f"(its digest raised {type(error).__name__}) {_first(action)}"


def _kind_of(action: Action) -> str:
    words = set(re.findall("[a-z]+", re.sub("([a-z])([A-Z])", r"\1 \2", action.tool).lower()))
    return next(
        name
        for name, kind in KINDS.items()
        if (not kind.words or words & set(kind.words.split())) and kind.fits(action)
    )


def _lines(action: Action) -> list[str]:
    return [line for line in action.output.split("\n") if line.strip()]


def _first(action: Action) -> str:
    return action.output.strip()[:400].partition("\n")[0] or "no output"


def _start(action: Action) -> str:
    lines = _lines(action)
    if len(action.output) <= 60:
        return " ".join(lines) or "no output"
    return one_line(lines[0] if lines else "", 80) + " …" * (len(lines) > 1)


def _command(action: Action) -> str:
    command = _PREAMBLE.sub("", action.command.strip()) or _arguments(action)
    first, more, _ = command.partition("\n")
    return first[:_ASKED] + (" …" if more or len(first) > _ASKED else "")


def _ran(action: Action) -> str:
    if action.running:
        return "still running"
    tally = [line for line in _lines(action)[-6:] if _TALLY.search(line[:200])][-1:]
    tally = [line.strip("= ") for line in tally]
    if not action.failed:
        # A pipe hides the exit code, but not the test runner's own word.
        failing = re.search(r"^\W{0,8}FAIL(?:ED)?\b.*", action.output[-20_000:], re.MULTILINE)
        return "; ".join(tally + ([failing[0]] if failing else [])) or _start(action)
    code = f"exit {action.exit_code}" if action.exit_code else "failed"
    return "; ".join([code, *tally, *(failure_lines(action.output, 1) or _lines(action)[-1:])])


def _file(action: Action) -> str:
    paths = [action.path] if action.path else [each.path for each in effects.of_edit(action)]
    return one_line(
        ", ".join(dict.fromkeys(re.split(r"[/\\]", path)[-1] for path in paths)), _ASKED
    )


def _shown(action: Action) -> str:
    read = next(effects.of_read(action), None)
    if not read or not read.text:
        return _start(action)
    count = read.text.count("\n") + 1
    return f"lines {read.start}-{read.start + count - 1}" if read.start else f"{count} lines"


def _changed(action: Action) -> str:
    found = list(effects.of_edit(action))
    new = sum(len(each.text.splitlines()) for each in found)
    old = sum(len(each.old.splitlines()) for each in found)
    return f"+{new} -{old} lines" if old or new else "done"


def _query(action: Action) -> str:
    return one_line(action.argument("pattern", "query", "q", "regex", "glob") or action.path, 100)


def _found(action: Action) -> str:
    paths = re.findall(r"^([\w./~@+-]+\.\w+)(?::|$)", action.output[:20_000], re.MULTILINE)
    files = list(dict.fromkeys(path.rpartition("/")[2] for path in paths))
    where = f" in {', '.join(files[:3])}{' …' * (len(files) > 3)}" if files else ""
    return (
        f"{len(_lines(action))} hits{where}"
        if where and len(action.output) > 60
        else _start(action)
    )


def _page(action: Action) -> str:
    title = _TITLE.search(action.output[:5000])
    name = (title[1] or title[2]) if title else _first(action)
    return f"{one_line(name, 80)} ({len(action.output)} characters)"


def _is_json(action: Action) -> bool:
    return action.output.lstrip()[:1] in ("{", "[") and jsonutil.parsed(action.output) is not None


def _shape(action: Action) -> str:
    value = jsonutil.parsed(action.output)
    if isinstance(value, list):
        keys = list(value[0])[:8] if value and isinstance(value[0], dict) else []
        return f"{len(value)} items" + (f" with {', '.join(keys)}" if keys else "")
    if not isinstance(value, dict):
        return _first(action)
    return ", ".join(
        f"{key}: {len(item)} items" if isinstance(item, list | dict) else f"{key}: {str(item)[:40]}"
        for key, item in list(value.items())[:12]
    )


def _arguments(action: Action) -> str:
    if described := action.argument("description", "subject", "title"):
        return one_line(described, 120)
    values = (f"{key}={one_line(str(value), 60)}" for key, value in action.arguments.items())
    return one_line(" ".join(values), 120)


def _changes_a_file(action: Action) -> bool:
    if action.argument("command") == "view":
        return False
    return bool(action.path) or any(map(effects.is_patch, action.arguments.values()))


def _unknown(action: Action) -> list[Effect]:
    """A subagent, or a tool that is not known to be harmless, may change any file."""
    delegates = action.argument("prompt", "message", "chars") and not action.argument("url")
    name = re.sub("write_stdin|todo_?write", "todo", action.tool.lower())
    changes = _CHANGING.search(name) or not _HARMLESS.search(name)
    return [Effect("doubt", "")] if delegates or changes else []


def _url(action: Action) -> str:
    return one_line(action.argument("url", "uri"), _ASKED)


# The first row that matches wins.
KINDS: dict[str, Kind] = {
    "todo": Kind(
        "", lambda a: todo_items(a.arguments) and not a.command, lambda a: "", lambda a: "updated"
    ),
    "edit": Kind(
        "edit editor write create patch replace save delete",
        _changes_a_file,
        _file,
        _changed,
        effects.of_edit,
    ),
    "read": Kind(
        "read view open cat edit editor", lambda a: a.path, _file, _shown, effects.of_read
    ),
    "shell": Kind("", lambda a: a.command, _command, _ran, shell.of_shell),
    "json": Kind("", _is_json, _arguments, _shape, _unknown),
    "web": Kind("", _url, _url, _page, _unknown),
    "search": Kind("grep glob search find ls list", _query, _query, _found, _unknown),
    "text": Kind("", lambda a: True, _arguments, _first, _unknown),
}
