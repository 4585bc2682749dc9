"""Make `os.fork` safe, whatever other threads are doing.

A child gets a copy of all memory but only the forking thread. So a fork first takes every lock
that was made here: the child finds none held, and nothing that they guard half changed.
A thread must not fork while it holds one.
"""

# `logging` and thread pools take their own locks before a fork, and a thread that holds one of our
# locks may need those. Fork hooks run in reverse order, so import them first: ours then runs first.
import _imp
import concurrent.futures.thread  # noqa: F401
import functools
import logging  # noqa: F401
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from itertools import dropwhile
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, WeakSet

T = TypeVar("T")
_Hooks = WeakKeyDictionary[Any, Callable[[Any], None]]

_FIRST_WAIT, _LONGEST_WAIT = 0.02, 2.0
_IMPORT_SECONDS = 10

# Guards the three collections below, so that no lock is created during a fork.
_registry = threading.Lock()
_locks: "WeakSet[threading.Lock]" = WeakSet()
_before: _Hooks = WeakKeyDictionary()
_in_child: _Hooks = WeakKeyDictionary()
_forking = threading.local()


def lock() -> threading.Lock:
    """A lock that a fork waits for. `with lock():` only keeps a fork out of a block."""
    made = threading.Lock()
    with _registry:
        _locks.add(made)
    return made


def before(owner: T, hook: Callable[[T], None]) -> None:
    """Call `hook(owner)` before each fork while `owner` lives. All locks are held by then."""
    with _registry:
        _before[owner] = hook


def in_child(owner: T, hook: Callable[[T], None]) -> None:
    """Call `hook(owner)` in each child, to drop what belongs to the parent's threads."""
    with _registry:
        _in_child[owner] = hook


class cached_property(functools.cached_property[T]):
    """Python 3.11's `cached_property` holds a lock while it computes, so make that fork-safe."""

    def __init__(self, func: Callable[[Any], T]) -> None:
        super().__init__(func)
        self.lock = lock()


def _take_all() -> list[threading.Lock]:
    """Acquire every lock without deadlock: on a timeout, release all and try that one first."""
    order, wait = [_registry], _FIRST_WAIT
    while True:
        held: list[threading.Lock] = []
        try:
            for each in _in_turn(order):
                if not each.acquire(timeout=wait if held else -1):
                    break
                held.append(each)
            else:
                taken, held = held, []
                return taken
        finally:
            _release(held)
        order = [each, *(other for other in order if other is not each)]
        wait = min(wait * 2, _LONGEST_WAIT)


def _in_turn(first: list[threading.Lock]) -> Iterator[threading.Lock]:
    """Yield `first`, then the other locks, which can be listed only once `_registry` is held."""
    yield from first
    yield from set(_locks).difference(first)


def _is_importing() -> bool:
    """Whether a call into Foldline, on another thread, is in the middle of a lazy import."""
    for thread, top in sys._current_frames().items():  # noqa: SLF001 (it is documented)
        if thread != threading.get_ident():
            modules = (str(each.f_globals.get("__name__")) for each, _ in traceback.walk_stack(top))
            callers = dropwhile(lambda name: "importlib._bootstrap" not in name, modules)
            if any(name.startswith("foldline.") for name in callers):
                return True
    return False


def _release(held: list[threading.Lock]) -> None:
    while held:
        held.pop().release()


def _run(hooks: _Hooks) -> None:
    for owner, hook in list(hooks.items()):
        hook(owner)


def _prepare() -> None:
    deadline = time.monotonic() + _IMPORT_SECONDS
    while True:
        _forking.held = _take_all()
        # A child would hang on a half-imported module. The import lock keeps new imports out.
        _imp.acquire_lock()
        if not _is_importing() or time.monotonic() > deadline:
            break
        _resume()
        time.sleep(_FIRST_WAIT)
    _run(_before)


def _resume() -> None:
    # Python forks even if `_prepare` is interrupted, and then nothing is held.
    if held := getattr(_forking, "held", None):
        _release(held)
        _imp.release_lock()


def _resume_child() -> None:
    _resume()
    _run(_in_child)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_prepare, after_in_parent=_resume, after_in_child=_resume_child)
