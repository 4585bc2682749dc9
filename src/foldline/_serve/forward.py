"""Send a request upstream: a model call goes through an exchange, and anything else is relayed."""

import asyncio
from collections.abc import Iterable
from itertools import chain

import aiohttp
from aiohttp import web
from yarl import URL

from foldline._base import jsonutil
from foldline._base.people import Sender
from foldline._engine import Core
from foldline._engine.exchange import Exchange, route
from foldline._engine.models.probes import Finder, Question
from foldline._engine.types import Origin
from foldline._serve import body as bodies
from foldline._serve.call import Call
from foldline._serve.upstream import ENCODING_HEADERS, Upstream, passed_on
from foldline._wire.base import Wire


def is_anthropic(request: web.Request) -> bool:
    return "anthropic-version" in request.headers or "/v1/messages/" in f"{request.path}/"


class Forwarder:
    def __init__(self, upstream: Upstream, keep_alive_seconds: float) -> None:
        self._upstream, self._keep_alive_seconds = upstream, keep_alive_seconds
        self._finders: dict[Core, Finder] = {}

    async def send(self, request: web.Request, core: Core) -> web.StreamResponse:
        url = self._upstream.url(request.rel_url, is_anthropic(request))
        routed = route(request.path.rstrip("/"))
        if routed and request.method == "POST" and core.settings.enabled:
            return await self._call(request, core, url, *routed)
        return await self._relay(request, url, request.content if request.body_exists else None)

    async def _call(
        self, request: web.Request, core: Core, url: URL, wire: Wire, counting: bool
    ) -> web.StreamResponse:
        raw, encoding = await bodies.read(request), request.headers.get("Content-Encoding", "")
        headers = passed_on(request.headers, ENCODING_HEADERS)
        origin = Origin(str(url), headers, Sender.of(request.headers))
        if core not in self._finders:
            self._finders[core] = Finder(core.models, str(self._upstream.base))

        def start() -> tuple[Exchange, Iterable[Question]] | None:
            body = jsonutil.loads(bodies.decode(raw, encoding))
            if not (exchange := Exchange.open(core, wire, body, origin, counting=counting)):
                return None
            questions = self._finders[core].questions(exchange.model)
            if first := next(questions, None):
                return exchange, chain([first], questions)
            exchange.next_request()  # Made now, it spares the call a second trip to a thread.
            return exchange, ()

        if not (started := await asyncio.to_thread(start)):
            return await self._relay(request, url, raw)
        exchange, questions = started
        if questions:
            await self._upstream.ask(questions, passed_on(request.headers).items())
        return await Call(request, exchange, self._upstream, url, self._keep_alive_seconds).run()

    async def _relay(
        self, request: web.Request, url: URL, data: bytes | aiohttp.StreamReader | None
    ) -> web.StreamResponse:
        response = web.StreamResponse()
        try:
            async with self._upstream.request(
                request.method,
                url,
                headers=passed_on(request.headers),
                data=data,
                auto_decompress=False,
                skip_auto_headers=("Accept-Encoding",),
            ) as answer:
                response.set_status(answer.status, answer.reason)
                response.headers.extend(passed_on(answer.headers))
                await response.prepare(request)
                async for chunk in answer.content.iter_any():
                    await response.write(chunk)
        except Exception:
            if not response.prepared:
                raise
            # Ending it cleanly would pass half a body off as the whole.
            if request.transport:
                request.transport.abort()
        return response
