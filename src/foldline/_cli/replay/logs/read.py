"""Find logs under the given paths, detect each one's format, and read it."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from operator import eq
from pathlib import Path
from typing import Protocol

from foldline._base.errors import FoldlineError, NotFound
from foldline._base.jsonutil import Json, as_dicts
from foldline._cli.replay.logs import (
    aider,
    chatgpt,
    claude_ai,
    claude_code,
    cline,
    codex,
    mini_swe_agent,
    opencode,
    openhands,
    openhands_sdk,
    pi,
    plain,
    sharegpt,
    sillytavern,
    swe_agent,
)
from foldline._cli.replay.logs.source import NotALog, ParsedFile, event_files, load
from foldline._cli.replay.logs.transcript import BadRecord, Log, Transcript
from foldline._wire.messages.markers import unmarked

Fail = Callable[[str], None]


class Reader(Protocol):
    """A module that knows one format. A record is a line of JSONL, or a whole JSON document."""

    def recognises(self, record: Json) -> bool: ...

    def read(self, records: list[Json], out: Transcript) -> None:
        """Read the records of one conversation."""


# The first to recognise any record reads the file, so the most general comes last.
READERS: dict[str, Reader] = {
    "claude-code": claude_code,
    "codex": codex,
    "pi": pi,
    "opencode": opencode,
    "cline": cline,
    "mini-swe-agent": mini_swe_agent,
    "swe-agent": swe_agent,
    "openhands": openhands,
    "openhands-sdk": openhands_sdk,
    "aider": aider,
    "sillytavern": sillytavern,
    "chatgpt": chatgpt,
    "claude.ai": claude_ai,
    "sharegpt": sharegpt,
    "messages": plain,
}
# A record with one of these fields is a whole conversation, and a file may hold many.
_HISTORIES = {"messages", "input", "history", "aider", "mapping", "chat_messages", "conversations"}
_NUMBERED = re.compile(r"(.+)#([0-9]{1,9})")


def read_log(path: Path) -> Log:
    """Raises `NotALog` for a file of another kind, and `FoldlineError` for a damaged log."""
    faults: list[str] = []
    logs = list(_conversations(path, faults.append))
    if faults:
        raise FoldlineError(faults[0])
    if len(logs) > 1:
        raise FoldlineError(f"{path} holds {len(logs):,} conversations; name one, as {logs[0][0]}.")
    return logs[0][1]


def logs_in(paths: Sequence[Path], fail: Fail) -> Iterator[tuple[Path, Log]]:
    """Yield each log once, however many paths lead to it. A bad file goes to `fail`."""
    done: set[str] = set()
    for given in paths:
        folder, found = os.path.isdir(given), False
        for path in _walk(given, fail) if folder else [given]:
            real = os.path.realpath(path)
            try:
                if real not in done:
                    yield from _conversations(path, fail)
            except NotALog as error:
                if folder:
                    continue
                fail(str(error))
            except FoldlineError as error:
                fail(str(error))
            done.add(real)
            found = True
        if folder and not found:
            fail(f"{given} holds no conversation logs.")


def _conversations(path: Path, fail: Fail) -> Iterator[tuple[Path, Log]]:
    """Those of a file with several are named `FILE#N`, and that name reads one alone."""
    numbered = None if os.path.exists(path) else _NUMBERED.fullmatch(str(path))
    path = Path(numbered[1]) if numbered else path
    source = load(path)
    agent, spans = _detect(path, source)
    wanted = range(len(spans))
    if numbered and not (wanted := wanted[int(numbered[2]) - 1 : int(numbered[2])]):
        raise NotFound(f"{path} has no conversation {numbered[2]}; it holds {len(spans):,}.")
    empty = True
    for index in wanted:
        span, out = spans[index], Transcript(list(source.notes))
        if not numbered and _is_repeated(source.values[span.start : span.stop + 1]):
            continue
        try:
            for number, value in enumerate(records := source.values[span]):
                if not isinstance(value, dict):
                    raise BadRecord(number, "expected a JSON object")
            READERS[agent].read(records, out)
            log = out.finish(agent)
        except BadRecord as error:
            fail(f"{path}, {source.places[span.start + error.index]}: {error}.")
        else:
            if not log.messages:
                continue
            yield Path(f"{path}#{index + 1}") if len(spans) > 1 else path, log
        empty = False
    if empty:
        raise NotALog(path, "it holds no messages")


def _detect(path: Path, source: ParsedFile) -> tuple[str, list[slice]]:
    """The format, and which records make each conversation."""
    records, count = as_dicts(source.values), len(source.values)
    for agent, reader in READERS.items():
        if first := next(filter(reader.recognises, records), None):
            size = 1 if _HISTORIES & first.keys() and "role" not in first else count
            return agent, [slice(start, start + size) for start in range(0, count, size)]
    unknown = f"it is in none of the known formats ({', '.join(READERS)})"
    raise NotALog(path, unknown if count else "it is empty")


def _is_repeated(records: list[object]) -> bool:
    """Whether the second record continues the first, as in a gateway's log of every request."""
    histories = [each.get("messages") or each.get("input") for each in as_dicts(records[:2])]
    first, second = [*map(as_dicts, histories), [], []][:2]
    return 0 < len(first) < len(second) and all(
        map(eq, map(unmarked, first), map(unmarked, second))
    )


def _walk(folder: Path, fail: Fail) -> Iterator[Path]:
    def unreadable(error: OSError) -> None:
        fail(f"{error.filename} cannot be read: {error.strerror}.")

    for parent, folders, names in os.walk(folder, onerror=unreadable):
        # OpenHands keeps a file for each event, and a second copy of them in `event_cache`.
        folders[:] = sorted(set(folders) - {"event_cache"})
        if events := event_files(os.path.basename(os.path.abspath(parent)), names):
            yield Path(parent)
        files = (Path(parent, name) for name in sorted(set(names) - set(events)))
        # Reading a pipe or a device might never end.
        yield from filter(os.path.isfile, files)
