"""Download an untrusted URL: bounded in time and size, and never from a private address."""

import asyncio
import ipaddress
import logging
import socket
import string
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any
from urllib.parse import quote, urlsplit

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from ._options import Downloads

log = logging.getLogger("foldline")

Allows = Callable[[str, int], bool]

_HEADERS = {"Accept": "image/*", "Accept-Encoding": "identity", "User-Agent": "foldline"}
_MOST_REDIRECTS = 5
_TRANSIENT = (408, 425, 429)
# IPv6 networks whose last 32 bits are the IPv4 address that is really reached.
_EMBED_IPV4 = tuple(map(ipaddress.ip_network, ("::ffff:0:0/96", "64:ff9b::/96", "::/96")))


class _PermanentFailure(Exception):
    """A permanent failure, which is not retried."""


def download(url: str, rules: Downloads) -> bytes | None:
    def allows(host: str, port: int) -> bool:
        return rules.private_hosts or is_public(host)

    def run() -> bytes | None:
        # Unlike `asyncio.run`, this does not wait for a DNS look-up that has timed out.
        with closing(asyncio.new_event_loop()) as loop:
            return loop.run_until_complete(fetch(url, rules, allows))

    # The caller's thread may be running an event loop already.
    with ThreadPoolExecutor(1, "foldline-download") as thread:
        return thread.submit(run).result()


def is_public(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:  # Such as 127.1, which the system would accept.
        return False
    if isinstance(address, ipaddress.IPv6Address):
        if any(address in network for network in _EMBED_IPV4):
            address = ipaddress.IPv4Address(address.packed[-4:])
        elif address.is_site_local:
            return False
        else:
            address = address.sixtofour or address
    return address.is_global and not address.is_multicast and not address.is_reserved


async def fetch(url: str, rules: Downloads, allows: Allows) -> bytes | None:
    for attempt in range(rules.tries):
        await asyncio.sleep(rules.backoff * 2 ** (attempt - 1) if attempt else 0)
        try:
            return await asyncio.wait_for(_get(url, rules, allows), rules.timeout)
        except _PermanentFailure as error:
            cause = str(error)
            break
        except (ValueError, aiohttp.NonHttpUrlClientError, aiohttp.TooManyRedirects):
            cause = "its URL or a redirect is not valid"
            break
        except aiohttp.ClientResponseError as error:
            cause = f"status {error.status}"
            if error.status < 500 and error.status not in _TRANSIENT:
                break
        except (aiohttp.ClientError, OSError, TimeoutError) as error:
            cause = type(error).__name__
    # A URL may hold a token, so neither it nor an error's text is logged.
    log.warning("an image was not downloaded (%s), and stays a link", cause)
    return None


async def _get(url: str, rules: Downloads, allows: Allows) -> bytes:
    def guarded(target: tuple[Any, ...]) -> socket.socket:
        # Every connection is made here, so redirects and DNS rebinding cannot skip the check.
        family, kind, protocol, _, address = target
        if not allows(address[0], address[1]):
            raise _PermanentFailure("its address is private")
        return socket.socket(family, kind, protocol)

    connector = aiohttp.TCPConnector(
        resolver=_Resolver(rules.resolver) if rules.resolver else aiohttp.ThreadedResolver(),
        socket_factory=guarded,
        happy_eyeballs_delay=None,
    )
    async with (
        aiohttp.ClientSession(
            connector=connector, headers=_HEADERS, requote_redirect_url=False
        ) as session,
        session.get(
            _verbatim(url), max_redirects=_MOST_REDIRECTS, raise_for_status=True
        ) as response,
    ):
        data = bytearray()
        # aiohttp raises if the body falls short of its stated length.
        while max(response.content_length or 0, len(data)) <= rules.max_bytes:
            if not (chunk := await response.content.readany()):
                return bytes(data)
            data += chunk
        raise _PermanentFailure(f"it exceeds {rules.max_bytes:,.0f} bytes")


def _verbatim(url: str) -> URL:
    """aiohttp would normalise the URL, which breaks a signed one."""
    _, _, path, query, _ = urlsplit(url)
    target = quote(f"{path}?{query}" if query else path, safe=string.punctuation)
    return URL(f"{URL(url).with_path('')}{target}", encoded=True)


class _Resolver(AbstractResolver):
    def __init__(self, look_up: Callable[[str], Sequence[str]]) -> None:
        self._look_up = look_up

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        if not (addresses := await asyncio.to_thread(self._look_up, host)):
            raise _PermanentFailure("its host is unknown")
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for address in addresses
        ]

    async def close(self) -> None:
        pass
