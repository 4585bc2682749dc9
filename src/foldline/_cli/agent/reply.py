"""One model reply: drive an exchange against the server, and show the text as it streams."""

import asyncio
from collections.abc import Awaitable, Callable

from foldline._base import jsonutil
from foldline._base.errors import FoldlineError, Unreachable
from foldline._base.jsonutil import Json, as_dict, as_dicts, as_text
from foldline._cli.agent.bridge import in_thread
from foldline._cli.agent.chats import WIRE
from foldline._cli.agent.frontend import Frontend
from foldline._cli.agent.server import ModelLoading, ModelServer
from foldline._engine.exchange import Exchange
from foldline._wire import sse
from foldline._wire.base import RECALL_NAMES

_QUIET_SECONDS = 2


class StreamedReply:
    """Keeps the partial reply if the stream is cancelled or fails."""

    def __init__(self, server: ModelServer, frontend: Frontend) -> None:
        self._core, self._server, self._front = server.core, server, frontend
        self._splitter = sse.Splitter()
        # Assembles the deltas. The exchange has already removed the recall calls.
        self._reader = WIRE.reply(RECALL_NAMES)
        self._reader.begin()
        self._done = False

    @property
    def message(self) -> Json:
        return self._reader.answer().items[0]

    @property
    def complete(self) -> bool:
        return self._done and self._reader.answer().complete

    async def fetch(self, prepare: Callable[[], Awaitable[Json]]) -> None:
        """Build the request only once the server is up, since it needs the model's name."""
        await self._server.wait(self._front)
        try:
            await self._exchange(await prepare())
        except (Unreachable, ModelLoading):  # The server may be restarting with a new window.
            if self._reader.answer().shown:
                raise
            await self._server.wait(self._front)
            await self._exchange(await prepare())

    async def _exchange(self, request: Json) -> None:
        core, server = self._core, self._server
        exchange = await in_thread(lambda: Exchange.open(core, WIRE, request, server.origin))
        assert exchange  # The agent's own requests are never of a kind that is relayed.
        try:
            await self._rounds(exchange)
        except FoldlineError as error:
            await asyncio.to_thread(exchange.fail, error)
            raise

    async def _rounds(self, exchange: Exchange) -> None:
        core, server = self._core, self._server
        while body := await self._next_request(exchange):
            if exchange.prepared and exchange.prepared.report and core.settings.show_stats:
                await self._front.note(exchange.prepared.report)
            async with server.post(body) as answer:
                exchange.begin(answer.status, answer.content_type)
                async for chunk in answer.content.iter_any():
                    await self._receive(exchange.feed(chunk))
                    if exchange.stream_ended:
                        break
            rest = await in_thread(exchange.conclude)
            if exchange.streaming:
                await self._receive(rest)
            elif exchange.done:
                await self._receive_whole(exchange.status, rest)

        final, window = self._reader.answer(), server.window
        if final.error:
            raise server.error(200, final.error)
        if final.usage:
            await self._front.count(final.usage, window.tokens if window else None)
        self._done = True

    async def _next_request(self, exchange: Exchange) -> bytes | None:
        async def explain() -> None:
            await asyncio.sleep(_QUIET_SECONDS)
            if self._core.settings.wait_for_summary:
                await self._front.note("waiting for a summary")

        explaining = asyncio.create_task(explain())
        try:
            return await in_thread(exchange.next_request, stop=self._core.idle.interrupt)
        finally:
            explaining.cancel()

    async def _receive(self, data: bytes) -> None:
        for event in self._splitter.feed(data):
            if not self._reader.ended:
                self._reader.relay(event)
                await self._show(event.json(), "delta")

    async def _receive_whole(self, status: int | None, data: bytes) -> None:
        """An error response, or the reply of a server that does not stream."""
        body = as_dict(jsonutil.parsed(data))
        if status != 200 or not body.get("choices"):
            raise self._server.error(status, data)
        self._reader.take(body)
        await self._show(body, "message")

    async def _show(self, body: Json, field: str) -> None:
        for choice in as_dicts(body.get("choices")):
            said = as_dict(choice.get(field))
            if thought := as_text(said.get("reasoning_content") or said.get("reasoning")):
                await self._front.think(thought)
            if text := as_text(said.get("content") or said.get("refusal")):
                await self._front.say(text)
