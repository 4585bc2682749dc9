"""Calls between the agent's event loop and the blocking code of the engine and the toolkit."""

import asyncio
import contextvars
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import CancelledError, Future
from typing import TypeVar

import anyio.from_thread
from anyio.lowlevel import EventLoopToken

from foldline._base.errors import FoldlineError

T = TypeVar("T")

_GRACE_SECONDS = 2
# In a thread of `in_thread`: a future that is done once the caller has been cancelled.
_abandoned = contextvars.ContextVar[Future[None] | None]("abandoned", default=None)


async def in_thread(work: Callable[[], T], stop: Callable[[], None] | None = None) -> T:
    """Run `work` in a daemon thread. On cancellation, call `stop` and wait briefly for the end.

    Python joins the pooled threads of anyio and asyncio at exit, so an abandoned summary or read
    of standard input would keep the process alive.
    """
    future: Future[T] = Future()
    abandoned: Future[None] = Future()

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
        abandoned.set_result(None)
        result.add_done_callback(lambda done: done.exception())  # Or asyncio would log it.
        if stop:
            stop()
            await asyncio.wait([result], timeout=_GRACE_SECONDS)
        raise


def in_loop(loop: EventLoopToken, work: Callable[[], Awaitable[T]], cancellable: bool = True) -> T:
    """Run `work` on the loop, from a thread. Cancelling `in_thread`'s caller cancels it too."""
    abandoned = _abandoned.get()

    async def run() -> T:
        with anyio.CancelScope() as scope:
            if abandoned and cancellable:
                abandoned.add_done_callback(lambda _: scope.cancel())
            return await work()
        raise CancelledError

    try:
        return anyio.from_thread.run(run, token=loop)
    except (CancelledError, asyncio.CancelledError):  # The loop's shutdown cancels it too.
        raise FoldlineError("The user stopped this.") from None
