"""Choose a request's upstream by its path, among those that the user has named."""

from collections.abc import Callable, Mapping

from aiohttp import web
from yarl import URL

from foldline._base import paths
from foldline._base.errors import NotFound
from foldline._engine import Core
from foldline._serve.access import check_meant_for
from foldline._serve.forward import Forwarder
from foldline._serve.upstream import Upstream

# Gives each upstream's base URL by its name. More may be named while the proxy runs.
Named = Callable[[], Mapping[str, str]]


class Router:
    def __init__(self, default: str | None, named: Named | None, keep_alive_seconds: float) -> None:
        self._named, self._keep_alive_seconds = named, keep_alive_seconds
        self._forwarders: dict[str, Forwarder] = {}
        self._urls: dict[str, str] = {}
        self._default = Forwarder(Upstream(default), keep_alive_seconds) if default else None

    async def aclose(self) -> None:
        for forwarder in filter(None, (self._default, *self._forwarders.values())):
            await forwarder.aclose()

    async def send(self, request: web.Request, core: Core, keyed: bool) -> web.StreamResponse:
        target = request.rel_url
        if self._named and (match := paths.NAMED.match(target.raw_path)):
            path, query = target.raw_path[match.end() :] or "/", target.raw_query_string
            target = URL.build(path=path, query_string=query, encoded=True)
            forwarder = self._for(name := match["name"], self._named)
            if match["marks"] is not None:
                await check_meant_for(request, match["marks"], self._urls[name])
            return await forwarder.send(request, core, target, bool(match["sole"]), keyed)
        if not self._default:
            raise NotFound(
                f"Each upstream is served under {paths.PREFIX}NAME. `foldline start` lists them."
            )
        return await self._default.send(request, core, target, False, keyed)

    def _for(self, name: str, named: Named) -> Forwarder:
        if name not in self._forwarders:
            # Never fall back on another upstream: the request holds this one's key.
            if not (url := named().get(name)):
                raise NotFound(
                    "No upstream has the name in this path. `foldline start` lists them."
                )
            self._urls[name] = url
            self._forwarders[name] = Forwarder(Upstream(url), self._keep_alive_seconds, scope=url)
        return self._forwarders[name]
