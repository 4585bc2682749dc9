"""`Images`: load, download and compress the images that references name."""

import hashlib
import os
import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from cachetools import LRUCache, cached

from .._base import forking
from .._base.checks import NonNegativeFloat, PathName, checked
from . import _references
from ._cache import FolderCache, MemoryCache
from ._compress import DEFAULT, compress, is_due, may_decode
from ._options import MB, Compression, Downloads
from ._picture import Picture, identify, is_damaged

_LOCAL = ("", "file")
_AT_ONCE = 4


class Images:
    """It reads no file, fetches no URL and compresses nothing unless it is told to.

    Its methods block, and any number of threads may call them.
    """

    @checked
    def __init__(
        self,
        *,
        compression: Compression | None = None,
        downloads: Downloads | None = None,
        local_files: bool = False,
        cache_dir: PathName | None = None,
        cache_seconds: NonNegativeFloat = 3600,
        cache_bytes: NonNegativeFloat = 256 * MB,
    ) -> None:
        self._compression, self._downloads, self._local_files = compression, downloads, local_files
        self._limits = compression or DEFAULT
        self._cache = (
            FolderCache(Path(cache_dir).expanduser().absolute(), cache_seconds, cache_bytes)
            if cache_dir
            else MemoryCache(cache_seconds, cache_bytes)
        )
        self._lock = forking.lock()
        self._busy: WeakValueDictionary[str, threading.Semaphore] = WeakValueDictionary()
        forking.in_child(self, Images._after_fork)
        self._failed = MemoryCache(downloads.failure_seconds if downloads else 0, 4 * MB)
        self._is_damaged = cached(LRUCache(4096), lambda picture: picture.id, self._lock)(
            is_damaged
        )

    def _after_fork(self) -> None:
        self._busy.clear()

    def load(self, reference: str | os.PathLike[str]) -> Picture | None:
        """The original, or None if it cannot be had, is no image, or is damaged."""
        data = self._read(os.fspath(reference))
        picture = identify(data) if data else None
        damaged = picture and may_decode(picture, self._limits) and self._is_damaged(picture)
        return None if damaged else picture

    def compressed(self, picture: Picture, compression: Compression | None = None) -> Picture:
        """A copy within the limits, made once, or the picture if none is due or can be made."""
        limits = compression or self._compression
        if not limits or not is_due(picture, limits):
            return picture

        def make() -> bytes:
            copy = compress(picture, limits)
            return b"" if copy is picture else copy.data

        return identify(self._once(f"{picture.id} {limits}", make) or b"") or picture

    def prepare(self, reference: str | os.PathLike[str]) -> str:
        """A data URI of the image, compressed if that is due; on any failure, the reference."""
        picture = self.load(reference)
        return self.compressed(picture).data_uri if picture else os.fspath(reference)

    def prepare_all(self, references: Iterable[str | os.PathLike[str]]) -> list[str]:
        """Prepare several at once, and leave out local files that are gone."""
        listed = [os.fspath(reference) for reference in references]
        prepared = self._prepare_each(listed)
        return [prepared[reference] for reference in listed if reference in prepared]

    def prepare_messages(self, messages: Iterable[Any], placeholder: str = "[image]") -> list[Any]:
        """A Chat Completions history with every image prepared. The one given is not changed.

        A local file that is gone is left out, and a message with nothing else gets `placeholder`.
        """
        listed = list(messages)
        found = (_reference(part) for message in listed for part in _parts(message))
        prepared = self._prepare_each([each for each in found if each is not None])
        return [_rewritten(message, prepared, placeholder) for message in listed]

    def _prepare_each(self, references: list[str]) -> dict[str, str]:
        live = [each for each in dict.fromkeys(references) if not self._is_dead(each)]
        with ThreadPoolExecutor(_AT_ONCE, "foldline-images") as pool:
            return dict(zip(live, pool.map(self.prepare, live), strict=True))

    def _is_dead(self, reference: str) -> bool:
        local = self._local_files and _references.scheme(reference) in _LOCAL
        return local and not _references.local_file(reference)

    def _read(self, reference: str) -> bytes | None:
        scheme, most = _references.scheme(reference), self._limits.max_input_bytes
        if scheme in ("data", "base64"):
            # No encoding takes over three characters for a byte.
            return _references.embedded(reference) if len(reference) <= 3 * most + 256 else None
        if scheme in ("http", "https") and self._downloads:
            return self._download(reference.strip(), self._downloads)
        if scheme in _LOCAL and self._local_files and (path := _references.local_file(reference)):
            with suppress(OSError):
                return path.read_bytes() if path.stat().st_size <= most else None
        return None

    def _download(self, url: str, rules: Downloads) -> bytes | None:
        from ._download import download  # Imported on use: aiohttp is slow to load.

        # `private_hosts` is in the key, since an instance without it may share the cache folder.
        name = hashlib.sha256(f"{rules.private_hosts} {url!a}".encode()).hexdigest()

        def make() -> bytes | None:
            if self._failed.get(name) is None:
                if (data := download(url, rules)) and identify(data):
                    return data
                self._failed.put(name, b"")
            return None

        return self._once(name, make)

    def _once(self, name: str, make: Callable[[], bytes | None]) -> bytes | None:
        """The cached value, or else `make()`. Concurrent callers wait for one computation."""
        with self._lock:
            turn = self._busy.setdefault(name, threading.Semaphore())
        with turn:
            data = self._cache.get(name)
            if data is None and (data := make()) is not None:
                self._cache.put(name, data)
            return data


def _parts(message: Any) -> list[Any]:
    content = message.get("content") if isinstance(message, dict) else None
    return content if isinstance(content, list) else []


def _reference(part: Any) -> str | None:
    if not isinstance(part, dict) or part.get("type") != "image_url":
        return None
    held = part.get("image_url")
    url = held.get("url") if isinstance(held, dict) else held
    return url if isinstance(url, str) else None


def _rewritten(message: Any, prepared: Mapping[str, str], placeholder: str) -> Any:
    parts = []
    for part in _parts(message):
        if (reference := _reference(part)) is None:
            parts.append(part)
        elif reference in prepared:
            held, url = part["image_url"], prepared[reference]
            parts.append(part | {"image_url": held | {"url": url} if held != reference else url})
    if parts == _parts(message):
        return message
    return message | {"content": parts or [{"type": "text", "text": placeholder}]}
