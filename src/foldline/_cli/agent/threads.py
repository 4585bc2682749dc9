"""Between the agent's event loop and the blocking work of the engine and the toolkit."""

import asyncio
import contextvars
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import CancelledError, Future, wait
from typing import Any, TypeVar

from foldline._base.errors import FoldlineError

T = TypeVar("T")

_POLL_SECONDS = 0.05
_WIND_UP_SECONDS = 2
# Set once nobody waits for this thread's work any more.
_abandoned = contextvars.ContextVar[threading.Event | None]("abandoned", default=None)


async def in_thread(work: Callable[[], T], stop: Callable[[], None] | None = None) -> T:
    """Python joins the threads of `asyncio.to_thread` at exit, and a summary may take minutes.

    When the caller is cancelled, work that can be told to `stop` gets a moment to wind up.
    """
    future: Future[T] = Future()
    abandoned = threading.Event()

    def run() -> None:
        _abandoned.set(abandoned)
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    result = asyncio.wrap_future(future)
    try:
        return await asyncio.shield(result)
    except asyncio.CancelledError:
        abandoned.set()
        result.add_done_callback(lambda done: done.exception())  # Else asyncio logs its failure.
        if stop:
            stop()
            await asyncio.wait([result], timeout=_WIND_UP_SECONDS)
        raise


def in_loop(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> T:
    """Wait in a thread for `work`, which is cancelled along with the caller of `in_thread`."""
    future, abandoned = asyncio.run_coroutine_threadsafe(work, loop), _abandoned.get()
    while not future.done():
        if abandoned and abandoned.is_set():
            future.cancel()
        wait([future], _POLL_SECONDS)
    try:
        return future.result()
    except CancelledError:
        raise FoldlineError("The user stopped this.") from None
