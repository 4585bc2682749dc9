"""The model's server: wait until it is up, and find the model's name and window."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp
from yarl import URL

from foldline._base import jsonutil
from foldline._base.errors import FoldlineError, Unreachable, UpstreamFailed
from foldline._base.http import json_headers, read_past
from foldline._base.jsonutil import Json, as_dict, as_dicts, as_text
from foldline._base.markup import one_line
from foldline._base.settings import PRESETS
from foldline._cli.agent.frontend import Frontend
from foldline._engine.api import Engine, core_of
from foldline._engine.models.limits import Window
from foldline._engine.models.probes import MAX_ANSWER_BYTES, WindowFinder, is_local
from foldline._engine.types import Origin
from foldline._serve.upstream import Upstream

_STARTUP_SECONDS = 30
_POLL_SECONDS = 0.25
_LISTING_SECONDS = 5
_LONGEST_REPLY = 16_384


class ModelLoading(UpstreamFailed):
    """llama.cpp listens before its model is loaded."""


class ModelServer:
    def __init__(self, engine: Engine, use_tools: bool, patience: float = _STARTUP_SECONDS) -> None:
        self.engine, self.use_tools, self._patience = engine, use_tools, patience
        self.core = core = core_of(engine)
        settings = core.settings
        if not settings.upstream:
            raise FoldlineError(
                "Say where the model is: --upstream takes the base URL of an OpenAI-style server, "
                f"or one of {', '.join(PRESETS)}."
            )
        self.url, self.model = settings.upstream, settings.model or ""
        self._local = is_local(self.url)
        self._upstream, self._finder = Upstream(self.url), WindowFinder(core.models, self.url)
        self._headers = json_headers(settings.upstream_key) | {"User-Agent": "foldline-chat"}
        self._chat_url = self._upstream.url(URL("/v1/chat/completions"))
        self.origin = Origin(str(self._chat_url), self._headers)
        self._up = False

    @property
    def window(self) -> Window | None:
        return self.core.models.window(self.model)

    @property
    def options(self) -> Json:
        """A request's fields other than its messages and tools."""
        options: Json = {"model": self.model, "stream": True}
        options["stream_options"] = {"include_usage": True}
        # An output limit reserves more room for the reply. Only local servers get one: hosted
        # APIs name the field differently, and have large windows.
        return options | ({"max_tokens": _LONGEST_REPLY} if self._local and self.window else {})

    def describe_window(self) -> str:
        return f"ctx: {self.window or 'not known yet'}"

    async def probe(self) -> None:
        """Find the model once, and its window every time: a restart may have changed it."""
        if not self._up:
            names = await self._list_models()
            self.model = self.core.settings.model or self._choose(names)
            self._up = True
        await self._upstream.ask(self._finder.questions(self.model), self._headers.items())

    async def wait(self, frontend: Frontend) -> None:
        """Wait for the server to start, with no time limit while it is loading its model."""
        deadline, window, told = time.monotonic() + self._patience, self.window, False
        while True:
            try:
                await self.probe()
                break
            except Unreachable:
                if not self._local or time.monotonic() > deadline:
                    raise
            except ModelLoading:
                pass
            if not told:
                await frontend.note(f"waiting for {self.url}")
            told = True
            await asyncio.sleep(_POLL_SECONDS)
        if self.window != window:
            await frontend.note(f"model: {self.model}, {self.describe_window()}")

    @asynccontextmanager
    async def post(self, body: bytes) -> AsyncIterator[aiohttp.ClientResponse]:
        try:
            async with self._upstream.request(
                "POST", self._chat_url, headers=self._headers, data=body
            ) as answer:
                yield answer
        except UpstreamFailed:
            self._up = False
            raise

    def error(self, status: int | None, error: Json | bytes) -> UpstreamFailed:
        """An error with the server's message, and advice for the user."""
        value = error if isinstance(error, dict) else as_dict(jsonutil.parsed(error))
        said = as_text(as_dict(value.get("error")).get("message") or value.get("error"))
        raw = error if isinstance(error, bytes) else jsonutil.dumps(error)
        said = one_line(said or raw.decode(errors="replace"), 500).rstrip(".")
        if said == "Loading model":
            self._up = False
            return ModelLoading("The server is loading its model.")
        advice = ""
        if status in (401, 403):
            advice = " Give its key in FOLDLINE_UPSTREAM_KEY."
        elif "not support tools" in said or "requires --jinja" in said:
            advice = " Use --no-tools with this model."
        opening = "The reply failed" if status == 200 else f"The server answered {status}"
        return UpstreamFailed(f"{opening}: {said or 'nothing'}.{advice}")

    async def aclose(self) -> None:
        await self._upstream.aclose()

    async def _list_models(self) -> list[str]:
        """With --model, any answer will do: some gateways list nothing."""
        url = self._upstream.url(URL("/v1/models"))
        timeout = aiohttp.ClientTimeout(total=_LISTING_SECONDS)
        async with self._upstream.request(
            "GET", url, headers=self._headers, timeout=timeout
        ) as answer:
            body = await read_past(answer, MAX_ANSWER_BYTES)
        if answer.status != 200:
            error = self.error(answer.status, body)
            if isinstance(error, ModelLoading) or (answer.status == 401 and not self.model):
                raise error
        listed = as_dicts(as_dict(jsonutil.parsed(body)).get("data"))
        return [name for each in listed if (name := as_text(each.get("id")))]

    def _choose(self, names: list[str]) -> str:
        names = [name for name in names if "embed" not in name.lower()]
        if not names:
            raise FoldlineError(f"{self.url} lists no model. Check the URL, or give --model.")
        # A hosted API's first model may be its most expensive.
        if len(names) > 1 and not self._local:
            raise FoldlineError(f"Choose a model with --model, such as {', '.join(names[:3])}.")
        return names[0]
