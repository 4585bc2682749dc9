"""Fetch a URL that a stranger gave: bounded in time and size, and kept off private networks."""

import ipaddress
from concurrent.futures import ThreadPoolExecutor

from ._options import Downloads

# IPv6 networks whose last 32 bits name the IPv4 host that is really reached.
_CARRIERS = tuple(map(ipaddress.ip_network, ("::ffff:0:0/96", "64:ff9b::/96", "::/96")))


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
