"""Where each tenant's store and memory folder are."""

import re
from pathlib import Path

from foldline._base.errors import FoldlineError, NotFound
from foldline._base.settings import Settings
from foldline._store import database
from foldline._store.store import Store

# The only tenant of a server without keys.
SOLE = ""
_MEMORIES = ".tenants"


def settings_of(settings: Settings, tenant: str) -> Settings:
    """The settings for a tenant's core: its own store and memory folder, and no keys."""
    if tenant == SOLE:
        return settings
    # A memory ignores dot folders, so the keyless memory cannot read a tenant's.
    memory = settings.memory and str(Path(settings.memory, _MEMORIES, tenant))
    store = database.of_tenant(settings.store, tenant)
    return settings.model_copy(update={"store": store, "memory": memory, "keys": {}})


def memory_flags(folder: Path) -> list[str]:
    """The flags that make a command open this memory folder, which may be a tenant's."""
    if folder.parent.name == _MEMORIES:
        return ["--memory", str(folder.parents[1]), "--tenant", folder.name]
    return ["--memory", str(folder)]


def chosen(settings: Settings, tenant: str | None) -> Settings:
    """The settings for a command's `--tenant`, which may name one whose keys were removed."""
    names = ", ".join(settings.keys)
    if tenant is None:
        if len(settings.keys) > 1:
            raise FoldlineError(f"Say whose with --tenant: one of {names}.")
        return settings_of(settings, next(iter(settings.keys), SOLE))
    if re.fullmatch(r"[a-z][a-z0-9_]*", tenant):
        own = settings_of(settings, tenant)
        remembers = own.memory and Path(own.memory).expanduser().is_dir()
        if tenant in settings.keys or remembers or Store.exists(own.store):
            return own
    known = f"The tenants are {names}." if names else "The settings hold no `keys`."
    raise NotFound(f"There is no tenant {tenant[:60]!r}. {known}")


def stored(settings: Settings, tenant: str | None) -> dict[str, Settings]:
    """The settings of the named tenant or, without a name, of every tenant that has a store."""
    if tenant is None:
        wanted = {name: settings_of(settings, name) for name in (SOLE, *settings.keys)}
    else:
        wanted = {tenant: chosen(settings, tenant)}
    if found := {name: own for name, own in wanted.items() if Store.exists(own.store)}:
        return found
    raise _missing(next(iter(wanted.values())))


def require_store(settings: Settings) -> None:
    """Refuse a store that does not exist, since opening a mistyped path would create it."""
    if not Store.exists(settings.store):
        raise _missing(settings)


def _missing(settings: Settings) -> NotFound:
    return NotFound(f"There is no store at {Store.shown(settings.store)}.")
