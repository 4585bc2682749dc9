"""Move one exchange's bytes between the client and the upstream."""

import asyncio
import contextlib
import logging
import traceback

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from foldline._base.errors import FoldlineError, Unavailable
from foldline._engine.exchange import Exchange
from foldline._serve.upstream import ENCODING_HEADERS, Upstream, passed_on

log = logging.getLogger("foldline")

_DRAIN_SECONDS = 0.05


def refusal(error: Exception) -> FoldlineError:
    """Log a failure, and give what the client is told of it."""
    if isinstance(error, FoldlineError):
        log.warning("a request failed: %s", error)
        return error
    # Not the error's own text, which may quote a header.
    name, frames = type(error).__name__, "".join(traceback.format_tb(error.__traceback__))
    log.error("a request failed with an internal error (%s):\n%s", name, frames.rstrip())
    return Unavailable(f"An internal error occurred ({name}).")


class Call:
    def __init__(
        self, request: web.Request, exchange: Exchange, upstream: Upstream, url: URL, pulse: float
    ) -> None:
        self._request, self._exchange, self._upstream = request, exchange, upstream
        self._url, self._pulse_seconds = url, pulse
        self._headers = passed_on(request.headers, ENCODING_HEADERS)
        self._headers.setdefault("Content-Type", "application/json")
        self._answer_headers: CIMultiDict[str] = CIMultiDict()
        self._response: web.StreamResponse | None = None
        self._pulse: asyncio.Task[None] | None = None
        # A keep-alive may be a numbered event, so none is made while a thread ends a round.
        self._turn = asyncio.Lock()

    async def run(self) -> web.StreamResponse:
        exchange = self._exchange
        try:
            while not exchange.done and (body := await self._next_request()):
                await self._round(body)
        except Exception as error:
            self._answer_headers = CIMultiDict({"Content-Type": "application/json"})
            await self._send(exchange.fail(refusal(error)))
        finally:
            if self._pulse:
                self._pulse.cancel()
        assert self._response is not None
        return self._response

    async def _next_request(self) -> bytes | None:
        if self._exchange.has_request:
            return self._exchange.next_request()
        # In a thread, so that one conversation's fold stalls no other's stream.
        return await asyncio.to_thread(self._exchange.next_request)

    async def _round(self, body: bytes) -> None:
        exchange = self._exchange
        async with self._upstream.request(
            "POST", self._url, headers=self._headers, data=body
        ) as answer:
            self._answer_headers = passed_on(answer.headers, ENCODING_HEADERS)
            exchange.begin(answer.status, answer.content_type)
            await self._send(b"")
            async for chunk in answer.content.iter_any():
                await self._send(exchange.feed(chunk))
                if exchange.heard_all:
                    break
            async with self._turn:
                await self._send(await asyncio.to_thread(exchange.conclude))
            if exchange.streaming and not exchange.done and not self._pulse:
                self._pulse = asyncio.create_task(self._keep_alive())
            # A connection is reused only once its body has been read to the end.
            with contextlib.suppress(TimeoutError, aiohttp.ClientError):
                await asyncio.wait_for(answer.content.read(), _DRAIN_SECONDS)

    async def _send(self, data: bytes) -> None:
        status, headers = self._exchange.status, self._answer_headers
        if status is None:
            return
        headers.update(self._exchange.headers)
        if not self._exchange.streaming:
            self._response = web.Response(status=status, headers=headers, body=data)
            return
        try:
            if self._response is None:
                self._response = web.StreamResponse(status=status, headers=headers)
                await self._response.prepare(self._request)
            if data:
                await self._response.write(data)
        except ConnectionError:
            # The client has gone, which is no fault of the upstream's.
            raise asyncio.CancelledError from None

    async def _keep_alive(self) -> None:
        """The client hears nothing of a hidden round, and may take silence for a dead stream."""
        while True:
            await asyncio.sleep(self._pulse_seconds)
            async with self._turn:
                if not self._exchange.done:
                    await self._send(self._exchange.keep_alive)
