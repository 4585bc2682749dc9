"""The search tool. It runs as a subprocess, so that a runaway regex can be killed.

Usage, in the workspace: grep.py PATTERN PATH
"""

import logging
import os
import re
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from foldline._base.gitignore import Ignores

MAX_MATCHES = 100
MAX_FILE_BYTES = 8 * 2**20
_WIDTH = 200
_SNIFFED = 8192
# Models often give a shell glob, such as *.py, in place of a regex.
_GLOB = re.compile(r"(?:\*\*/)?\*(\.[\w.]+)")


def _files(start: Path) -> Iterator[Path]:
    """Skip what git ignores, and symlinks, which may lead out of the workspace."""
    if start.is_file():
        yield start
    ignores = Ignores(Path())
    for folder, folders, names in os.walk(start):
        folders[:] = sorted(
            name
            for name in folders
            if name != ".git" and not ignores.is_ignored(Path(folder, name).as_posix() + "/")
        )
        for path in (Path(folder, name) for name in sorted(names)):
            if os.path.isfile(path) and not path.is_symlink():
                yield from () if ignores.is_ignored(path.as_posix()) else (path,)


def _matches(text: str, start: Path, skipped: list[Path]) -> Iterator[str]:
    pattern, glob = _compiled(text), _GLOB.fullmatch(text)
    for path in _files(start):
        name = path.as_posix()
        if glob:
            yield from [name] if name.endswith(glob[1]) else []
            continue
        # Match the whole path only if the pattern has a slash, or a folder's name would match
        # every file in it.
        if pattern.search(name if "/" in text else path.name):
            yield name
        try:
            # A large file is searched only when it is asked for by name.
            if path != start and path.stat().st_size > MAX_FILE_BYTES:
                skipped.append(path)
                continue
            yield from (f"{name}:{found}" for found in _lines(pattern, path))
        except OSError:
            skipped.append(path)


def _lines(pattern: re.Pattern[str], path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        if "\0" in file.read(_SNIFFED):
            return
        file.seek(0)
        number = 1
        # A very long line is read in pieces, so memory stays bounded.
        while piece := file.readline(MAX_FILE_BYTES):
            if match := pattern.search(line := piece.removesuffix("\n")):
                first = max(min(match.start() - _WIDTH // 2, len(line) - _WIDTH), 0)
                yield f"{number}:{line[first : first + _WIDTH]}"
            number += piece.endswith("\n")


def _compiled(text: str) -> re.Pattern[str]:
    flags = re.NOFLAG if any(map(str.isupper, re.sub(r"\\.", "", text))) else re.IGNORECASE
    try:
        return re.compile(text, flags)
    except (re.error, OverflowError):
        return re.compile(re.escape(text), flags)  # An invalid regex, such as "main(", is literal.


def main(text: str, start: str) -> None:
    skipped: list[Path] = []
    found = list(islice(_matches(text, Path(start), skipped), MAX_MATCHES + 1))
    lines = found[:MAX_MATCHES] or ["No matches."]
    if len(found) > MAX_MATCHES:
        lines.append(f"[Only the first {MAX_MATCHES} matches. Narrow the pattern or the path.]")
    if skipped:
        which = f"{len(skipped)}, such as {skipped[0].as_posix()}"
        lines.append(f"[Too large or unreadable: {which}. Give a large file as the path.]")
    sys.stdout.buffer.write("\n".join(lines).encode(errors="replace"))


if __name__ == "__main__":
    logging.disable()  # dulwich warns of each odd line in a .gitignore.
    main(*sys.argv[1:])
