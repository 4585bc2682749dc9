"""The HTTP client of a wrapped async SDK client. Keep it in step with `blocking`."""

from collections.abc import AsyncIterator
from typing import Any

# Both SDKs depend on it, and may run on trio.
from anyio.to_thread import run_sync

from foldline._base.errors import FoldlineError
from foldline._engine.models.probes import Question
from foldline.integrations._sdk.shared import ResponseBody, WrappedClient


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
            exchange, questions = await run_sync(shared.start, request)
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
                    if exchange.heard_all:
                        break
                yield await run_sync(exchange.conclude)
                if exchange.done:  # A connection is reused only once it has been read to the end.
                    async for _ in chunks:
                        pass
                await self.aclose()
        except FoldlineError as error:
            await self.aclose()
            self._answer = None
            yield exchange.fail(error)
        finally:
            await self.aclose()
