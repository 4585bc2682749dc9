"""The pages at `/_foldline/`: static files that hold no data, and JSON that only reads."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from aiohttp import web

    from foldline._engine import Core

PREFIX = "/_foldline"


def serves(path: str) -> bool:
    return path == PREFIX or path.startswith(f"{PREFIX}/")


async def handle(
    request: "web.Request", core_for: Callable[[], Awaitable["Core"]]
) -> "web.StreamResponse":
    """`core_for` checks the request's key or token, and gives its tenant's core."""
    from foldline._serve.inspector import routes

    return await routes.answer(request, request.path.removeprefix(PREFIX), core_for)
