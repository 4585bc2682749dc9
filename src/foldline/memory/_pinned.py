"""What the prompt holds of a memory: the files under `system/`, and a list of the others."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from foldline._base import tokenizer
from foldline._base.markup import fence
from foldline.memory._folder import BY_PROJECT
from foldline.memory._records import File, Pinned

NOTES = "notes/"
_NOTE = re.compile(f"(?:{BY_PROJECT}[^/]+/)?{NOTES}")
_OPENING = "# Memory\nThis is kept from one conversation to the next."
_HOW = " Read a file with memory_read, and search them all with memory_search."
_LIST = "## Other files"
# The list keeps this share of the total, however long the pinned files are.
_LIST_SHARE = 5
_LEAST = 12


class Limit(NamedTuple):
    tokens: int
    # The setting or reason that a report of a cut names.
    cause: str


def pinned(
    files: Sequence[File], bodies: Mapping[str, str], each: int, limit: Limit, tools: bool
) -> Pinned:
    cuts = [f"{file.problem} It is left out." for file in files if file.problem]
    own = [file.name for file in files if file.pinned and bodies.get(file.name)]
    others = listed(files)
    if not own and not others:
        return Pinned("", tuple(cuts))
    total = limit.tokens
    lines = [f"{file.name}: {file.description}" for file in others]
    opening = _OPENING + (_HOW if tools else "")
    room = total - tokenizer.count(opening)
    kept = min(tokenizer.count(_list(lines, len(lines))), max(total // _LIST_SHARE, 3 * _LEAST))
    sections = _sections(own, bodies, each, limit._replace(tokens=room - kept), cuts)

    def whole(shown: int) -> str:
        return "\n\n".join(filter(None, [opening, *sections, _list(lines, shown)]))

    shown, spare = 0, total - tokenizer.count(whole(0))
    for size in tokenizer.count_each(lines[:total]):
        if (spare := spare - size - 1) < -_LEAST:
            break
        shown += 1
    while shown and not tokenizer.fits(whole(shown), total):
        shown -= 1
    if shown < len(lines):
        cuts.append(f"Only {shown} of the {len(lines)} other files are listed ({limit.cause}).")
    return Pinned(tokenizer.head(whole(shown), total), tuple(cuts))


def listed(files: Sequence[File]) -> list[File]:
    """Dated notes go last and newest first, so that the oldest are the first to be left out."""
    others = [file for file in files if not file.pinned and not file.problem]
    notes = [file for file in others if _NOTE.match(file.name)]
    notes.sort(key=lambda file: file.name.partition(NOTES)[2], reverse=True)
    return [file for file in others if not _NOTE.match(file.name)] + notes


def _sections(
    names: list[str], bodies: Mapping[str, str], each: int, limit: Limit, cuts: list[str]
) -> list[str]:
    """The short files go whole, and the long ones share what is left."""
    sizes = {name: tokenizer.count(bodies[name]) for name in names}
    room = limit.tokens
    sections, order = {}, sorted(names, key=sizes.__getitem__)
    for position, name in enumerate(order):
        heading, text, size = f"## {name}\n", bodies[name], sizes[name]
        frame = tokenizer.count(heading) + 2
        marker = f"\n[cut: the whole file has {size} tokens]"
        least = tokenizer.count(marker) + _LEAST
        share = min(max(room // (len(order) - position) - frame, least), room - frame)
        allowed = min(each, share)
        if size > allowed:
            setting = "memory_file_tokens" if allowed == each else limit.cause
            if allowed < least:
                cuts.append(f"{name} is left out ({setting}).")
                continue
            text = tokenizer.head(text, allowed - tokenizer.count(marker))
            # Cut at a line end, since half a rule may say the opposite of the whole.
            if (end := text.rfind("\n")) > len(text) // 2:
                text = text[:end]
            cuts.append(f"{name} is cut to {tokenizer.count(text)} of {size} tokens ({setting}).")
            text += marker
        sections[name] = heading + text
        room -= frame + tokenizer.count(text)
    return [sections[name] for name in names if name in sections]


def _list(lines: list[str], shown: int) -> str:
    """Fence the list as data, since a model wrote the descriptions without the user's consent."""
    more = [f"[{len(lines) - shown} more files]"] if shown < len(lines) else []
    return f"{_LIST}\n" + fence("\n".join(lines[:shown] + more), "data") if lines else ""
