"""The HTTP client of a wrapped sync SDK client. Keep it in step with `awaited`."""

from collections.abc import Iterator
from typing import Any

from foldline._base.errors import FoldlineError
from foldline._engine.exchange import Exchange
from foldline._engine.models.probes import Question
from foldline.integrations._sdk.shared import Shared


def http_client(shared: Shared) -> Any:
    return shared.client(_Methods, shared.http.Client, shared.http.BaseTransport)


class _Methods:
    shared: Shared

    def build_request(self, *args: Any, **options: Any) -> Any:
        return self.shared.inner.build_request(*args, **options)

    def send(self, request: Any, *, stream: bool = False, **options: Any) -> Any:
        shared = self.shared
        if not shared.takes(request):
            return shared.inner.send(request, stream=stream, **options)
        try:
            request.read()
            exchange, questions = shared.start(request)
        except FoldlineError as error:
            return shared.refusal(request, error)
        if exchange is None:
            return shared.inner.send(request, stream=stream, **options)
        for question in questions:
            _ask(shared, request, question, options)
        made = type("Call", (_Call, shared.http.SyncByteStream), {})
        return made(shared, request, exchange, options).respond(stream)

    def close(self) -> None:
        self.shared.http.Client.close(self)
        self.shared.close()


def _ask(shared: Shared, request: Any, question: Question, options: dict[str, Any]) -> None:
    try:
        sent = shared.question(request, question)
        question.answer = shared.inner.send(sent, **options | {"follow_redirects": False}).content
    except shared.http.HTTPError as error:
        question.gave_up = not isinstance(error, shared.http.ConnectError)


class _Call:
    """One exchange, as the body of its response. The transport's errors are left to the SDK."""

    def __init__(
        self, shared: Shared, request: Any, exchange: Exchange, options: dict[str, Any]
    ) -> None:
        self._shared, self._request, self._exchange = shared, request, exchange
        self._options = options
        self._answer: Any = None
        self._chunks, self._first = self._run(), b""

    def respond(self, stream: bool) -> Any:
        try:
            while self._exchange.status is None:
                self._first = next(self._chunks)
            status = self._exchange.status
            response = self._shared.response(self._request, status, self._answer, stream=self)
            response.headers.update(self._exchange.headers)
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
                    if exchange.heard_all:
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
        finally:
            self.close()
