"""A memory file's text: its description, an edit to it, and two edits merged."""

import json
import re
from difflib import SequenceMatcher

from foldline._base.errors import FoldlineError
from foldline._base.markup import one_line
from foldline.memory._records import Change

DESCRIPTION_WIDTH = 160
# Only lines of the form `key:` make front matter. Any other text between two rules is content.
_FRONT = re.compile(r"\s*---[ \t]*\n([\w-]+:.*?\n)---[ \t]*(?:\n|\Z)", re.DOTALL)
_DESCRIPTION = re.compile(r"^description:(.*\n(?:[ \t]+.*\n)*)", re.MULTILINE | re.IGNORECASE)


class Refused(FoldlineError):
    """A change conflicts with one file. The commit's other changes may still apply."""

    status = 409
    code = "conflict"

    def __init__(self, name: str, why: str) -> None:
        super().__init__(f"{name} {why}, so nothing was written.")
        self.name, self.why = name, why


def body(text: str) -> str:
    front = _FRONT.match(text)
    return text[front.end() if front else 0 :].strip()


def description(text: str) -> str:
    """That of the front matter, or else the first line."""
    front = _FRONT.match(text)
    found = _DESCRIPTION.search(front[1]) if front else None
    value = re.sub(r"^[|>][+-]?\s", "", found[1].strip()).strip() if found else ""
    if len(value) > 1 and value[0] == value[-1] and value[0] in "\"'":
        value = value[1:-1].replace('\\"', '"') if value[0] == '"' else value[1:-1]
    return one_line(value or body(text).partition("\n")[0].lstrip("#-* "), DESCRIPTION_WIDTH)


def described(text: str, new: str) -> str:
    """The text with another description. The rest of its front matter stays."""
    # A JSON string is a YAML string.
    line = f"description: {json.dumps(one_line(new, DESCRIPTION_WIDTH), ensure_ascii=False)}\n"
    if not (front := _FRONT.match(text)):
        return f"---\n{line}---\n{text}"
    fields, replaced = _DESCRIPTION.subn(lambda _: line, front[1], count=1)
    return text[: front.start(1)] + fields + ("" if replaced else line) + text[front.end(1) :]


def edited(name: str, before: str | None, text: str, old: str, about: str) -> str | None:
    """`text` in place of `old`, or else at the end. The edit is idempotent."""
    now, text, old = before or "", text.replace("\r\n", "\n"), old.replace("\r\n", "\n")
    if not (old or text.strip() or about):
        raise FoldlineError("Give the text to write.")
    if not old:
        if text.strip() and not holds(now, text):
            now = _ended(now) + _ended(text.strip("\n"))
    elif now.count(old) == 1:
        whole_lines = not text and holds(now, old) and f"{old}\n" in now
        now = now.replace(f"{old}\n" if whole_lines else old, text)
    elif old in now:
        raise FoldlineError(f"{name} holds the old text more than once. Give more of it.")
    elif not (text.strip() and holds(now, text)):
        raise FoldlineError(f"{name} does not hold the old text. Read it, and copy the passage.")
    if not body(now):
        if old:
            return None
        if before is None:
            raise FoldlineError("Give the text to write.")
    return described(now, about) if about.strip() and about != description(now) else now


def holds(text: str, lines: str) -> bool:
    return f"\n{lines.strip()}\n" in f"\n{text}\n"


def applied(change: Change, now: str | None) -> str | None:
    """A change, made to a file that may have changed since its writer read it."""
    name, before, after = change
    if now in (before, after):
        return after
    if now is not None:
        # Two writers may each make a file, or describe it anew. That is no conflict.
        (base, base_front), (ours, our_front), (theirs, front) = map(
            split_front, (before, after, now)
        )
        if (text := merged(base, ours, theirs)) is not None:
            front = _merged_front(base_front, our_front, front)
            return front + text if text.strip() or after is not None else None
    raise Refused(name, "has since changed in the same lines")


def _merged_front(base: str, ours: str, theirs: str) -> str:
    """Merge front matter. A reverted topic must leave the description, which is in the prompt."""
    if theirs == base:
        return ours or theirs
    before, after, now = (description(each).split("; ") for each in (base, ours, theirs))
    kept = [topic for topic in now if topic in after or topic not in before]
    return described(theirs, "; ".join(kept)) if kept and kept != now else theirs


def split_front(text: str | None) -> tuple[str, str]:
    """The content, and the front matter."""
    end = front.end() if (front := _FRONT.match(text or "")) else 0
    return (text or "")[end:], _ended((text or "")[:end])


def merged(base: str, ours: str, theirs: str) -> str | None:
    """Both edits of `base`, or None if they touch one line. Additions at one place both stay."""
    lines = _ended(base).splitlines(keepends=True)
    hunks = sorted(dict.fromkeys(_hunks(lines, theirs) + _hunks(lines, ours)), key=lambda h: h[:2])
    result, position = list[str](), 0
    for start, stop, new in hunks:
        if start < position:
            return None
        result += [*lines[position:start], *new]
        position = stop
    return "".join(result + lines[position:])


def _hunks(lines: list[str], text: str) -> list[tuple[int, int, tuple[str, ...]]]:
    other = _ended(text).splitlines(keepends=True)
    hunks: list[tuple[int, int, tuple[str, ...]]] = []
    for kind, start, stop, first, last in SequenceMatcher(None, lines, other).get_opcodes():
        if kind == "replace" and stop - start == last - first:
            # Line by line, so that one of two neighbouring corrections can be made by both sides.
            hunks += [(i, i + 1, (other[first + i - start],)) for i in range(start, stop)]
        elif kind != "equal":
            hunks.append((start, stop, tuple(other[first:last])))
    return hunks


def _ended(text: str) -> str:
    return text if not text or text.endswith("\n") else f"{text}\n"
