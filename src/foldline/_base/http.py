"""Helpers for outgoing HTTP requests."""

import urllib.request
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from pydantic import SecretStr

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
    host = parts.hostname or ""
    direct = host in ("127.0.0.1", "localhost", "::1") or urllib.request.proxy_bypass(host)
    return None if direct else urllib.request.getproxies().get(parts.scheme)
