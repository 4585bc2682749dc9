"""What a call showed of a file, or did to it."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from foldline._base.jsonutil import Json, as_count, as_dicts
from foldline._fold.brief.steps import Action, first_text


class Effect(NamedTuple):
    # "touch" is a change whose text is not known. "doubt" may have been none at all, and with
    # no path it is about every file.
    kind: Literal["read", "write", "replace", "touch", "doubt", "delete"]
    path: str
    # What was read, or what the file holds now.
    text: str = ""
    # What `text` replaced.
    old: str = ""
    # The number of the first line read, or 0 if that is not known.
    start: int = 0
    everywhere: bool = False


_UNCHANGED = re.compile(
    r"\W*(?:<system-reminder>\W*)?(?:wasted call\W+)?(?:the )?file\b[^\n]{0,200}?"
    r"\b(?:unchanged|(?:has )?not (?:been )?(?:changed|modified)) since",
    re.IGNORECASE,
)
_NUMBERED = re.compile(r" *(\d{1,9})(?:→|\t|[:|] ?|$)")
_PAGING_NOTE = re.compile(r"\n+\[[^\n]*(?:offset|[Ll]ines)[^\n]*\]\s*$")
_TRUNCATED = re.compile(
    r"(?:…|\[)\d+ (?:tokens|chars|characters|lines) truncated(?:…|\])"
    r"|<elided_chars>|<response clipped>"
)
_LISTING_HEADER = re.compile(r"\AHere's the result of running `cat -n` on .*\n")

_FILE = r"""['"]?(?P<path>[\w./~@+-]*[\w](?<!/dev/null))['"]?"""
_RANGE = r"""sed -n ['"]?(?P<start>\d{1,9}),\d+p['"]?"""
_SHELL_READS = [
    re.compile(rf"(?:cd \S+ && )?{pattern}\s*")
    for pattern in (
        rf"{_RANGE} {_FILE}",
        rf"(?:nl -ba|cat -n|cat) {_FILE} ?\| ?{_RANGE}",
        rf"(?:nl -ba|cat -n|cat|head(?: -n)?(?: -?\d+)?) {_FILE}(?: ?\| ?head[ \w-]*)?",
    )
]
_HEREDOC = re.compile(
    r"""^[^\n]{0,200}?\bcat\b[^\n]{0,200}?<<-? ?['"]?(\w+)['"]?[^\n]*\n""", re.MULTILINE
)
_HEREDOC_BODY = re.compile(r"""(<<-? ?['"]?(\w+)[^\n]*).*?(?:^\2$|\Z)""", re.DOTALL | re.MULTILINE)
_REDIRECT = re.compile(rf"(?<![\d&>-])(?P<arrow>>>?) ?{_FILE}")
_PATH = re.compile(r"""(?<![^\s'"(=])[\w./~@+-]{1,300}\.[A-Za-z]\w*(?![^\s'"])""")
# One command of a list or a pipe. What is quoted does not end it.
_SIMPLE_COMMAND = re.compile(r"""(?:'[^']*'|"[^"]*"|[^;&|\n])+""")
_CHANGES = re.compile(
    r"(?:sed(?: -\w+)* -i|perl -\w*i|\w*fmt -w|git (?:checkout|restore)|(?:git )?(?:mv|rm))\b"
)
_MAY_CHANGE = re.compile(r"^(?:cp|tee|patch|black|isort)\b|\s(?:format|--write|--fix)\b")
_SCRIPT_WRITES = re.compile(r"\.write(?:_text|lines|FileSync)?\(")
_CHANGES_THE_TREE = re.compile(
    r"git (?:pull|rebase|merge|cherry-pick|revert|apply|reset --hard|stash(?! list| show)"
    r"|(?:checkout|switch|restore)(?! -[bc]\b))(?!\S)"
)
_LONGEST_COMMAND = 10_000
_PATCH_FILE = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.+)$", re.MULTILINE)
_OLD_KEYS = ("old_string", "oldText", "old_str", "oldString", "old_text", "old")
_NEW_KEYS = ("new_string", "newText", "new_str", "newString", "new_text", "new")
_CONTENT_KEYS = ("content", "file_text", "contents", "text")
_START_KEYS = ("offset", "start_line", "startLine", "line_start")
# In the name of an argument, or as its `mode` or `command`: the content is not the whole file.
_PARTIAL = re.compile(r"append|prepend|insert|^line|[a-z_]Line$|_line$|cell|section|position")


def of_read(action: Action) -> Iterator[Effect]:
    if action.path and not action.failed:
        start = next(filter(None, (as_count(action.arguments.get(k)) for k in _START_KEYS)), 1)
        from_the_end = action.arguments.get("tail")
        yield _read(action.path, action.output, 0 if from_the_end else start, numbered=True)


def of_edit(action: Action) -> Iterator[Effect]:
    if action.failed:
        return
    if patch := next((text for text in action.arguments.values() if is_patch(text)), ""):
        yield from _of_patch(patch)
    elif not action.path:
        return
    elif edits := _replacements(action.arguments):
        for edit in edits:
            old, new = first_text(edit, *_OLD_KEYS), first_text(edit, *_NEW_KEYS)
            everywhere = bool(edit.get("replace_all") or edit.get("replaceAll"))
            yield Effect("replace", action.path, new, old, everywhere=everywhere)
    elif (content := action.argument(*_CONTENT_KEYS)) and not _is_partial(action):
        yield Effect("write", action.path, content.removesuffix("\n"))
    else:
        yield Effect("touch", action.path)


def of_shell(action: Action) -> Iterator[Effect]:
    command = action.command.strip()
    if is_patch(command):
        yield from of_edit(action)
    elif match := next(filter(None, (p.fullmatch(command[:500]) for p in _SHELL_READS)), None):
        if not action.failed:
            start = int(match.groupdict().get("start") or 1)
            numbered = "nl -ba " in command or "cat -n " in command
            yield _read(match["path"], action.output, start, numbered=numbered)
    else:
        written = list(_of_heredocs(command)) if "<<" in command else []
        paths = {each.path for each in written}
        changes = [each for each in _of_commands(command) if each.path not in paths]
        # With no exit code, a command that failed may have been refused before it ran.
        ran = not action.failed or action.exit_code is not None
        for effect in dict.fromkeys([*changes, *written]):
            yield effect if ran else Effect("doubt", effect.path)


def _of_commands(command: str) -> Iterator[Effect]:
    """The changes that leave no text to go by."""
    command = command[:_LONGEST_COMMAND]
    if _SCRIPT_WRITES.search(command):
        yield from (Effect("doubt", path) for path in _PATH.findall(command))
    for simple in map(str.strip, _SIMPLE_COMMAND.findall(_HEREDOC_BODY.sub(r"\1", command))):
        words = re.sub(r"""'[^']*'|"[^"]*\"""", _path_or_nothing, simple)
        paths = _PATH.findall(words.partition(">")[0])
        yield from (Effect("doubt", target["path"]) for target in _REDIRECT.finditer(words))
        if paths and _CHANGES.match(words):
            yield from (Effect("touch", path) for path in paths)
        elif _CHANGES_THE_TREE.match(words):
            yield Effect("doubt", "")
        elif _MAY_CHANGE.search(words):
            yield from (Effect("doubt", path) for path in paths)


def _path_or_nothing(quoted: re.Match[str]) -> str:
    return quoted[0][1:-1] if _PATH.fullmatch(quoted[0][1:-1]) else ""


def _is_partial(action: Action) -> bool:
    given = [key for key, value in action.arguments.items() if value not in (None, False)]
    return any(map(_PARTIAL.search, [*given, action.argument("mode", "command")]))


def _replacements(arguments: Json) -> list[Json]:
    edits = (arguments, *as_dicts(arguments.get("edits")))
    return [edit for edit in edits if first_text(edit, *_OLD_KEYS)]


def is_unchanged_notice(text: str) -> bool:
    return len(text) < 600 and _UNCHANGED.match(text) is not None


def is_patch(text: object) -> bool:
    return isinstance(text, str) and "*** Begin Patch" in text[:200]


def _read(path: str, output: str, start: int, *, numbered: bool) -> Effect:
    """Unless the output may be `numbered`, a column of numbers is the file's own."""
    if is_unchanged_notice(output):
        return Effect("read", path)  # The notice is no newer copy of the file.
    text = _LISTING_HEADER.sub("", output[:-400] + _PAGING_NOTE.sub("", output[-400:]))
    lines = text.rstrip("\n").split("\n")
    numbers = [_NUMBERED.match(line) for line in lines]
    first = next(filter(None, numbers), None)
    if numbered and first and _counts_up(numbers):
        kept = [(n, line) for n, line in zip(numbers, lines, strict=True) if n]
        start, lines = int(first[1]), [line[n.end() :] for n, line in kept]
    # Past the agent's own cut, the lines are no longer the ones that the numbers say.
    return Effect("read", path, "\n".join(lines), start=0 if _TRUNCATED.search(text) else start)


def _counts_up(numbers: list[re.Match[str] | None]) -> bool:
    found = [int(match[1]) for match in numbers if match]
    return len(found) >= 0.8 * len(numbers) and found[-1] - found[0] == len(found) - 1


def _of_heredocs(command: str) -> Iterator[Effect]:
    position, command = 0, command + "\n"
    while match := _HEREDOC.search(command, position):
        end = command.find(f"\n{match[1]}\n", match.end() - 1)
        if end < 0:
            return
        if target := _REDIRECT.search(match[0][:500]):
            # Appending is replacing nothing.
            kind: Literal["write", "replace"] = "write" if target["arrow"] == ">" else "replace"
            yield Effect(kind, target["path"], command[match.end() : end])
        position = end + 1


def _of_patch(patch: str) -> Iterator[Effect]:
    pieces = _PATCH_FILE.split(patch.partition("*** End Patch")[0])
    for verb, path, body in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
        path = path.strip()
        if verb == "Delete":
            yield Effect("delete", path)
            continue
        for hunk in re.split(r"^@@.*\n", body.strip("\n"), flags=re.MULTILINE):
            lines = [line for line in hunk.rstrip("\n").split("\n") if not line.startswith("***")]
            old = "\n".join(line[1:] for line in lines if not line.startswith("+"))
            new = "\n".join(line[1:] for line in lines if not line.startswith("-"))
            if old != new:
                yield (
                    Effect("write", path, new)
                    if verb == "Add"
                    else Effect("replace", path, new, old)
                )
