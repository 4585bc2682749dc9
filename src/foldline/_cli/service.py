"""What `serve` and `worker` share: tenants, a log, and settings that follow their files."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from foldline._base import settings as _settings
from foldline._base.errors import FoldlineError
from foldline._serve import logs
from foldline._serve.reload import Reloader
from foldline._serve.tenants import Tenants

log = logging.getLogger("foldline")


class Service:
    def __init__(self, config: Path | None, flags: Mapping[str, Any]) -> None:
        self._files, self._flags = _settings.Files.find(config), flags
        loaded = _settings.load(flags, os.environ, self._files)
        # Going on would serve without the keys that the file's owner counts on.
        if "keys" in loaded.ignored:
            raise FoldlineError(
                f"Not starting: {self._files.untrusted} sets {', '.join(loaded.ignored)}, and a "
                "working folder's file is not trusted with those. If it is yours, add "
                f"--config {_settings.FILE_NAME} to the command. If not, start in another folder."
            )
        self.settings = loaded.settings
        logs.start(self.settings.log_format)
        self._warned: list[str] = []
        self._warn(loaded)
        if self.settings.summarizer == "upstream" and not self.settings.run_jobs:
            raise FoldlineError(
                "A worker cannot use the summarizer `upstream`: a client's key is never stored, so "
                "only the proxy that saw it can. Give a base URL, or leave the jobs to the proxies."
            )

    @contextmanager
    def running(self) -> Iterator[Tenants]:
        with ExitStack() as stack:
            tenants = stack.enter_context(closing(Tenants(self.settings)))
            tenants.watch(logs.follow)
            if paths := self._files.paths:
                stack.enter_context(Reloader(tenants, paths, self._reload).running())
            yield tenants

    def announce(self, what: str, tenants: Tenants, **facts: str) -> None:
        """Where the JSON log is collected, standard output usually is too."""
        stores = {name: core.store.path for name, core in tenants.current.items()}
        facts["settings"] = str(self._files)
        if self.settings.log_format == "json":
            logs.event(what, **facts, stores=stores)
            return
        facts |= {f"store of {name}" if name else "store": path for name, path in stores.items()}
        print("\n".join([what, *(f"  {name}: {fact}" for name, fact in facts.items())]), flush=True)

    def _reload(self) -> _settings.Settings:
        loaded = _settings.load(self._flags, os.environ, self._files)
        self._warn(loaded)
        return loaded.settings

    def _warn(self, loaded: _settings.Loaded) -> None:
        for warning in loaded.warnings:
            if warning not in self._warned:
                log.warning("%s", warning)
        self._warned = loaded.warnings
