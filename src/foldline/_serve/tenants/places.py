"""Where a tenant's store and memory are."""

import re
from pathlib import Path

from foldline._base.errors import FoldlineError, NotFound
from foldline._base.settings import Settings
from foldline._serve.access import SOLE
from foldline._store import Store, address


def settings_of(settings: Settings, tenant: str) -> Settings:
    """The settings as a tenant's core has them, which hold nobody's keys."""
    if tenant == SOLE:
        return settings
    # A memory never looks into a dot folder, so the keyless one cannot see these.
    memory = settings.memory and str(Path(settings.memory, ".tenants", tenant))
    store = address.of_tenant(settings.store, tenant)
    return settings.model_copy(update={"store": store, "memory": memory, "keys": {}})


def chosen(settings: Settings, tenant: str | None) -> Settings:
    """For a command's `--tenant`. One whose keys were taken away can still be named."""
    names = ", ".join(settings.keys)
    if tenant is None:
        if len(settings.keys) > 1:
            raise FoldlineError(f"Say whose with --tenant: one of {names}.")
        return settings_of(settings, next(iter(settings.keys), SOLE))
    if re.fullmatch(r"[a-z][a-z0-9_]*", tenant):
        own = settings_of(settings, tenant)
        if tenant in settings.keys or Store.exists(own.store):
            return own
    known = f"The tenants are {names}." if names else "The settings hold no `keys`."
    raise NotFound(f"There is no tenant {tenant[:60]!r}. {known}")


def stored(settings: Settings, tenant: str | None) -> dict[str, Settings]:
    """For a command that goes over every tenant unless one is named: those that have a store."""
    if tenant is None:
        wanted = {name: settings_of(settings, name) for name in (SOLE, *settings.keys)}
    else:
        wanted = {tenant: chosen(settings, tenant)}
    if found := {name: own for name, own in wanted.items() if Store.exists(own.store)}:
        return found
    raise _missing(next(iter(wanted.values())))


def require_store(settings: Settings) -> None:
    """Opening a mistyped path would create it."""
    if not Store.exists(settings.store):
        raise _missing(settings)


def _missing(settings: Settings) -> NotFound:
    return NotFound(f"There is no store at {Store.shown(settings.store)}.")
