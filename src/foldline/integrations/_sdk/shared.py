"""What the sync and async clients share: everything that does not wait on the network."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

from foldline._base import jsonutil
from foldline._base.errors import FoldlineError, UpstreamFailed
from foldline._base.people import USER_HEADER, Sender
from foldline._engine.api import Engine, core_of
from foldline._engine.exchange import BODY_HEADERS, Exchange, route
from foldline._engine.models.probes import Question, WindowFinder, headers_for
from foldline._engine.types import Origin, Transport

log = logging.getLogger("foldline")


class WrappedClient:
    """`http` is the SDK's HTTP library, and `inner` the original's client from it."""

    def __init__(self, http: Any, inner: Any, engine: Engine, owned: bool, base_url: str) -> None:
        self.http, self.inner = http, inner
        self._engine, self._owned, self._core = engine, owned, core_of(engine)
        self._origin = urlsplit(base_url)[:2]
        self._finder = WindowFinder(self._core.models, base_url)

    def client(self, methods: type, base: type, transport: type) -> Any:
        """A subclass of the library's client, as the SDKs demand. Its own transport is unused."""
        members = {"shared": self, "build_request": self.inner.build_request}
        made = type("FoldlineClient", (methods, base), members)
        return made(transport=transport(), trust_env=False, timeout=self.inner.timeout)

    def takes(self, request: Any) -> bool:
        if request.method != "POST" or not self._core.settings.enabled:
            return False
        if not route(request.url.path.rstrip("/")):
            return False
        if request.headers.get("authorization", "").startswith("AWS4-"):
            self._core.warn_once("requests signed for AWS cannot be changed, so none is")
            return False
        return True

    def start(
        self, request: Any, transport: Transport
    ) -> tuple[Exchange | None, Iterator[Question]]:
        """The exchange, unless the request must pass untouched, and what to ask before it."""
        routed, body = route(request.url.path.rstrip("/")), jsonutil.loads(request.content)
        assert routed
        wire, counting = routed
        headers = {name.decode(): value.decode("latin-1") for name, value in _passed_on(request)}
        origin = Origin(str(request.url), headers, Sender.of(request.headers), transport)
        exchange = Exchange.open(self._core, wire, body, origin, counting=counting)
        # `with_options` can give a copy another host, whose key must not go to the first.
        if not exchange or urlsplit(str(request.url))[:2] != self._origin:
            return exchange, iter(())
        return exchange, self._finder.questions(exchange.model)

    def question(self, request: Any, question: Question) -> Any:
        headers = headers_for(request.headers.multi_items())
        timeout = self.http.Timeout(question.seconds).as_dict()
        return self.http.Request(
            question.method,
            question.url,
            headers=headers,
            content=question.body,
            extensions={"timeout": timeout},
        )

    def round(self, request: Any, body: bytes) -> Any:
        sent = self.http.Request("POST", request.url, headers=_passed_on(request), content=body)
        # The same object, since an SDK may change a stream's time-out once it has begun.
        sent.extensions = request.extensions
        return sent

    def aside(self, request: Any, headers: Mapping[str, str], body: bytes, seconds: float) -> Any:
        """A call of Foldline's own to the endpoint of `request`."""
        raw = [(name.encode(), value.encode("latin-1")) for name, value in headers.items()]
        timeout = {"timeout": self.http.Timeout(seconds).as_dict()}
        return self.http.Request("POST", request.url, headers=raw, content=body, extensions=timeout)

    def response(self, request: Any, status: int, answer: Any, **body: Any) -> Any:
        headers = _passed_on(answer) if answer else {"content-type": "application/json"}
        return self.http.Response(status, headers=headers, request=request, **body)

    def refusal(self, request: Any, error: FoldlineError) -> Any:
        """As a response, so that the SDK raises what it would behind the proxy."""
        routed = route(request.url.path.rstrip("/"))
        assert routed
        log.warning("a request failed: %s", error)
        body = jsonutil.dumps(routed[0].error(error))
        return self.response(request, error.status, None, content=body)

    def close(self) -> None:
        if self._owned:
            self._engine.close()


class ResponseBody(ABC):
    """One exchange, as the body of its response. The transport's errors are left to the SDK."""

    def __init__(
        self, shared: WrappedClient, request: Any, exchange: Exchange, options: dict[str, Any]
    ) -> None:
        self._shared, self._request, self._exchange = shared, request, exchange
        self._options = options
        self._answer: Any = None
        self._chunks, self._first = self._run(), b""

    @abstractmethod
    def _run(self) -> Any:
        """A generator, sync or async, of the bytes for the client."""

    def _response(self, status: int) -> Any:
        response = self._shared.response(self._request, status, self._answer, stream=self)
        response.headers.update(self._exchange.headers)
        return response


def broke(error: BaseException, what: str = "the call for notes") -> UpstreamFailed:
    # Not the error's own text, which may quote a header.
    return UpstreamFailed(f"{what} broke ({type(error).__name__})")


def _passed_on(message: Any) -> list[tuple[bytes, bytes]]:
    pairs, dropped = message.headers.raw, (*BODY_HEADERS, USER_HEADER.lower())
    return [(k, v) for k, v in pairs if k.decode("latin-1").lower() not in dropped]
