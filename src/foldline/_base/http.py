"""Helpers for outgoing HTTP requests."""

import urllib.request
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from pydantic import SecretStr

from foldline._base.errors import FoldlineError

if TYPE_CHECKING:
    import aiohttp


def bearer(key: SecretStr | None) -> dict[str, str]:
    return {"Authorization": f"Bearer {key.get_secret_value().strip()}"} if key else {}


def json_headers(key: SecretStr | None) -> dict[str, str]:
    return {"Content-Type": "application/json"} | bearer(key)


async def read_past(response: "aiohttp.ClientResponse", most: int) -> bytes:
    """Read the body, but stop once it exceeds `most` bytes."""
    body = bytearray()
    while len(body) <= most and (chunk := await response.content.readany()):
        body += chunk
    return bytes(body)


def proxy_for(url: str) -> str | None:
    """Not aiohttp's `trust_env`, which would add passwords from ~/.netrc."""
    parts = urlsplit(url)
    host, proxies = parts.hostname or "", urllib.request.getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or host in ("127.0.0.1", "localhost", "::1"):
        return None
    if any(map(urllib.request.proxy_bypass, (host, parts.netloc.rpartition("@")[2]))):
        return None
    if proxy.lower().startswith("socks"):
        raise FoldlineError(
            f"Cannot reach {host} through a SOCKS proxy. Set {parts.scheme.upper()}_PROXY to an "
            "HTTP proxy, or add the host to NO_PROXY."
        )
    return proxy if "://" in proxy else f"http://{proxy}"
