"""What a reading or editing tool showed of a file, or did to it."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from foldline._base.jsonutil import Json, as_count, as_dicts
from foldline._fold.activity.steps import Action, first_text


class Effect(NamedTuple):
    # "touch" is a change whose text is not known. "doubt" may have been none at all, and with
    # no path it is about every file. "delete" also takes all under a folder.
    kind: Literal["read", "write", "replace", "touch", "doubt", "delete"]
    path: str
    # What was read, or what the file holds now.
    text: str = ""
    # What `text` replaced.
    old: str = ""
    # The number of the first line read, or 0 if that is not known.
    start: int = 0
    # Every match was replaced, or for a "touch", all that the file held.
    everywhere: bool = False


_UNCHANGED = re.compile(
    r"\W*(?:<system-reminder>\W*)?(?:wasted call\W+)?(?:the )?file\b[^\n]{0,200}?"
    r"\b(?:unchanged|(?:has )?not (?:been )?(?:changed|modified)) since",
    re.IGNORECASE,
)
_NUMBERED = re.compile(r" *(\d{1,9})(?:→|\t|[:|] ?|$)")
_PAGING_NOTE = re.compile(
    r"\n+(?:\[[^\n]*(?:offset|[Ll]ines)[^\n]*\]|\((?:End of file|Showing).*\))\s*$"
)
_TRUNCATED = re.compile(
    r"(?:…|\[)\d+ (?:tokens|chars|characters|lines) truncated(?:…|\])"
    r"|<elided_chars>|<response clipped>"
)
_LISTING_HEADER = re.compile(r"\AHere's the result of running `cat -n` on .*\n")

_PATCH_FILE = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.+)$", re.MULTILINE)
_PATCH_MOVE = re.compile(r"^\*\*\* Move to: (.+)$", re.MULTILINE)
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
        yield shown(action.path, action.output, 0 if from_the_end else start, numbered=True)


def of_edit(action: Action) -> Iterator[Effect]:
    if action.failed:
        return
    if action.argument("command") == "delete" or "delete" in action.tool.lower():
        yield Effect("delete", action.path)
    elif patch := next((text for text in action.arguments.values() if is_patch(text)), ""):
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


def shown(path: str, output: str, start: int, *, numbered: bool) -> Effect:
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


def _of_patch(patch: str) -> Iterator[Effect]:
    pieces = _PATCH_FILE.split(patch.partition("*** End Patch")[0])
    for verb, path, body in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
        path = path.strip()
        if verb == "Delete":
            yield Effect("delete", path)
            continue
        if moved := _PATCH_MOVE.search(body):
            yield Effect("delete", path)
            path = moved[1].strip()
            yield Effect("touch", path)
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
