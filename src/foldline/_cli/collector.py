"""When a server collects garbage. A collection stalls every stream, for as long as it takes."""

import ctypes
import gc
import platform
from asyncio import AbstractEventLoop

_SECONDS_BETWEEN_FULL = 600
_SECONDS_BETWEEN_TRIMS = 10
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_MALLOC_OPTIONS = {
    # With a heap for each thread, none could fill another's holes.
    _M_ARENA_MAX: 1,
    # Between trims a body's memory serves the next one, which spares it the page faults.
    _M_MMAP_THRESHOLD: 8 << 20,
    _M_TRIM_THRESHOLD: 32 << 20,
}


def keep_pauses_short(loop: AbstractEventLoop) -> None:
    """Python waits until more objects are made than freed. With full caches that takes so long that
    the young ones pile up, so they are collected by the clock, and the caches are seldom walked.
    """

    def collect(second: int) -> None:
        gc.collect(1 if second % _SECONDS_BETWEEN_FULL else 2)
        loop.call_later(1, collect, second + 1)

    gc.freeze()  # What start-up left stays for good.
    gc.set_threshold(20_000, 10, _SECONDS_BETWEEN_FULL)
    gc.enable()
    collect(1)


def give_memory_back(loop: AbstractEventLoop) -> None:
    """glibc keeps the holes that large bodies leave, until it is asked for them."""

    def trim() -> None:
        ctypes.CDLL(None).malloc_trim(0)
        loop.call_later(_SECONDS_BETWEEN_TRIMS, trim)

    if platform.libc_ver()[0] == "glibc":
        for option in _MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(*option)
        trim()
