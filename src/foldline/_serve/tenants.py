"""Tenants share nothing: each has its own core, store and memory folder."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from contextvars import copy_context
from typing import Self

from foldline._base.settings import Mark, Settings, marked
from foldline._engine import Core
from foldline._serve import logs
from foldline._serve.access import Keys
from foldline._store.tenants import SOLE, settings_of


class Tenants:
    """The cores of one process. Only one thread may reload or close them; any may read."""

    def __init__(self, settings: Settings, open_core: Callable[[Settings], Core] = Core) -> None:
        self._open_core = open_core
        # A tenant that is removed from the settings stays here, so that its calls can finish.
        self.cores: Mapping[str, Core] = {}
        self.keys = Keys(settings)
        self._watchers: list[Callable[[str, Core], None]] = []
        self._apply(settings)

    @classmethod
    def sole(cls, core: Core) -> Self:
        """Wrap one existing core, with no keys. The caller still closes it."""
        return cls(core.settings.model_copy(update={"keys": {}}), lambda _: core)

    @property
    def keyed(self) -> bool:
        return self.keys.required

    @property
    def current(self) -> dict[str, Core]:
        """The cores of the tenants that the settings now name."""
        return {name: self.cores[name] for name in self._names(self.settings)}

    def watch(self, watcher: Callable[[str, Core], None]) -> None:
        """Call `watcher` with each core, now and whenever a tenant is added."""
        self._watchers.append(watcher)
        for name, core in self.cores.items():
            watcher(name, core)

    def reload(self, settings: Settings) -> tuple[list[str], list[str]]:
        """Returns the names of the settings that changed, and of those that need a restart."""
        old = self.settings
        differ = [name for name, value in settings if value != getattr(old, name)]
        fixed = [name for name in differ if name in marked(Settings, Mark.RESTART)]
        self._apply(settings.model_copy(update={name: getattr(old, name) for name in fixed}))
        for name, core in self.current.items():
            core.reload(settings_of(self.settings, name))
        return [name for name in differ if name not in fixed], fixed

    def close(self) -> None:
        for core in self.cores.values():
            core.close()

    def _names(self, settings: Settings) -> list[str]:
        return list(settings.keys) if self.keyed or settings.keys else [SOLE]

    def _open(self, name: str, settings: Settings) -> Core:
        logs.tenant.set(name)  # For the threads that the core starts.
        return self._open_core(settings_of(settings, name))

    def _apply(self, settings: Settings) -> None:
        """Apply settings atomically. A tenant's core is opened before its key becomes valid."""
        # Once required, keys stay required: a file that lost its keys must not admit everyone.
        keys, new = Keys(settings, required=self.keyed), {}
        with ExitStack() as opened:
            for name in self._names(settings):
                if name not in self.cores:
                    new[name] = copy_context().run(self._open, name, settings)
                    opened.callback(new[name].close)
            opened.pop_all()
        for name, core in new.items():
            for watcher in self._watchers:
                watcher(name, core)
        self.cores = {**self.cores, **new}
        self.settings, self.keys = settings, keys
