"""Open a text file, or say plainly why not."""

import codecs
import io
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from foldline._base.errors import FoldlineError, NotFound, TooLarge

NOT_UTF8 = "[Lines with \ufffd may hold bytes that are not UTF-8.]"
_SNIFFED = 8192


@contextmanager
def opened(
    path: Path, name: str, most: int | None = None, advice: str = ""
) -> Iterator[io.TextIOWrapper]:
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
            _check_text(file.read(_SNIFFED), name)
            file.seek(0)
            with io.TextIOWrapper(file, encoding="utf-8-sig", errors="replace") as text:
                yield text
    except (FileNotFoundError, NotADirectoryError):
        raise NotFound(f"There is no file {name}.") from None
    except OSError as error:
        raise FoldlineError(f"Cannot read {name}: {error.strerror}.") from None


def read_text(path: Path, name: str, most: int) -> str:
    """A whole file, for uses where a replaced character would change the meaning unseen."""
    with opened(path, name, most) as file:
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


def _check_text(start: bytes, name: str) -> None:
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise FoldlineError(f"{name} is UTF-16 text; save it as UTF-8.")
    if b"\0" in start:
        raise FoldlineError(f"{name} is a binary file, not text.")
