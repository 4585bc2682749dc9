"""The latest known text of a file, from its reads and the edits made since."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from foldline._fold.activity.effects import Effect
from foldline._fold.activity.steps import Place

# A shorter line, such as a closing brace, says nothing about where it stands.
_DISTINCT = 12
_MOST_REGIONS, _DEEPEST = 40, 32
ABSOLUTE = re.compile(r"[/~]|[A-Za-z]:/")


@dataclass(frozen=True, slots=True)
class Region:
    text: str
    # The number of its first line, or 0 if that is not known.
    start: int
    # Where its text came from, and the last edit applied to it.
    place: Place
    edited: Place | None = None
    # The first later call whose effect on it is not known.
    stale: Place | None = None
    # That change certainly took place, where otherwise it only may have.
    changed: bool = False

    @property
    def label(self) -> str:
        """Its handle, and how far it can be trusted."""
        edited = f", edited up to {self.edited.handle}" if self.edited else ""
        stale = f", may be stale since {self.stale.handle}" if self.stale else ""
        return f"{self.place.handle}{edited}{stale}"


def regions(effects: Iterable[tuple[Place, Effect]]) -> list[Region]:
    """What is known of one file after its effects. Oldest first."""
    known: list[Region] = []
    for place, effect in effects:
        if effect.kind == "delete" or (effect.kind == "touch" and effect.everywhere):
            known = []
        elif effect.kind == "write":
            known = [Region(effect.text, 1, place)]
        elif effect.kind in ("touch", "doubt"):
            changed = effect.kind == "touch"
            known = [
                replace(region, stale=region.stale or place, changed=region.changed or changed)
                for region in known
            ]
        elif effect.kind == "replace":
            known = _edited(known, effect, place)
        elif effect.text:
            new = Region(effect.text, effect.start, place)
            placed = all(old.start and new.start for old in known)
            lines = set() if placed else _distinct(new.text)
            known = [*(rest for old in known for rest in _outside(old, new, lines)), new]
        del known[:-_MOST_REGIONS]
    return known


def spellings(paths: Sequence[str]) -> dict[str, str]:
    """One spelling for each file. A relative path means the only absolute one that it ends.

    Two relative paths stay apart: "README.md" is not "docs/README.md".
    """
    plain = {path: plain_path(path) for path in dict.fromkeys(paths)}
    spelt = {each: path for path, each in reversed(plain.items())}
    ended: dict[str, list[str]] = {}
    for each in filter(ABSOLUTE.match, spelt):
        parts = each.split("/")[-_DEEPEST:]
        for i in range(1, len(parts)):
            ended.setdefault("/".join(parts[i:]), []).append(each)
    meant = {each: whole[0] for each, whole in ended.items() if len(whole) == 1}
    # Of several relative paths that end the same one, only the longest can be it.
    longest = {meant[each]: each for each in sorted(spelt.keys() & meant.keys(), key=len)}
    same = {each: whole for whole, each in longest.items()}
    return {path: spelt[same.get(each, each)] for path, each in plain.items()}


def name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]


def plain_path(path: str) -> str:
    """Windows takes either slash, and either case for a drive."""
    path = posixpath.normpath(path.replace("\\", "/"))
    return path[0].upper() + path[1:] if path[1:3] == ":/" else path


def _outside(old: Region, new: Region, new_lines: set[str]) -> list[Region]:
    """What a newer read leaves of an older one."""
    if not old.start or not new.start:
        lines = _distinct(old.text)
        return [] if 2 * len(lines & new_lines) >= len(lines) or old.changed else [old]
    lines_before = max(new.start - old.start, 0)
    after = new.start + new.text.count("\n") + 1
    if after <= old.start or old.text.count("\n") < lines_before:
        return [old]
    old_lines = old.text.split("\n")
    # If the lines that both hold differ, the file has changed in some way that no call showed.
    both = zip(
        old_lines[lines_before:],
        new.text.split("\n")[max(old.start - new.start, 0) :],
        strict=False,
    )
    if any(was.rstrip() != now.rstrip() for was, now in both):
        old = replace(old, stale=old.stale or new.place, changed=True)
    parts = (
        (old.start, old_lines[:lines_before]),
        (max(after, old.start), old_lines[max(after - old.start, 0) :]),
    )
    return [replace(old, text="\n".join(part), start=start) for start, part in parts if part]


def _edited(known: list[Region], edit: Effect, place: Place) -> list[Region]:
    if "\r" not in edit.old + edit.text and any("\r\n" in region.text for region in known):
        # Edit tools match either line ending, and write the file's own.
        edit = edit._replace(
            old=edit.old.replace("\n", "\r\n"), text=edit.text.replace("\n", "\r\n")
        )
    holder = next((r for r in reversed(known) if edit.old and edit.old in r.text), None)
    shift = edit.text.count("\n") - edit.old.count("\n")
    # Lines below the edit move. If its place is unknown, so is every number.
    line = 0
    if holder and holder.start:
        line = holder.start + holder.text.count("\n", 0, holder.text.find(edit.old))
    lost = bool(shift and edit.old and (edit.everywhere or not line))
    # Tools also match loosely, so a region may hold what was replaced with other spacing.
    removed = _distinct(edit.old) - _distinct(edit.text)
    loose = "".join(edit.old.split())
    after = []
    for region in known:
        if region is holder or (edit.everywhere and edit.old in region.text):
            text = region.text.replace(edit.old, edit.text, -1 if edit.everywhere else 1)
            region = replace(region, text=text, edited=place)
        elif (edit.old and not holder) and (
            any(gone in region.text for gone in removed) or loose in "".join(region.text.split())
        ):
            region = replace(region, stale=region.stale or place, changed=True)
        if lost and region.start > 1:
            region = replace(region, start=0)
        elif line and region.start > line:
            region = replace(region, start=region.start + shift)
        after.append(region)
    return after if holder or not edit.text else [*after, Region(edit.text, 0, place)]


def _distinct(text: str) -> set[str]:
    return {line for line in map(str.strip, text.split("\n")) if len(line) >= _DISTINCT}
