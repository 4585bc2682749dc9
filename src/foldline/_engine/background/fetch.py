"""One HTTP request that can be broken off at any moment, which frees the server too."""

import asyncio
import urllib.request
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from pydantic import SecretStr

from foldline._base.errors import Unreachable, UpstreamFailed

if TYPE_CHECKING:
    import aiohttp

_MOST_BYTES = 16 * 2**20
_WATCH_SECONDS = 0.02


def bearer(key: SecretStr | None) -> dict[str, str]:
    return {"Authorization": f"Bearer {key.get_secret_value().strip()}"} if key else {}


def json_headers(key: SecretStr | None) -> dict[str, str]:
    return {"Content-Type": "application/json"} | bearer(key)


async def read_past(response: "aiohttp.ClientResponse", most: int) -> bytes:
    """The body. Of one that is longer than `most` bytes, just enough to show that."""
    body = bytearray()
    while len(body) <= most and (chunk := await response.content.readany()):
        body += chunk
    return bytes(body)


def proxy_for(url: str) -> str | None:
    """Not aiohttp's `trust_env`, which would add passwords from ~/.netrc."""
    parts = urlsplit(url)
    host = parts.hostname or ""
    direct = host in ("127.0.0.1", "localhost", "::1") or urllib.request.proxy_bypass(host)
    return None if direct else urllib.request.getproxies().get(parts.scheme)


def fetch(
    url: str,
    headers: Mapping[str, str],
    body: bytes | None,
    seconds: float,
    watch: Callable[[], None],
) -> tuple[int, bytes]:
    """The status and the body. `watch` is called all the while, and may raise to end the wait."""

    async def watched() -> tuple[int, bytes]:
        task = asyncio.create_task(_fetch(url, headers, body, seconds))
        while not task.done():
            watch()
            await asyncio.wait([task], timeout=_WATCH_SECONDS)
        return task.result()

    return asyncio.run(watched())


async def _fetch(
    url: str, headers: Mapping[str, str], body: bytes | None, seconds: float
) -> tuple[int, bytes]:
    import aiohttp

    method = "GET" if body is None else "POST"
    try:
        async with (
            asyncio.timeout(seconds),
            aiohttp.ClientSession(proxy=proxy_for(url), timeout=aiohttp.ClientTimeout()) as session,
            # A redirect would carry the key elsewhere.
            session.request(method, url, headers=headers, data=body, allow_redirects=False) as got,
        ):
            if len(heard := await read_past(got, _MOST_BYTES)) > _MOST_BYTES:
                raise UpstreamFailed(f"the summariser's reply exceeds {_MOST_BYTES >> 20} MiB")
            return got.status, heard
    except TimeoutError:
        raise UpstreamFailed(f"the summariser gave no answer in {seconds:g} s") from None
    except aiohttp.ClientConnectorError:
        raise Unreachable("the summariser cannot be reached") from None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        # Not the error's own text, which may quote a header.
        raise UpstreamFailed(f"the call of the summariser broke ({type(error).__name__})") from None
