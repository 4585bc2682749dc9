"""Find logs under the given paths, detect each one's format, and read it."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Protocol

from foldline._base.errors import FoldlineError
from foldline._base.jsonutil import Json, as_dicts
from foldline._cli.replay.logs import claude_code, codex, mini_swe_agent, pi, plain
from foldline._cli.replay.logs.source import NotALog, load
from foldline._cli.replay.logs.transcript import BadRecord, Log, Transcript


class Reader(Protocol):
    """A module that knows one format. A record is a line of JSONL, or a whole JSON document."""

    def recognises(self, record: Json) -> bool: ...

    def read(self, records: list[Json], out: Transcript) -> None: ...


# The first to recognise any record reads the file, so the most general comes last.
READERS: dict[str, Reader] = {
    "claude-code": claude_code,
    "codex": codex,
    "pi": pi,
    "mini-swe-agent": mini_swe_agent,
    "messages": plain,
}


def read_log(path: Path) -> Log:
    """Raises `NotALog` for a file of another kind, and `FoldlineError` for a damaged log."""
    source = load(path)
    if not source.values:
        raise NotALog(path, "it is empty")
    records = as_dicts(source.values)
    agent = next((name for name, r in READERS.items() if any(map(r.recognises, records))), None)
    if agent is None:
        raise NotALog(path, f"it is in none of the known formats ({', '.join(READERS)})")
    out = Transcript(notes=source.notes)
    try:
        for index, value in enumerate(source.values):
            if not isinstance(value, dict):
                raise BadRecord(index, "expected a JSON object")
        READERS[agent].read(records, out)
    except BadRecord as error:
        raise FoldlineError(f"{path}, {source.place(error.index)}: {error}.") from None
    log = out.finish(agent)
    if not log.messages:
        raise NotALog(path, "it holds no messages")
    return log


def logs_in(paths: Sequence[Path], fail: Callable[[str], None]) -> Iterator[tuple[Path, Log]]:
    """Yield each log once, however many paths lead to it. A bad file goes to `fail`."""
    done: set[str] = set()
    for given in paths:
        folder, found = os.path.isdir(given), False
        for path in _walk(given, fail) if folder else [given]:
            real = os.path.realpath(path)
            try:
                if real not in done:
                    yield path, read_log(path)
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


def _walk(folder: Path, fail: Callable[[str], None]) -> Iterator[Path]:
    def unreadable(error: OSError) -> None:
        fail(f"{error.filename} cannot be read: {error.strerror}.")

    for parent, folders, names in os.walk(folder, onerror=unreadable):
        folders.sort()
        # Reading a pipe or a device might never end.
        yield from filter(os.path.isfile, (Path(parent, name) for name in sorted(names)))
