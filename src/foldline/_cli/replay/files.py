"""From the paths that the user gave to logs. One bad file does not stop the others."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from foldline._base.errors import FoldlineError
from foldline._cli.replay.logs import Log, NotALog, read_log


def logs_in(paths: Sequence[Path], fail: Callable[[str], None]) -> Iterator[tuple[Path, Log]]:
    """Each log once, however many paths lead to it."""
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
