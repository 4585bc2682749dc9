"""Listen on a port, and stop so that running calls can finish."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable

from aiohttp import web

from foldline._base.errors import Unavailable
from foldline._serve.upstream import MAX_HEADER_BYTES

log = logging.getLogger("foldline")

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

# aiohttp logs a request that it cannot parse by quoting it, credentials included.
_SILENT = logging.Logger("silent", logging.CRITICAL + 1)
_BACKLOG = 1024


class Listener:
    def __init__(self, handler: Handler) -> None:
        self._handler = handler
        self._running: set[asyncio.Task[object]] = set()
        self.stopping = False

    @contextlib.asynccontextmanager
    async def open(
        self, host: str, port: int, drain_seconds: Callable[[], float]
    ) -> AsyncIterator[int]:
        """Yields the bound port. Port 0 picks a free one."""
        app = web.Application()
        app.router.add_route("*", "/{path:(?s:.*)}", self._handle)
        app.on_response_prepare.append(self._close_if_stopping)
        runner = web.AppRunner(
            app,
            access_log=None,
            logger=_SILENT,
            auto_decompress=False,
            max_field_size=MAX_HEADER_BYTES,
            # A client that hangs up cancels its handler, and with it the upstream call.
            handler_cancellation=True,
            shutdown_timeout=0.05,
        )
        await runner.setup()
        try:
            site = web.TCPSite(runner, host, port, backlog=_BACKLOG)
            try:
                await site.start()
            except (OSError, UnicodeError) as error:
                # asyncio puts the address before the cause.
                cause = str(getattr(error, "strerror", None) or error).rpartition(": ")[2]
                raise Unavailable(
                    f"Cannot listen on port {port} of {host}: {cause}. Try --port or --host."
                ) from None
            try:
                yield runner.addresses[0][1]
            finally:
                await site.stop()
                await self._drain(drain_seconds())
        finally:
            await runner.cleanup()

    async def _drain(self, seconds: float) -> None:
        """Wait for running requests. aiohttp's shutdown would stop reading half-sent ones."""
        self.stopping = True
        if self._running and seconds > 1:
            log.info(
                "stopping once %d running requests end, or in %g s", len(self._running), seconds
            )
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._running:
                    await asyncio.wait(self._running)

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        # A request's task lasts until its response has been written.
        if task := asyncio.current_task():
            self._running.add(task)
            task.add_done_callback(self._running.discard)
        return await self._handler(request)

    async def _close_if_stopping(self, _: web.Request, response: web.StreamResponse) -> None:
        """End keep-alive, so that the client's next request goes to another replica."""
        if self.stopping:
            response.force_close()
            response.headers["Connection"] = "close"
