"""The files that an agent is given before it starts, each and all within a budget."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from foldline._base import tokenizer
from foldline._base.errors import FoldlineError, NotFound
from foldline._base.markup import fence, one_line
from foldline._fold.excerpt import fair_shares
from foldline.toolkit._caller import Caller
from foldline.toolkit._reading import read_text

_LARGEST_BYTES = 4 * 2**20
# Below this many tokens, the heading and the cut marker leave no room for text.
_LEAST_TEXT = 16


@dataclass(frozen=True, slots=True)
class Startup:
    text: str
    """For the system prompt: each file under its name. Empty if there is none."""
    cuts: tuple[str, ...]
    """One line for the user about each file that was cut or left out."""


def load(caller: Caller, paths: Iterable[str | os.PathLike[str]], each: int, total: int) -> Startup:
    files: dict[str, str] = {}
    cuts = []
    for path in paths:
        name = one_line(os.fspath(path), 200)
        try:
            text = read_text(locate(caller, path), name, _LARGEST_BYTES).rstrip()
        except NotFound:
            continue
        except FoldlineError as error:
            cuts.append(f"Left out: {error}")
            continue
        # CLAUDE.md is often a link to AGENTS.md, or a copy of it.
        if text and text not in files.values():
            files[name] = text

    sizes = [tokenizer.count(_section(name, text)) for name, text in files.items()]
    shares = fair_shares([min(size, each) for size in sizes], total)
    sections = []
    for (name, text), size, share in zip(files.items(), sizes, shares, strict=True):
        if size <= share:
            sections.append(_section(name, text))
        elif cut := _cut(name, text, share):
            sections.append(cut[0])
            cuts.append(f"Cut: {name} has {size:,} tokens and room for {share:,}; {cut[1]}.")
        else:
            cuts.append(f"Left out: {name} has {size:,} tokens and room for only {share:,}.")
    return Startup("".join(sections).rstrip(), tuple(cuts))


def locate(caller: Caller, path: str | os.PathLike[str]) -> Path:
    """Trust an absolute path outside the root. Inside it, a symlink may not lead out."""
    full = Path(os.path.expanduser(path))
    return full if full.is_absolute() and caller.root not in full.parents else caller.resolve(path)


def _section(name: str, text: str) -> str:
    return f"## {name}\n{fence(text)}\n\n"


def _cut(name: str, text: str, tokens: int) -> tuple[str, str] | None:
    """The section without its middle, and which lines those are."""
    room = tokens
    while room >= _LEAST_TEXT:
        head = tokenizer.head(text, room * 2 // 3)
        tail = tokenizer.tail(text[len(head) :], room // 3)
        # Half a rule may say the opposite of the whole, so lines are kept whole if they can be.
        head, tail = head[: head.rfind("\n") + 1] or head, tail[tail.find("\n") + 1 :]
        first, last = head.count("\n") + 1, text.count("\n", 0, len(text) - len(tail) - 1) + 1
        lines = f"lines {first}-{last} of {text.count(chr(10)) + 1}"
        marker = f"[cut: {lines}; read {name} from offset={first} for them]"
        section = _section(name, "\n".join([head.removesuffix("\n"), marker, tail]))
        if (over := tokenizer.count(section) - tokens) <= 0:
            return section, f"{lines} are left out"
        room -= over
    return None
