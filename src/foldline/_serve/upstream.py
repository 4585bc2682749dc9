"""The one server that requests go to, and what of a request and a response passes through."""

import asyncio
import re
import socket
from collections.abc import AsyncIterator, Collection, Iterable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any
from urllib.parse import unquote

import aiohttp
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from foldline._base.errors import FoldlineError, Unreachable, UpstreamFailed
from foldline._base.http import proxy_for, read_past
from foldline._base.people import USER_HEADER
from foldline._engine.exchange import BODY_HEADERS
from foldline._engine.models.probes import MAX_ANSWER_BYTES, Question, headers_for

Headers = Collection[tuple[str, str]]

_HOP_BY_HOP = {
    "connection",
    "expect",
    "host",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
}
# Dropped from a model call, whose answer aiohttp negotiates and decodes itself.
ENCODING_HEADERS = (*BODY_HEADERS, "accept-encoding")
_CONNECT_SECONDS = 10
# A login token or a gateway's cookie can outgrow aiohttp's 8 KB.
MAX_HEADER_BYTES = 2**16
# What Ollama, LM Studio, llama.cpp and vLLM serve beside /v1, not under it.
_ROOT_PATHS = (
    *("/api", "/props", "/slots", "/health", "/version", "/lora-adapters"),
    *("/tokenize", "/detokenize", "/apply-template", "/completion", "/infill"),
)
# The connections that this task's request has opened. aiohttp's tracing would cost every call.
_opened: ContextVar[list[aiohttp.AddrInfoType]] = ContextVar("opened")


def passed_on(headers: CIMultiDictProxy[str], also_drop: Collection[str] = ()) -> CIMultiDict[str]:
    named = [name.strip().lower() for name in headers.get("Connection", "").split(",")]
    dropped = {*_HOP_BY_HOP, *named, *also_drop, USER_HEADER.lower()}
    return CIMultiDict((k, v) for k, v in headers.items() if k.lower() not in dropped)


class Upstream:
    def __init__(self, base_url: str) -> None:
        self.base = URL(base_url)
        self._session = aiohttp.ClientSession(
            proxy=proxy_for(base_url),
            connector=aiohttp.TCPConnector(limit=0, socket_factory=_new_socket),
            cookie_jar=aiohttp.DummyCookieJar(),
            # A local model may take many minutes to read a prompt. The client decides how long.
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
            skip_auto_headers=("User-Agent", "Accept", "Content-Type"),
            max_field_size=MAX_HEADER_BYTES,
        )

    async def aclose(self) -> None:
        await self._session.close()

    def url(self, target: URL, anthropic: bool = False) -> URL:
        """Where a path on the proxy leads. The host is always the upstream's.

        The proxy's `/v1` stands for the base URL, so a client may be given the proxy's address
        with or without it. But Anthropic's clients add /v1 to a base URL themselves.
        """
        path, base = target.raw_path, self.base.raw_path.rstrip("/")
        if ".." in re.split(r"[/\\;]", unquote(path)):
            raise FoldlineError("A path must not hold '..'.")
        if anthropic and path.startswith("/v1/v1/"):
            path = path.removeprefix("/v1")
        if base and _is_under(path, base):
            path = path.removeprefix(base)
        elif _is_under(path, "/v1"):
            if base.endswith("/v1") or (base and not anthropic):
                path = path.removeprefix("/v1")
        elif any(_is_under(path, root) for root in _ROOT_PATHS):
            base = base.removesuffix("/v1")
        query = f"?{target.raw_query_string}" if target.raw_query_string else ""
        return URL(f"{self.base.origin()}{base}/{path.removeprefix('/')}{query}", encoded=True)

    async def ask(self, questions: Iterable[Question], headers: Headers = ()) -> None:
        """Run the probes for a model's window. A failed probe is left unanswered."""
        for question in questions:
            url = URL(question.url, encoded=True)
            try:
                async with (
                    asyncio.timeout(question.seconds),
                    self.request(
                        question.method, url, headers=headers_for(headers), data=question.body
                    ) as answer,
                ):
                    question.answer = await read_past(answer, MAX_ANSWER_BYTES)
            except Unreachable:
                pass
            except (TimeoutError, UpstreamFailed):
                question.gave_up = True

    @asynccontextmanager
    async def request(
        self, method: str, url: URL, **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Redirects are passed to the client, so that Foldline sends no key to another host."""
        try:
            async with await self._send(method, url, options) as response:
                yield response
        except aiohttp.ClientConnectorError as error:
            cause = error.os_error.strerror or type(error.os_error).__name__
            raise Unreachable(f"Cannot reach the upstream {self.base}: {cause}.") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            # The error's own text may hold the URL, and a query may hold a key.
            cause = type(error).__name__
            raise UpstreamFailed(f"The connection to {self.base} failed ({cause}).") from None

    async def _send(self, method: str, url: URL, options: dict[str, Any]) -> aiohttp.ClientResponse:
        send = partial(self._session.request, method, url, allow_redirects=False, **options)
        opened: list[aiohttp.AddrInfoType] = []
        _opened.set(opened)
        try:
            return await send()
        except aiohttp.ClientConnectorError:
            raise  # Looking up the host may fail before any socket is opened.
        except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError):
            # A server may close a keep-alive connection as it is reused; llama.cpp often does.
            # Never retry on a new connection: the server read the call, and might bill it twice.
            if opened or not isinstance(options.get("data"), bytes | None):
                raise
            return await send()


def _new_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    _opened.get().append(address)
    return socket.socket(*address[:3])


def _is_under(path: str, folder: str) -> bool:
    return (path + "/").startswith(folder + "/")
