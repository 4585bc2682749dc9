"""The HTTP client of a wrapped async SDK client. Keep it in step with `blocking`."""

from collections.abc import AsyncIterator, Mapping
from concurrent.futures import CancelledError
from functools import partial
from typing import Any

# Both SDKs depend on it, and may run on trio.
import anyio
from anyio import from_thread
from anyio.lowlevel import EventLoopToken, current_token
from anyio.to_thread import run_sync

from foldline._base.errors import FoldlineError
from foldline._engine.client import Watch
from foldline._engine.models.probes import Question
from foldline.integrations._sdk.shared import ResponseBody, WrappedClient, broke

_WATCH_SECONDS = 0.05


def http_client(shared: WrappedClient) -> Any:
    return shared.client(_AsyncMethods, shared.http.AsyncClient, shared.http.AsyncBaseTransport)


class _AsyncMethods:
    shared: WrappedClient

    async def send(self, request: Any, *, stream: bool = False, **options: Any) -> Any:
        shared = self.shared
        if not shared.takes(request):
            return await shared.inner.send(request, stream=stream, **options)
        try:
            await request.aread()
            transport = partial(_aside, shared, request, options, current_token())
            exchange, questions = await run_sync(shared.start, request, transport)
        except FoldlineError as error:
            return shared.refusal(request, error)
        if exchange is None:
            return await shared.inner.send(request, stream=stream, **options)
        for question in questions:
            await _ask(shared, request, question, options)
        made = type("Body", (_AsyncBody, shared.http.AsyncByteStream), {})
        return await made(shared, request, exchange, options).respond(stream)

    async def aclose(self) -> None:
        await self.shared.http.AsyncClient.aclose(self)
        self.shared.close()


async def _ask(
    shared: WrappedClient, request: Any, question: Question, options: dict[str, Any]
) -> None:
    try:
        sent = shared.question(request, question)
        answer = await shared.inner.send(sent, **options | {"follow_redirects": False})
        question.answer = answer.content
    except shared.http.HTTPError as error:
        question.gave_up = not isinstance(error, shared.http.ConnectError)


def _aside(
    shared: WrappedClient,
    request: Any,
    options: dict[str, Any],
    loop: EventLoopToken,
    headers: Mapping[str, str],
    body: bytes,
    seconds: float,
    watch: Watch,
) -> tuple[int, bytes]:
    """A `Transport` through the user's client, on the event loop that its connections belong to."""

    async def keep_watch() -> None:
        while True:
            watch()
            await anyio.sleep(_WATCH_SECONDS)

    async def post() -> tuple[int, bytes]:
        sent = shared.aside(request, headers, body, seconds)
        with anyio.fail_after(seconds):
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(keep_watch)
                answer = await shared.inner.send(sent, **options)
                tasks.cancel_scope.cancel()
        return answer.status_code, answer.content

    try:
        return from_thread.run(post, token=loop)
    except BaseExceptionGroup as group:
        error = group.exceptions[0]
        raise (error if isinstance(error, FoldlineError) else broke(error)) from None
    # The loop may have ended, or may end during the call.
    except (RuntimeError, CancelledError, TimeoutError) as error:
        raise broke(error) from None


class _AsyncBody(ResponseBody):
    async def respond(self, stream: bool) -> Any:
        try:
            while self._exchange.status is None:
                self._first = await anext(self._chunks)
            response = self._response(self._exchange.status)
            if not stream:
                await response.aread()
        except BaseException:
            await self.aclose()
            raise
        return response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        yield self._first
        async for chunk in self._chunks:
            yield chunk

    async def aclose(self) -> None:
        if self._answer is not None:
            await self._answer.aclose()

    async def _run(self) -> AsyncIterator[bytes]:
        exchange = self._exchange
        try:
            while not exchange.done and (body := await run_sync(exchange.next_request)):
                sent = self._shared.round(self._request, body)
                answer = await self._shared.inner.send(sent, stream=True, **self._options)
                self._answer = answer
                exchange.begin(answer.status_code, answer.headers.get("content-type", ""))
                yield b""
                chunks = answer.aiter_bytes()
                async for chunk in chunks:
                    yield exchange.feed(chunk)
                    if exchange.stream_ended:
                        break
                yield await run_sync(exchange.conclude)
                if exchange.done:  # A connection is reused only once it has been read to the end.
                    async for _ in chunks:
                        pass
                await self.aclose()
        except FoldlineError as error:
            await self.aclose()
            self._answer = None
            yield await run_sync(exchange.fail, error)
        except self._shared.http.HTTPError as error:
            await run_sync(exchange.abandon, broke(error, "the connection to the upstream"))
            raise
        finally:
            await self.aclose()
