"""Foldline's own keys, and the tenant that each one names."""

import hashlib
import re

from pydantic import SecretStr

from foldline._base.errors import FoldlineError
from foldline._base.settings import Settings

# A header must carry it unchanged, and a colon parts it from the provider's key.
_FIT = re.compile(r"[!-9;-~]+")


class Keys:
    """Keys are looked up by their hash, so the time that it takes says nothing of them."""

    def __init__(self, settings: Settings) -> None:
        self._tenants = {
            _hash(_checked(key, f"A key of {tenant}")): tenant
            for tenant, keys in settings.keys.items()
            for key in keys
        }
        key = settings.metrics_key
        self._metrics = key and _hash(_checked(key, "metrics_key"))
        if self._metrics in self._tenants:
            raise FoldlineError("metrics_key must differ from every tenant's key.")

    def tenant(self, key: str) -> str | None:
        return self._tenants.get(_hash(key))

    def reads_metrics(self, key: str) -> bool:
        return _hash(key) == self._metrics


def _checked(key: SecretStr, name: str) -> str:
    if not _FIT.fullmatch(key.get_secret_value()):
        raise FoldlineError(f"{name} holds a space, a colon or a character outside ASCII.")
    return key.get_secret_value()


def _hash(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="replace")).digest()
