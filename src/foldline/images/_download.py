"""Fetch a URL that a stranger gave: bounded in time and size, and kept off private networks."""

import ipaddress
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from ._checks import MB, amount, whole

# IPv6 networks whose last 32 bits name the IPv4 host that is really reached.
_CARRIERS = tuple(map(ipaddress.ip_network, ("::ffff:0:0/96", "64:ff9b::/96", "::/96")))


@dataclass(frozen=True, slots=True, kw_only=True)
class Downloads:
    tries: int = 3
    timeout: float = 15
    """Seconds for one try, from the look-up of the name to the last byte."""
    backoff: float = 0.5
    """Seconds before the second try. Each later wait is twice as long."""
    max_bytes: float = 50 * MB
    failure_seconds: float = 60
    """How long a URL that failed is not asked for again."""
    private_hosts: bool = False
    resolver: Callable[[str], Sequence[str]] | None = None
    """Gives a host name's addresses, in place of the system."""

    def __post_init__(self) -> None:
        whole("tries", self.tries, 1, 10)
        amount("timeout", self.timeout)
        amount("backoff", self.backoff, zero=True)
        amount("max_bytes", self.max_bytes)
        amount("failure_seconds", self.failure_seconds, zero=True)


def is_public(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:  # Such as 127.1, which the system would accept.
        return False
    if isinstance(address, ipaddress.IPv6Address):
        if any(address in network for network in _CARRIERS):
            address = ipaddress.IPv4Address(address.packed[-4:])
        elif address.is_site_local:
            return False
        else:
            address = address.sixtofour or address
    return address.is_global and not address.is_multicast and not address.is_reserved


def download(url: str, rules: Downloads) -> bytes | None:
    import asyncio

    from ._http import fetch

    def allows(host: str, port: int) -> bool:
        return rules.private_hosts or is_public(host)

    def run() -> bytes | None:
        # Unlike `asyncio.run`, this does not wait for a look-up that has timed out.
        loop = asyncio.new_event_loop()
        try:
            return loop.run_until_complete(fetch(url, rules, allows))
        finally:
            loop.close()

    # The caller's thread may have a loop of its own.
    with ThreadPoolExecutor(1, "foldline-download") as thread:
        return thread.submit(run).result()
