"""Send a request upstream: a model call goes through an exchange, and anything else is relayed."""

import asyncio
import contextlib
import logging
import re
import traceback
from collections.abc import Callable
from typing import TypeVar

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from foldline._base import jsonutil
from foldline._base.errors import FoldlineError, Unavailable
from foldline._base.people import Sender
from foldline._engine import Core
from foldline._engine.exchange import Exchange, route
from foldline._engine.models.probes import WindowFinder
from foldline._engine.types import Origin
from foldline._serve import body as bodies
from foldline._serve.ownership import Ownership
from foldline._serve.upstream import ENCODING_HEADERS, Upstream, passed_on

log = logging.getLogger("foldline")

T = TypeVar("T")

_DRAIN_SECONDS = 0.05
# Model calls in formats that have no wire, by the end of their path.
_OTHER_FORMATS = {
    "Gemini's": re.compile(r":(streamG|g)enerateContent$"),
    "Vertex AI's": re.compile(r":(streamR|r)awPredict$"),
    "Bedrock's": re.compile(r"/model/.+/(converse|invoke)[a-z-]*$"),
    "Ollama's own": re.compile(r"/api/(chat|generate)$"),
    "Cohere's": re.compile(r"/v[12]/chat$"),
    "the text completions": re.compile(r"(?<!/chat)/completions?$"),
}
_NOT_FOLDED = (
    "model calls in {} format are relayed untouched: nothing is folded, stored or counted. "
    "Foldline folds Chat Completions, Messages and Responses"
)


class ClientLeft(FoldlineError):
    # nginx's status for a client that hung up. It is only recorded, and never sent.
    status = 499


def refusal(error: Exception) -> FoldlineError:
    """Log a failure, and return the error to send to the client."""
    if isinstance(error, FoldlineError):
        log.warning("a request failed: %s", error)
        return error
    # Not the error's own text, which may quote a header.
    name, frames = type(error).__name__, "".join(traceback.format_tb(error.__traceback__))
    log.error("a request failed with an internal error (%s):\n%s", name, frames.rstrip())
    return Unavailable(f"An internal error occurred ({name}).")


def is_anthropic(request: web.Request) -> bool:
    return "anthropic-version" in request.headers or "/v1/messages/" in f"{request.path}/"


class Forwarder:
    """Serves one upstream. With a `scope`, what is learnt of its models is kept under that."""

    def __init__(self, upstream: Upstream, keep_alive_seconds: float, scope: str = "") -> None:
        self._scope = scope
        self._upstream, self._keep_alive_seconds = upstream, keep_alive_seconds
        self._finders: dict[Core, WindowFinder] = {}

    async def aclose(self) -> None:
        await self._upstream.aclose()

    async def send(
        self, request: web.Request, core: Core, target: URL, sole: bool, keyed: bool
    ) -> web.StreamResponse:
        """`sole` says that the client's own automatic compaction is off."""
        url, path = self._upstream.url(target, is_anthropic(request)), target.path.rstrip("/")
        folds = request.method == "POST" and core.settings.enabled
        routed = route(path) if folds else None
        ownership = Ownership.of(core, request.method, path) if keyed else None
        if folds and not routed:
            for name, pattern in _OTHER_FORMATS.items():
                if pattern.search(path[-500:]):
                    core.warn_once(_NOT_FOLDED.format(name))
        if not routed and not ownership:
            return await self._relay(request, url, request.content if request.body_exists else None)

        raw, encoding = await bodies.read(request), request.headers.get("Content-Encoding", "")
        sender = Sender.of(request.headers)._replace(upstream=self._scope)
        sender = sender._replace(agent="") if sole else sender
        origin = Origin(str(url), passed_on(request.headers, ENCODING_HEADERS), sender)
        if core not in self._finders:
            self._finders[core] = WindowFinder(
                core.models.at(self._scope), str(self._upstream.base)
            )

        def start() -> Exchange | None:
            body = jsonutil.loads(bodies.decode(raw, encoding)) if raw or routed else {}
            if ownership:
                ownership.check(jsonutil.as_dict(body))
            if not routed:
                return None
            return Exchange.open(core, routed[0], body, origin, counting=routed[1])

        if not (exchange := await asyncio.to_thread(start)):
            return await self._relay(request, url, raw or None, ownership)
        questions = self._finders[core].questions(exchange.model)
        await self._upstream.ask(questions, passed_on(request.headers).items())
        seconds = self._keep_alive_seconds
        return await ProxiedCall(request, exchange, self._upstream, url, seconds, ownership).run()

    async def _relay(
        self,
        request: web.Request,
        url: URL,
        data: bytes | aiohttp.StreamReader | None,
        ownership: Ownership | None = None,
    ) -> web.StreamResponse:
        headers = passed_on(request.headers)
        if ownership:
            headers["Accept-Encoding"] = "identity"
        response = web.StreamResponse()
        try:
            async with self._upstream.request(
                request.method,
                url,
                headers=headers,
                data=data,
                auto_decompress=False,
                skip_auto_headers=("Accept-Encoding",),
            ) as answer:
                response.set_status(answer.status, answer.reason)
                response.headers.extend(passed_on(answer.headers))
                await response.prepare(request)
                async for chunk in answer.content.iter_any():
                    if ownership:
                        await ownership.feed(chunk)
                    await response.write(chunk)
        except Exception:
            if not response.prepared:
                raise
            # Abort the connection, or the client would take the partial body as complete.
            if request.transport:
                request.transport.abort()
        return response


class ProxiedCall:
    """Moves one exchange's bytes between the client and the upstream."""

    def __init__(
        self,
        request: web.Request,
        exchange: Exchange,
        upstream: Upstream,
        url: URL,
        keep_alive_seconds: float,
        ownership: Ownership | None,
    ) -> None:
        self._request, self._exchange, self._upstream = request, exchange, upstream
        self._url, self._ownership, self._keep_alive_seconds = url, ownership, keep_alive_seconds
        self._headers = passed_on(request.headers, ENCODING_HEADERS)
        self._headers.setdefault("Content-Type", "application/json")
        self._answer_headers: CIMultiDict[str] = CIMultiDict()
        self._response: web.StreamResponse | None = None
        self._keep_alive_task: asyncio.Task[None] | None = None
        # Keep-alives may carry sequence numbers, so send none while a thread concludes a round.
        self._send_lock = asyncio.Lock()
        self._step: asyncio.Task[object] | None = None

    async def run(self) -> web.StreamResponse:
        exchange = self._exchange
        try:
            while not exchange.done and (body := await self._in_thread(exchange.next_request)):
                await self._round(body)
        except Exception as error:
            self._answer_headers = CIMultiDict({"Content-Type": "application/json"})
            async with self._send_lock:
                await self._send(await self._in_thread(exchange.fail, refusal(error)))
        except asyncio.CancelledError:
            self._abandon()
            raise
        finally:
            if self._keep_alive_task:
                self._keep_alive_task.cancel()
        assert self._response is not None
        return self._response

    async def _in_thread(self, step: Callable[..., T], *arguments: object) -> T:
        """Run a step that blocks, so that one conversation's fold does not stall other streams."""
        self._step = step_task = asyncio.create_task(asyncio.to_thread(step, *arguments))
        return await asyncio.shield(step_task)

    def _abandon(self, _: object = None) -> None:
        """Record that the client has left, once no other thread is using the exchange."""
        if self._step and not self._step.done():
            self._step.add_done_callback(self._abandon)
        elif not self._exchange.done:
            left = ClientLeft("The client's connection closed before the reply was complete.")
            asyncio.get_running_loop().run_in_executor(None, self._exchange.abandon, left)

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
                if exchange.stream_ended:
                    break
            async with self._send_lock:
                await self._send(await self._in_thread(exchange.conclude))
            if exchange.streaming and not exchange.done and not self._keep_alive_task:
                self._keep_alive_task = asyncio.create_task(self._keep_alive())
            # A connection is reused only once its body has been read to the end.
            with contextlib.suppress(TimeoutError, aiohttp.ClientError):
                await asyncio.wait_for(answer.content.read(), _DRAIN_SECONDS)

    async def _send(self, data: bytes) -> None:
        status, headers = self._exchange.status, self._answer_headers
        if status is None:
            return
        if self._ownership:
            await self._ownership.feed(data)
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
            # The client disconnected. Do not report that as an upstream failure.
            raise asyncio.CancelledError from None

    async def _keep_alive(self) -> None:
        """A hidden round sends the client nothing, and it may time out on a silent stream."""
        while True:
            await asyncio.sleep(self._keep_alive_seconds)
            async with self._send_lock:
                if not self._exchange.done:
                    await self._send(self._exchange.keep_alive)
