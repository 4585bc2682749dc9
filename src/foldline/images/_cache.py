"""Bytes by name, with a lifetime and a size cap, in memory or in a folder."""

import hashlib
import os
import re
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from cachetools import TTLCache

from .._base import forking

# Only these files are ever deleted: the folder may hold the user's too.
_OURS = re.compile(r"foldline-\w+\.image")
# What an entry costs beside its bytes, so that empty ones are bounded too.
_OVERHEAD = 1024


class MemoryCache:
    def __init__(self, seconds: float, size: float) -> None:
        self._lock = forking.lock()
        self._held: TTLCache[str, bytes] = TTLCache(size, seconds, getsizeof=_cost)

    def get(self, name: str) -> bytes | None:
        with self._lock:
            return self._held.get(name)

    def put(self, name: str, data: bytes) -> None:
        if _cost(data) <= self._held.maxsize:
            with self._lock:
                self._held[name] = data


def _cost(data: bytes) -> int:
    return len(data) + _OVERHEAD


class FolderCache:
    """If the folder cannot be written, nothing is cached and no error is raised."""

    def __init__(self, folder: Path, seconds: float, size: float) -> None:
        self._folder, self._seconds, self._size = folder, seconds, size
        self._sweep()

    def get(self, name: str) -> bytes | None:
        path = self._path(name)
        with suppress(OSError):
            if time.time() - path.stat().st_mtime < self._seconds:
                return path.read_bytes()
        return None

    def put(self, name: str, data: bytes) -> None:
        if _cost(data) > self._size:
            return
        with suppress(OSError):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            handle, draft = tempfile.mkstemp(".image", "foldline-", self._folder)
            with open(handle, "wb") as file:
                file.write(data)
            os.replace(draft, self._path(name))
        self._sweep()

    def _path(self, name: str) -> Path:
        return self._folder / f"foldline-{hashlib.sha256(name.encode()).hexdigest()[:32]}.image"

    def _sweep(self) -> None:
        files, used = [], 0
        with suppress(OSError):
            for path in self._folder.iterdir():
                with suppress(OSError):
                    files += [(path.stat(), path)] if _OURS.fullmatch(path.name) else []
        for stat, path in sorted(files, key=lambda file: -file[0].st_mtime):
            used += stat.st_size + _OVERHEAD
            if used > self._size or time.time() - stat.st_mtime >= self._seconds:
                with suppress(OSError):
                    path.unlink()
