"""One HTTP request that can be broken off at any moment, which frees the server too."""

import asyncio
from collections.abc import Callable, Mapping

from foldline._base.errors import Unreachable, UpstreamFailed
from foldline._base.http import proxy_for, read_past

_MOST_BYTES = 16 * 2**20
_WATCH_SECONDS = 0.02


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
