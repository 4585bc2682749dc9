"""The inspector's routes and their security headers."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path

from aiohttp import web

from foldline._base import jsonutil
from foldline._base.errors import FoldlineError, Forbidden, NotFound, Unavailable
from foldline._base.jsonutil import Json
from foldline._engine import Core
from foldline._engine import report as _report
from foldline._serve.inspector import PREFIX, call, conversation, idle, life, listing, search
from foldline._serve.inspector.query import Query

READERS: dict[str, Callable[[Core, Query], Json]] = {
    "pulse": listing.pulse,
    "conversations": listing.conversations,
    "conversation": conversation.conversation,
    "call": call.call,
    "life": life.life,
    "original": call.original_of,
    "search": search.search,
    "jobs": idle.jobs,
    "memory": idle.memory,
    "memory/file": idle.memory_file,
    "memory/diff": idle.memory_diff,
}
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    # Trusted Types with no policy: the browser refuses to parse any string as HTML.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


class _ReadOnly(FoldlineError):
    status = 405
    code = "method_not_allowed"


def serves(path: str) -> bool:
    return path == PREFIX or path.startswith(f"{PREFIX}/")


async def answer(request: web.Request, admit: Callable[[], tuple[str, Core]]) -> web.Response:
    """`admit` checks the request's key or token, and returns its tenant and that one's core."""
    path = request.path.removeprefix(PREFIX)
    try:
        if request.method not in ("GET", "HEAD"):
            raise _ReadOnly("The inspector only reads.")
        if not path:
            # Relative, so that it works behind a reverse proxy's prefix too.
            return web.Response(status=307, headers={"Location": "_foldline/"})
        if not path.startswith("/api/"):
            return _static(path.removeprefix("/") or "index.html")
        _check_site(request.headers)
        (tenant, core), query = admit(), Query(request.query)
        if not (read := READERS.get(path.removeprefix("/api/"))):
            raise NotFound("The inspector has no such route.")
        whose = {"tenant": tenant}
        return _response(await asyncio.to_thread(lambda: jsonutil.dumps(read(core, query) | whose)))
    except FoldlineError as error:
        return _refusal(error)
    except Exception as error:
        return _refusal(Unavailable(_report.failure(error, "The inspector failed", logging.ERROR)))


def _check_site(headers: Mapping[str, str]) -> None:
    """Allow only same-origin GETs, which browsers send without an Origin header."""
    if "Origin" in headers or headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin"):
        raise Forbidden("Only the inspector's own pages may read it.")


@cache
def _files() -> dict[str, Path]:
    found = Path(__file__).with_name("static").iterdir()
    return {file.name: file for file in found if file.suffix in _TYPES}


def _static(name: str) -> web.Response:
    if not (file := _files().get(name)):
        raise NotFound("The inspector has no such file.")
    return _response(file.read_bytes(), _TYPES[file.suffix])


def _refusal(error: FoldlineError) -> web.Response:
    body = jsonutil.dumps({"error": {"message": str(error), "code": error.code}})
    return _response(body, status=error.status)


def _response(body: bytes, type: str = "application/json", status: int = 200) -> web.Response:
    return web.Response(
        status=status, body=body, content_type=type, charset="utf-8", headers=_HEADERS
    )
