"""Read text files: whole, or for `read_file` as a page of numbered lines in constant memory."""

import codecs
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import TextIOWrapper
from itertools import accumulate, takewhile
from pathlib import Path

from foldline._base import tokenizer
from foldline._base.checks import NonNegativeInt, PositiveInt, check
from foldline._base.errors import FoldlineError, NotFound, TooLarge
from foldline.toolkit._caller import Caller
from foldline.toolkit._limits import Limits

# The description names no limit: limits change at run time, which would break the prompt cache.
DESCRIPTION = (
    "Read a text file as numbered lines. A long one comes in pages, each ending with the next "
    "offset. For a large file or one part of it, give offset (the first line, from 1) and limit "
    "(how many lines)."
)
# The engine matches this prefix, and restores the text if a fold hides the first read.
UNCHANGED = "File unchanged since you last read these lines; that result is above."
NOT_UTF8 = "[Lines with \ufffd may hold bytes that are not UTF-8.]"

_SNIFFED = 8192
_CHUNK = 2**18
_NOTE_TOKENS = 64
_CUT_TOKENS = 16


@dataclass(frozen=True, slots=True)
class FilePage:
    first: int
    total: int
    # The start of each line, and the length of all of it.
    lines: list[tuple[str, int]]

    def within(self, tokens: int) -> str:
        if not self.lines:
            return "[The file is empty.]"
        shown = [_numbered(n, *line) for n, line in enumerate(self.lines, self.first)]
        if tokenizer.fits(text := self._noted(shown), tokens):
            return text
        room = tokens - _NOTE_TOKENS
        sums = accumulate(size + 1 for size in tokenizer.count_each(shown))
        count = sum(1 for _ in takewhile(lambda size: size <= room, sums))
        while count and not tokenizer.fits(self._noted(shown[:count]), tokens):
            count -= 1
        start, length = self.lines[0]
        cut = _numbered(self.first, tokenizer.head(start, room - _CUT_TOKENS), length)
        return self._noted(shown[:count] or [cut])

    def _noted(self, shown: list[str]) -> str:
        last = self.first + len(shown) - 1
        notes = [NOT_UTF8] if any("\ufffd" in line for line in shown) else []
        if len(shown) < self.total:
            then = f"Go on with offset={last + 1}." if last < self.total else "That is the end."
            notes.append(f"[Lines {self.first}-{last} of {self.total}. {then}]")
        return "\n".join([*shown, *notes])


def read(
    caller: Caller, limits: Limits, path: str, offset: int | None, limit: int | None
) -> FilePage:
    check("offset", offset, NonNegativeInt | None)  # Some models give 0 for the first line.
    check("limit", limit, PositiveInt | None)
    gate = limits.read_bytes if offset is None and limit is None else None
    first, wanted = offset or 1, min(limit or limits.read_lines, limits.read_lines)
    advice = " for a whole file. Give a range, such as offset=1 and limit=200"
    with _opened(caller.resolve(path), path or ".", gate, advice) as file:
        total = _skip_lines(file, first - 1)
        lines: list[tuple[str, int]] = []
        room = limits.read_tokens
        while len(lines) < wanted and room > 0 and (line := _take_line(file, limits.line_chars)):
            lines.append(line)
            room -= tokenizer.count(line[0]) + 1
        total += len(lines) + _skip_lines(file, sys.maxsize)
    if first > max(total, 1):
        raise FoldlineError(f"{path} has {total} lines, so offset={first} is past its end.")
    return FilePage(first, total, lines)


@contextmanager
def _opened(path: Path, name: str, most: int | None, advice: str = "") -> Iterator[TextIOWrapper]:
    """Every kind of line end reads as "\\n". A file over `most` bytes is never opened."""
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            raise FoldlineError(f"{name} is a folder, not a file.")
        if not stat.S_ISREG(status.st_mode):
            raise FoldlineError(f"{name} is a device, a pipe or a socket, not a file.")
        if most is not None and status.st_size > most:
            size = f"{name} has {status.st_size:,} bytes, over the limit of {most:,}"
            raise TooLarge(f"{size}{advice}.")
        with path.open("rb") as file:
            start = file.read(_SNIFFED)
            if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                raise FoldlineError(f"{name} is UTF-16 text; save it as UTF-8.")
            if b"\0" in start:
                raise FoldlineError(f"{name} is a binary file, not text.")
            file.seek(0)
            with TextIOWrapper(file, encoding="utf-8-sig", errors="replace") as text:
                yield text
    except (FileNotFoundError, NotADirectoryError):
        raise NotFound(f"There is no file {name}.") from None
    except OSError as error:
        raise FoldlineError(f"Cannot read {name}: {error.strerror}.") from None


def read_text(path: Path, name: str, most: int) -> str:
    """A whole file, for uses where a replaced character would change the meaning unseen."""
    with _opened(path, name, most) as file:
        file.reconfigure(errors="strict")
        try:
            return file.read()
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise FoldlineError(f"{name} is not UTF-8 at line {line}; save it as UTF-8.") from None


def decode(data: bytes | bytearray) -> str:
    """A program's output, with a note if any of it had to be replaced."""
    text = data.decode(errors="replace")
    return f"{text}\n{NOT_UTF8}" if "\ufffd" in text else text


def _numbered(number: int, start: str, length: int) -> str:
    cut = f" [{length - len(start)} more characters]" if length > len(start) else ""
    return f"{number}\t{start}{cut}"


def _skip_lines(file: TextIOWrapper, most: int) -> int:
    """Returns how many there were, up to `most`."""
    passed, last = 0, "\n"
    while passed < most:
        # N characters hold at most N line ends, so this never reads too far.
        if not (chunk := file.read(min(most - passed - 1, _CHUNK)) + file.readline(_CHUNK)):
            break
        passed, last = passed + chunk.count("\n"), chunk[-1]
    return passed + (last != "\n")


def _take_line(file: TextIOWrapper, width: int) -> tuple[str, int] | None:
    """The start of the next line, and the length of all of it."""
    start = piece = file.readline(min(width, sys.maxsize))
    length = len(start)
    while piece and not piece.endswith("\n"):
        length += len(piece := file.readline(_CHUNK))
    return (start.removesuffix("\n"), length - piece.endswith("\n")) if start else None
