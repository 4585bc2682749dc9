"""The HTTP client for helper models: the summariser, embeddings and captions.

Callers block, on any thread. The requests run on one background event loop, so a caller can
cancel one at any moment, which frees the server too.
"""

import asyncio
import threading
import time
import weakref
from collections.abc import Callable, Mapping
from concurrent import futures
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from foldline._base import forking, jsonutil
from foldline._base.errors import Unavailable, Unreachable, UpstreamFailed
from foldline._base.http import proxy_for, read_past
from foldline._base.jsonutil import Json
from foldline._engine.types import Transport

if TYPE_CHECKING:
    from aiohttp import ClientSession
    from anyio.from_thread import BlockingPortal

_MOST_BYTES = 16 * 2**20
_WATCH_SECONDS = 0.02
_LONGEST_PAUSE = 60

# Called repeatedly while a request waits. It raises to cancel the request.
Watch = Callable[[], None]


@dataclass
class Endpoint:
    # The subject of error messages, such as "the summariser".
    name: str
    url: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    # OpenAI's newer models refuse `max_tokens`, and many other servers know nothing else.
    limit_field: str = "max_tokens"
    # The only way there, if the user's own HTTP client has to be used.
    transport: Transport | None = field(default=None, repr=False)


class Backoff:
    """The pause after a helper model fails. It doubles with each failure, until a success."""

    def __init__(self, first: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._first, self._clock = first, clock
        self._seconds = self._until = 0.0

    @property
    def paused(self) -> bool:
        return self._clock() < self._until

    @property
    def failing(self) -> bool:
        """Whether the last call failed. Callers log only the first failure of an outage."""
        return self._seconds > 0

    def fail(self) -> float:
        """Start a pause, and return its length."""
        self._seconds = min(max(self._seconds * 2, self._first), _LONGEST_PAUSE)
        self._until = self._clock() + self._seconds
        return self._seconds

    def succeed(self) -> None:
        self._seconds = 0


class HelperClient:
    """The loop starts with the first request, and again in a forked child."""

    def __init__(self) -> None:
        self._lock = forking.lock()
        self._loop: _Loop | None = None
        self._closed = False
        forking.in_child(self, HelperClient._forked)

    def _forked(self) -> None:
        # The child shares the loop's selector and sockets, so closing them would break the parent.
        if self._loop:
            self._loop.stop.detach()
        self._loop = None

    def close(self) -> None:
        """Cancel the requests in flight, and refuse new ones."""
        with self._lock:
            self._closed = True
            if self._loop:
                self._loop.stop()

    def post(
        self, to: Endpoint, body: Json, seconds: float, watch: Watch | None = None
    ) -> tuple[int, bytes]:
        """Send JSON. If a 400 asks for `max_completion_tokens`, use that name from then on."""
        sent = {to.limit_field if key == "max_tokens" else key: body[key] for key in body}
        status, answer = self.request(to, jsonutil.dumps(sent), seconds, watch)
        if status == 400 and "max_tokens" in sent and b"max_completion_tokens" in answer:
            to.limit_field = "max_completion_tokens"
            return self.post(to, body, seconds, watch)
        return status, answer

    def request(
        self, to: Endpoint, body: bytes | None, seconds: float, watch: Watch | None = None
    ) -> tuple[int, bytes]:
        """The status and body of a POST, or of a GET if there is no body."""
        if watch:
            watch()
        if to.transport and body and watch:
            return to.transport(to.headers, body, seconds, watch)
        with self._lock:
            if self._closed:
                raise Unavailable("The engine is closed.")
            loop = self._loop = self._loop or _Loop()
            future = loop.portal.start_task_soon(_send, loop.session, to, body, seconds)
        try:
            while watch and not futures.wait([future], _WATCH_SECONDS).done:
                watch()
            return future.result()
        except futures.CancelledError:
            raise Unavailable("The engine is closed.") from None
        finally:
            future.cancel()


class _Loop:
    """An event loop and a session, on a daemon thread.

    Not `start_blocking_portal`: when that generator is finalised, at exit or in a forked child,
    it waits for a thread that no longer runs.
    """

    def __init__(self) -> None:
        started: futures.Future[tuple[BlockingPortal, ClientSession]] = futures.Future()
        thread = threading.Thread(target=_run, args=(started,), name="foldline-http", daemon=True)
        thread.start()
        self.portal, self.session = started.result()
        # An engine that is dropped without `close` leaves no thread behind.
        self.stop = weakref.finalize(self, _stop, self.portal, thread)
        self.stop.atexit = False


def _run(started: "futures.Future[tuple[BlockingPortal, ClientSession]]") -> None:
    async def serve() -> None:
        import aiohttp
        from anyio.from_thread import BlockingPortal

        session = aiohttp.ClientSession(
            # No keep-alive: llama.cpp often closes a connection as it is reused, losing the call.
            connector=aiohttp.TCPConnector(limit=0, force_close=True),
            # Requests carry different users' credentials, so they must share no cookies.
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
        )
        async with session, BlockingPortal() as portal:
            started.set_result((portal, session))
            await portal.sleep_until_stopped()

    try:
        asyncio.run(serve())
    except Exception as error:
        started.set_exception(error)


def _stop(portal: "BlockingPortal", thread: threading.Thread) -> None:
    with suppress(RuntimeError):  # The garbage collector may call this on the loop's own thread.
        portal.start_task_soon(portal.stop, True)
        thread.join(timeout=2)


async def _send(
    session: "ClientSession", to: Endpoint, body: bytes | None, seconds: float
) -> tuple[int, bytes]:
    import aiohttp

    try:
        async with (
            asyncio.timeout(seconds),
            session.request(
                "GET" if body is None else "POST",
                to.url,
                headers=to.headers,
                data=body,
                proxy=proxy_for(to.url),
                allow_redirects=False,  # A redirect would carry the key elsewhere.
            ) as response,
        ):
            if len(answer := await read_past(response, _MOST_BYTES)) > _MOST_BYTES:
                raise UpstreamFailed(f"{to.name}'s reply exceeds {_MOST_BYTES >> 20} MiB")
            return response.status, answer
    except TimeoutError:
        raise UpstreamFailed(f"{to.name} gave no answer in {seconds:g} s") from None
    except aiohttp.ClientConnectorError:
        raise Unreachable(f"{to.name} cannot be reached") from None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        # Not the error's own text, which may quote a header.
        raise UpstreamFailed(f"the call of {to.name} broke ({type(error).__name__})") from None
