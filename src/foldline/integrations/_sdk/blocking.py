"""The HTTP client of a wrapped sync SDK client. Keep it in step with `awaited`."""

import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from functools import partial
from typing import Any

from foldline._base.errors import FoldlineError
from foldline._engine.client import Watch
from foldline._engine.models.probes import Question
from foldline.integrations._sdk.shared import ResponseBody, WrappedClient, broke


def http_client(shared: WrappedClient) -> Any:
    return shared.client(_SyncMethods, shared.http.Client, shared.http.BaseTransport)


class _SyncMethods:
    shared: WrappedClient

    def send(self, request: Any, *, stream: bool = False, **options: Any) -> Any:
        shared = self.shared
        if not shared.takes(request):
            return shared.inner.send(request, stream=stream, **options)
        try:
            request.read()
            exchange, questions = shared.start(request, partial(_aside, shared, request, options))
        except FoldlineError as error:
            return shared.refusal(request, error)
        if exchange is None:
            return shared.inner.send(request, stream=stream, **options)
        for question in questions:
            _ask(shared, request, question, options)
        made = type("Body", (_SyncBody, shared.http.SyncByteStream), {})
        return made(shared, request, exchange, options).respond(stream)

    def close(self) -> None:
        self.shared.http.Client.close(self)
        self.shared.close()


def _ask(shared: WrappedClient, request: Any, question: Question, options: dict[str, Any]) -> None:
    try:
        sent = shared.question(request, question)
        question.answer = shared.inner.send(sent, **options | {"follow_redirects": False}).content
    except shared.http.HTTPError as error:
        question.gave_up = not isinstance(error, shared.http.ConnectError)


def _aside(
    shared: WrappedClient,
    request: Any,
    options: dict[str, Any],
    headers: Mapping[str, str],
    body: bytes,
    seconds: float,
    watch: Watch,
) -> tuple[int, bytes]:
    """A `Transport` through the user's client. It can be broken off only between chunks."""
    sent, chunks = shared.aside(request, headers, body, seconds), []
    deadline = time.monotonic() + seconds
    try:
        with closing(shared.inner.send(sent, stream=True, **options)) as answer:
            for chunk in answer.iter_bytes():
                watch()
                if time.monotonic() > deadline:
                    raise TimeoutError
                chunks.append(chunk)
    # A client that has been closed raises RuntimeError.
    except (shared.http.HTTPError, RuntimeError, TimeoutError) as error:
        raise broke(error) from None
    return answer.status_code, b"".join(chunks)


class _SyncBody(ResponseBody):
    def respond(self, stream: bool) -> Any:
        try:
            while self._exchange.status is None:
                self._first = next(self._chunks)
            response = self._response(self._exchange.status)
            if not stream:
                response.read()
        except BaseException:
            self.close()
            raise
        return response

    def __iter__(self) -> Iterator[bytes]:
        yield self._first
        yield from self._chunks

    def close(self) -> None:
        if self._answer is not None:
            self._answer.close()

    def _run(self) -> Iterator[bytes]:
        exchange = self._exchange
        try:
            while (body := exchange.next_request()) is not None:
                sent = self._shared.round(self._request, body)
                self._answer = answer = self._shared.inner.send(sent, stream=True, **self._options)
                exchange.begin(answer.status_code, answer.headers.get("content-type", ""))
                yield b""
                chunks = answer.iter_bytes()
                for chunk in chunks:
                    yield exchange.feed(chunk)
                    if exchange.stream_ended:
                        break
                yield exchange.conclude()
                if exchange.done:  # A connection is reused only once it has been read to the end.
                    for _ in chunks:
                        pass
                self.close()
        except FoldlineError as error:
            self.close()
            self._answer = None
            yield exchange.fail(error)
        except self._shared.http.HTTPError as error:
            exchange.abandon(broke(error, "the connection to the upstream"))
            raise
        finally:
            self.close()
