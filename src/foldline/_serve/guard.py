"""Keep web pages out. Any site can make the user's browser send a request to loopback."""

import ipaddress
import re
from collections.abc import Mapping
from functools import lru_cache

from foldline._base.errors import Forbidden

_HOST = re.compile(r"(?:\[(.+)\]|([^:]+))(?::\d+)?")
# What llama.cpp and vLLM say, unasked for any key, of everyone's prompts and figures.
_SHARED = {"slots", "metrics"}


@lru_cache(16)
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_host(headers: Mapping[str, str]) -> None:
    """A page whose own name was pointed at 127.0.0.1 still sends that name as the Host."""
    match = _HOST.fullmatch(headers.get("Host", ""))
    if not match or not is_loopback(match[1] or match[2]):
        raise Forbidden("The Host header must name 127.0.0.1 or localhost.")


def check_origin(headers: Mapping[str, str]) -> None:
    # A browser leaves Origin off a plain GET, but says there who made it.
    if "Origin" in headers or headers.get("Sec-Fetch-Site", "none") != "none":
        raise Forbidden("Requests from web pages are refused (Origin or Sec-Fetch-Site is set).")


def check_private(path: str) -> None:
    """For a tenant's request that is to be relayed."""
    if shared := _SHARED.intersection(re.split(r"[/\\;]", path.lower())):
        raise Forbidden(f"The upstream's /{min(shared)} tells of other tenants, so is not relayed.")
