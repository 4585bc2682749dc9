"""Captions for the scene, and images that a provider will take."""

import asyncio
import base64
import re
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from pathlib import Path
from typing import Any

from cachetools import TTLCache

from .foldline import images
from .foldline.scene import Picture

_MB = 2**20
_HELD_BYTES = 64 * _MB
# A reply waits no longer for captions. Late ones are there for the next reply.
_CAPTION_SECONDS = 20
# Third-party runners are given base64 with no prefix, and expect the same back.
_BARE = re.compile(r"[A-Za-z0-9+/=]{256,}")

Describe = Callable[[str], Awaitable[str]]


class ImageHandler:
    def __init__(self, settings: dict[str, Any], data_folder: Path) -> None:
        def limit(name: str) -> Any:
            return settings[f"llm_image_compress.{name}"]

        self._settings = settings
        compression = images.Compression(
            min_bytes=limit("min_size_mb") * _MB,
            max_edge=limit("max_edge"),
            quality=limit("quality"),
            min_quality=min(limit("min_quality"), limit("quality")),
            max_output_bytes=limit("max_output_size_mb") * _MB,
            max_input_bytes=limit("max_input_size_mb") * _MB,
        )
        self._images = images.Images(
            compression=compression,
            downloads=images.Downloads(
                tries=limit("download_retries"),
                timeout=limit("download_timeout"),
                max_bytes=limit("max_input_size_mb") * _MB,
                private_hosts=settings["image_allow_private_hosts"],
            ),
            local_files=True,
            cache_dir=settings["image_cache_dir"] or data_folder / "cached_images",
            cache_seconds=settings["image_cache_ttl"],
        )
        self._local = images.Images(local_files=True)
        self._outgoing = self._images if limit("enable") else self._local
        self._captions = images.Captions()
        # AstrBot may delete its file when the event ends, long before a lazy caption needs it.
        self._held: TTLCache[str, images.Picture] = TTLCache(
            _HELD_BYTES, settings["image_cache_ttl"], getsizeof=lambda held: len(held.data)
        )
        self._tasks: set[asyncio.Task[None]] = set()

    async def arrive(self, pictures: Sequence[Picture], describe: Describe) -> None:
        """Identify new images and start their captions. Only local files are awaited."""
        if not self._settings["show_recent_images"]:
            return
        captions = self._settings["image_caption"]
        for picture in pictures:
            if found := await asyncio.to_thread(self._local.load, picture.source):
                picture.gif = found.media_type == "image/gif"
                if captions and len(found.data) <= _HELD_BYTES:
                    self._held[found.id] = found
                # Replace the source, so that the room does not hold a base64 image in memory.
                picture.source = found.id
            if captions:
                lazy = self._settings["image_caption_lazy"]
                self._start(self._caption(picture, None if lazy else describe))

    async def caption(self, pictures: Sequence[Picture], describe: Describe) -> None:
        if self._settings["image_caption"] and pictures:
            tasks = [self._start(self._caption(picture, describe)) for picture in pictures]
            await asyncio.wait(tasks, timeout=_CAPTION_SECONDS)

    async def is_image(self, path: str) -> bool:
        return await asyncio.to_thread(self._local.load, path) is not None

    async def current(self, references: list[str]) -> list[str]:
        """Compressed if that is on, and without files that are gone."""
        sent = await asyncio.gather(*(asyncio.to_thread(self._as_sent, r) for r in references))
        return list(filter(None, sent))

    async def history(self, messages: list[Any]) -> list[Any]:
        """Self-contained, and without files that are gone, whether or not it is compressed."""
        mark = "[image]" if self._settings["language"] == "en" else "[图片]"
        return await asyncio.to_thread(self._outgoing.prepare_messages, messages, mark)

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()

    def _as_sent(self, reference: str) -> str:
        found, bare = self._outgoing.load(reference), bool(_BARE.fullmatch(reference))
        if not found:
            return reference if bare or self._local.prepare_all([reference]) else ""
        copy = self._outgoing.compressed(found)
        # AstrBot tells the model where each file is, so a file that needs no change stays a file.
        if copy is found and not reference.startswith(("http://", "https://")):
            return reference
        return _base64(copy, bare=bare)

    async def _caption(self, picture: Picture, describe: Describe | None) -> None:
        """Without `describe`, only fetch the image, before its link expires."""
        if picture.caption:
            return
        found = self._held.get(picture.source)
        if not (found := found or await asyncio.to_thread(self._images.load, picture.source)):
            return
        picture.gif = found.media_type == "image/gif"
        if not describe or (picture.gif and not self._settings["show_recent_images_allow_gif"]):
            return

        async def ask() -> str:
            copy = await asyncio.to_thread(self._images.compressed, found)
            return await describe(_base64(copy))

        picture.caption = await self._captions.describe(found.id, ask) or ""

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


def _base64(picture: images.Picture, *, bare: bool = False) -> str:
    """Older versions of AstrBot take a data URI for the name of a file."""
    return ("" if bare else "base64://") + base64.b64encode(picture.data).decode()
