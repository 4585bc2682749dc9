"""Follow the settings files while the process runs."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from foldline._base.errors import FoldlineError
from foldline._base.settings import Settings
from foldline._serve.tenants import Tenants

log = logging.getLogger("foldline")

_POLL_SECONDS = 0.5


class Reloader:
    """Compares contents, since editors replace a file and Kubernetes swaps a parent symlink."""

    def __init__(
        self, tenants: Tenants, files: Sequence[Path], load: Callable[[], Settings]
    ) -> None:
        self._tenants, self._files, self._load = tenants, files, load
        self._seen = self._read()
        # None forces one reload, as a file may have changed since the settings were read.
        self._applied: list[bytes | None] | None = None

    @contextmanager
    def running(self) -> Iterator[None]:
        stop = threading.Event()

        def follow() -> None:
            while not stop.wait(_POLL_SECONDS):
                self.poll()

        thread = threading.Thread(target=follow, name="foldline-reload", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def poll(self) -> None:
        """Reload once two polls read the same new contents, to skip half-written files."""
        before, self._seen = self._seen, self._read()
        if self._seen != before or self._seen == self._applied:
            return
        self._applied = self._seen
        try:
            changed, fixed = self._tenants.reload(self._load())
        except Exception as error:
            cause = error if isinstance(error, FoldlineError) else type(error).__name__
            log.error("the settings stay as they were, until the file is saved again: %s", cause)
            return
        if changed:
            log.info("settings reloaded: %s", ", ".join(changed))
        if fixed:
            log.warning("a restart is needed to change %s", ", ".join(fixed))
        if not self._tenants.current:
            log.warning("the settings hold no keys now, so every request is refused")

    def _read(self) -> list[bytes | None]:
        return [_bytes_of(file) for file in self._files]


def _bytes_of(file: Path) -> bytes | None:
    try:
        # A checkout may turn a file into a link to a device, which would be read without end.
        return file.read_bytes() if file.is_file() else None
    except OSError:
        return None
