"""From a file to its JSON values, whichever agent wrote it."""

import codecs
import gzip
import io
import json
import re
import sys
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from foldline._base.errors import FoldlineError, TooLarge
from foldline._base.jsonutil import MAX_DEPTH, check_depth

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# On disk, and again after decompression. A log is held in memory, at several times its size.
MAX_BYTES = 256 * 2**20

_GZIP_MAGIC, _ZSTD_MAGIC = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
_VISIBLE = re.compile(r"\S")
_DECODER = json.JSONDecoder()


class NotALog(FoldlineError):
    """The file is no conversation log at all, so a walk through a folder can skip it."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path} is not a conversation log: {cause}.")


@dataclass
class ParsedFile:
    values: list[Any] = field(default_factory=list)
    # The line on which each value starts; empty when the values are the items of one array.
    lines: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def place(self, index: int) -> str:
        return f"line {self.lines[index]}" if self.lines else f"item {index + 1} of the array"


class _ParseError(Exception):
    """Invalid UTF-8 or JSON. The message gives the line and the cause."""


def load(path: Path) -> ParsedFile:
    data = _read(path)
    try:
        parsed = _parse(_decode(data))
    except _ParseError as error:
        # Every format names roles. Broken JSON that names none is some other program's file.
        if b'"role"' not in data:
            raise NotALog(path, str(error)) from None
        raise FoldlineError(f"{path}, {error}.") from None
    if len(parsed.values) == 1 and isinstance(parsed.values[0], list):
        return ParsedFile(parsed.values[0], notes=parsed.notes)
    return parsed


def _read(path: Path) -> bytes:
    too_large = TooLarge(f"{path} is over the limit of {MAX_BYTES >> 20} MiB for a log, unzipped.")
    try:
        with path.open("rb") as file:
            stream: io.BufferedIOBase = file
            if file.peek().startswith(_GZIP_MAGIC):
                stream = gzip.GzipFile(fileobj=file)
            elif file.peek().startswith(_ZSTD_MAGIC):  # Codex compresses its older logs.
                stream = zstd.ZstdFile(file)
            # Check the first bytes before the size, so that a large non-log is just skipped.
            head = stream.read(4096)
            if head.removeprefix(codecs.BOM_UTF8).lstrip()[:1] not in (b"{", b"[", b""):
                raise NotALog(path, "line 1 does not start a JSON object or array in UTF-8")
            if path.stat().st_size > MAX_BYTES:
                raise too_large
            rest = stream.read(MAX_BYTES + 1 - len(head))
    except (gzip.BadGzipFile, EOFError, zlib.error, zstd.ZstdError) as error:
        raise FoldlineError(f"{path} is a damaged gzip or zstd file: {error}.") from None
    except OSError as error:
        raise FoldlineError(f"{path} cannot be read: {error.strerror}.") from None
    if len(head) + len(rest) > MAX_BYTES:
        raise too_large
    return head + rest


def _decode(data: bytes) -> str:
    try:
        # The incremental decoder ignores a partial last character, as in a truncated log.
        return codecs.getincrementaldecoder("utf-8-sig")().decode(data)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise _ParseError(f"line {line}: the text is not UTF-8") from None


def _parse(text: str) -> ParsedFile:
    """Parse value by value, so that one loop reads JSON and JSONL, indented or not."""
    text, parsed = text.rstrip(), ParsedFile()
    line, start, end = 1, 0, 0
    while visible := _VISIBLE.search(text, end):
        line += text.count("\n", start, visible.start())
        start = visible.start()
        try:
            value, end = _DECODER.raw_decode(text, start)
            check_depth(value)
        except json.JSONDecodeError as error:
            cut = text[start] in "{[" and _is_truncated(error)
            if cut and parsed.values:
                parsed.notes.append(f"The last record, on line {line}, is cut short; left out.")
                break
            cause = "the file is cut short" if cut else error.msg.removesuffix(" at")
            where = f"line {error.lineno}, column {error.colno}"
            if error.lineno != line:
                cause += f", in the value that starts on line {line}"
            raise _ParseError(f"{where}: not valid JSON ({cause})") from None
        except (RecursionError, FoldlineError):
            raise _ParseError(f"line {line}: nested more than {MAX_DEPTH} levels deep") from None
        except ValueError:
            raise _ParseError(f"line {line}: a number has too many digits") from None
        parsed.values.append(value)
        parsed.lines.append(line)
    return parsed


def _is_truncated(error: json.JSONDecodeError) -> bool:
    """Whether the text ended inside the value, as when the agent is still writing it."""
    return error.msg.startswith("Unterminated") or not {*"}]\n"} & {*error.doc[error.pos :]}
