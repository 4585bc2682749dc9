"""Admit each request, and answer those that are Foldline's own."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

from aiohttp import web
from yarl import URL

from foldline._base import jsonutil
from foldline._base.errors import FoldlineError, NotFound
from foldline._engine import Core
from foldline._engine.exchange import route
from foldline._serve import access, logs, metrics
from foldline._serve.forward import ClientLeft, is_anthropic, refusal
from foldline._serve.inspector import PREFIX, routes
from foldline._serve.listener import Listener
from foldline._serve.routing import Named, Router
from foldline._serve.status import Status
from foldline._serve.tenants import Tenants
from foldline._wire import WIRES


class NoWebSocket(FoldlineError):
    """This status makes Codex fall back to HTTP."""

    status = 426
    code = "websocket_not_supported"


@contextlib.asynccontextmanager
async def serving(
    cores: Tenants | Core,
    upstream_url: str | None,
    port: int,
    *,
    host: str = "127.0.0.1",
    token: str | None = None,
    named: Named | None = None,
    status: Status | None = None,
    keep_alive_seconds: float = 5,
    shutdown_seconds: float | None = None,
) -> AsyncIterator[str]:
    """Run the proxy, and give its address. Port 0 takes a free one.

    Without an upstream, only Foldline's own pages are served. Without keys, the inspector's data
    needs `token`, and with no token it is closed.
    """
    tenants = cores if isinstance(cores, Tenants) else Tenants.sole(cores)
    check_address(host, port, upstream_url, keyed=tenants.keyed)
    async with contextlib.AsyncExitStack() as stack:
        router = None
        if upstream_url or named:
            router = Router(upstream_url, named, keep_alive_seconds)
            stack.push_async_callback(router.aclose)

        def drain_seconds() -> float:
            return tenants.settings.drain_seconds if shutdown_seconds is None else shutdown_seconds

        listener = Proxy(tenants, router, token, status).listener
        port = await stack.enter_async_context(listener.open(host, port, drain_seconds))
        yield f"http://{f'[{host}]' if ':' in host else host}:{port}"


def check_address(host: str, port: int, upstream_url: str | None, *, keyed: bool) -> None:
    if not keyed and not access.is_loopback(host):
        raise FoldlineError(
            f"Anyone who can reach {host} could read every conversation, so listening there needs "
            "Foldline keys. In the settings file, under [keys], give each tenant one: "
            'team = "(16 random characters or more)".'
        )
    base = URL(upstream_url or "")
    own = {host, "localhost", *(["127.0.0.1"] if host in ("localhost", "0.0.0.0") else [])}
    if base.host in own and base.port == port:
        raise FoldlineError(
            f"The upstream {base} is the proxy's own address, so each request would go round for "
            "ever. Give the base URL that the client used before, or another --port."
        )


class Proxy:
    def __init__(
        self, tenants: Tenants, router: Router | None, token: str | None, status: Status | None
    ) -> None:
        self._tenants, self._router, self._token, self._status = tenants, router, token, status
        self._metrics = metrics.Metrics()
        tenants.watch(self._metrics.follow)
        self.listener = Listener(self._handle)

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        path, started = request.path.rstrip("/"), time.perf_counter()
        routed = route(path)
        tenant, status = "", ClientLeft.status
        try:
            # With keys, skip the Host check: a DNS-rebinding page has no key.
            if not self._tenants.keyed:
                access.check_host(request.headers)
            if (own := await self._own_page(request, path)) is not None:
                status = 0
                return own
            tenant, request = self._tenants.keys.admit(request)
            logs.tenant.set(tenant)
            with self._metrics.running.labels(tenant).track_inprogress():
                response = await self._forward(request, self._tenants.cores[tenant])
            status = response.status
            return response
        except Exception as error:
            error = error if isinstance(error, NoWebSocket) else refusal(error)
            wire = routed[0] if routed else WIRES["messages" if is_anthropic(request) else "chat"]
            body, status = jsonutil.dumps(wire.error(error)), error.status
            return web.Response(status=status, body=body, content_type="application/json")
        finally:
            if status:
                name, seconds = routed[0].name if routed else "other", time.perf_counter() - started
                self._metrics.requests.labels(tenant, name, status).inc()
                logs.event("request", route=name, status=status, seconds=round(seconds, 4))

    async def _own_page(self, request: web.Request, path: str) -> web.StreamResponse | None:
        def admit() -> tuple[str, Core]:
            if not self._tenants.keyed:
                access.check_token(request, self._token)
            tenant, _ = self._tenants.keys.admit(request)
            return tenant, self._tenants.cores[tenant]

        if self._status and path == f"{PREFIX}/api/status":
            admit()
            session = request.query.get("session")
            return web.json_response(await asyncio.to_thread(self._status.answer, session))
        if routes.serves(request.path):
            return await routes.answer(request, admit)
        if not path and not self._router:
            return web.Response(status=302, headers={"Location": f"{PREFIX}/"})
        access.check_origin(request.headers)
        if path == "/healthz":
            if self.listener.stopping:
                return web.json_response({"status": "stopping"}, status=503)
            return web.json_response({"status": "ok"})
        return await self._metrics_page(request) if path == "/metrics" else None

    async def _metrics_page(self, request: web.Request) -> web.Response:
        cores = self._tenants.current
        if not (everything := self._tenants.keys.is_operator(request)):
            tenant, _ = self._tenants.keys.admit(request)
            cores = {tenant: self._tenants.cores[tenant]}
        page = await asyncio.to_thread(self._metrics.page, cores, everything=everything)
        return web.Response(body=page, headers={"Content-Type": metrics.CONTENT_TYPE})

    async def _forward(self, request: web.Request, core: Core) -> web.StreamResponse:
        if not self._router:
            raise NotFound(f"This server has no upstream, and serves only {PREFIX}/.")
        if "websocket" in request.headers.get("Upgrade", "").lower():
            raise NoWebSocket("WebSocket is not supported; use HTTP.")
        if self._tenants.keyed:
            access.check_private(request.path)
        elif core.settings.memory:
            await access.check_owner(request)
        return await self._router.send(request, core, self._tenants.keyed)
