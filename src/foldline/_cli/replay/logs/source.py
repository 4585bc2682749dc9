"""From a file to its JSON values, whichever agent wrote it."""

import codecs
import gzip
import json
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from foldline._base.errors import FoldlineError, TooLarge
from foldline._base.jsonutil import MAX_DEPTH, check_depth
from foldline._cli.replay.logs import aider

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# After decompression. A log is held in memory, at several times its size.
MAX_BYTES = 256 * 2**20

_GZIP_MAGIC, _ZSTD_MAGIC, _ZIP_MAGIC = b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"PK\x03\x04"
# zipfile raises RuntimeError for a password or an unknown compression method.
_DAMAGED = (
    gzip.BadGzipFile,
    EOFError,
    zlib.error,
    zstd.ZstdError,
    zipfile.BadZipFile,
    RuntimeError,
)
_STARTS = (b"{", b"[", aider.START.encode(), b"Exporting session: ")
# Some releases of opencode print this before the export.
_OPENCODE_BANNER = re.compile(r"\A\s*Exporting session: \w+")
_SPEAKER = re.compile(rb'"(role|sender|is_user|conversations|observation)"|# aider chat started')
# ChatGPT splits a large export into numbered files.
_EXPORT = re.compile(r"(.*/)?conversations(-\d+)?\.json")
_EVENT, _OLD_EVENT = re.compile(r"event[-_](\d{5,9})[-_].+\.json"), re.compile(r"(\d{1,9})\.json")
_VISIBLE = re.compile(r"\S")
_DECODER = json.JSONDecoder()


class NotALog(FoldlineError):
    """The file is no conversation log at all, so a walk through a folder can skip it."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path} is not a conversation log: {cause}.")


@dataclass
class ParsedFile:
    values: list[Any] = field(default_factory=list)
    # Where each value starts, for an error message.
    places: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class _ParseError(Exception):
    """Invalid UTF-8 or JSON. The message gives the line and the cause."""


def load(path: Path) -> ParsedFile:
    """A file's values, or those of the files that make one log in a zip or a folder of events."""
    try:
        if path.is_dir() and (names := event_files(path.resolve().name, os.listdir(path))):
            beside = [path / "meta.json", path.resolve().parent / "base_state.json"]
            return _joined(path, [*(path / name for name in names), *filter(Path.is_file, beside)])
        with path.open("rb") as file:
            if not file.peek().startswith(_ZIP_MAGIC):
                return _values(path, _read(path, file, MAX_BYTES))
            with zipfile.ZipFile(file) as archive:
                return _joined(path, [zipfile.Path(archive, n) for n in _members(path, archive)])
    except _DAMAGED as error:
        raise FoldlineError(f"{path} is a damaged gzip, zstd or zip file: {error}.") from None
    except OSError as error:
        raise FoldlineError(f"{path} cannot be read: {error.strerror}.") from None


def event_files(folder: str, names: list[str]) -> list[str]:
    """Those of a folder's files that are OpenHands' events, in order."""
    numbered = _OLD_EVENT if folder == "events" and "0.json" in names else _EVENT
    found = filter(None, map(numbered.fullmatch, names))
    return [match[0] for match in sorted(found, key=lambda match: int(match[1]))]


def _members(path: Path, archive: zipfile.ZipFile) -> list[str]:
    names = archive.namelist()
    if events := event_files("", names):
        return events + [name for name in ("meta.json", "base_state.json") if name in names]
    if exports := sorted(filter(_EXPORT.fullmatch, names)):
        return exports
    raise NotALog(path, "it is a zip without a conversations.json; unzip it and give the folder")


def _joined(path: Path, files: Sequence[Path | zipfile.Path]) -> ParsedFile:
    whole, room = ParsedFile(), MAX_BYTES
    for each in files:
        with each.open("rb") as file:
            data = _read(path, file, room)
        part, room = _values(path / each.name, data), room - len(data)
        whole.values += part.values
        whole.places += [f"{each.name}, {place}" for place in part.places]
    return whole


def _read(path: Path, file: Any, room: int) -> bytes:
    if file.peek(4).startswith(_GZIP_MAGIC):
        file = gzip.GzipFile(fileobj=file)
    elif file.peek(4).startswith(_ZSTD_MAGIC):  # Codex compresses its older logs.
        file = zstd.ZstdFile(file)
    # Check the first bytes before the size, so that a large non-log is just skipped.
    head = file.read(4096)
    start = head.removeprefix(codecs.BOM_UTF8).lstrip()
    if start and not start.startswith(_STARTS):
        raise NotALog(path, "line 1 does not start a JSON object or array in UTF-8")
    data: bytes = head + file.read(max(room + 1 - len(head), 0))
    if len(data) > room:
        raise TooLarge(f"{path} is over the limit of {MAX_BYTES >> 20} MiB for a log, unzipped.")
    return data


def _values(path: Path, data: bytes) -> ParsedFile:
    try:
        text = _decode(data)
        if text.lstrip().startswith(aider.START):
            values = aider.conversations(text)
            return ParsedFile(values, [f"conversation {n + 1}" for n in range(len(values))])
        parsed = _parse(_OPENCODE_BANNER.sub("", text))
    except _ParseError as error:
        # Broken JSON that names no speaker is some other program's file.
        if not _SPEAKER.search(data):
            raise NotALog(path, str(error)) from None
        raise FoldlineError(f"{path}, {error}.") from None
    if len(parsed.values) == 1 and isinstance(items := parsed.values[0], list):
        places = [f"item {number + 1} of the array" for number in range(len(items))]
        return ParsedFile(items, places, parsed.notes)
    return parsed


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
        parsed.places.append(f"line {line}")
    return parsed


def _is_truncated(error: json.JSONDecodeError) -> bool:
    """Whether the text ended inside the value, as when the agent is still writing it."""
    return error.msg.startswith("Unterminated") or not {*"}]\n"} & {*error.doc[error.pos :]}
