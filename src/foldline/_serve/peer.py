"""Which OS account opened a loopback connection. Only Linux says, in its table of sockets."""

import asyncio
import os
from pathlib import Path
from weakref import WeakSet

from aiohttp import web

from foldline._base.errors import Forbidden

_TABLES = (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))
_ESTABLISHED = "01"
_admitted: "WeakSet[asyncio.Transport]" = WeakSet()


async def check_owner(request: web.Request) -> None:
    """Without keys, a call is sent the owner's memory, so it must come from the owner or root."""
    transport = request.transport
    if not _TABLES[0].exists() or transport in _admitted:
        return
    if transport:
        ports = transport.get_extra_info("peername")[1], transport.get_extra_info("sockname")[1]
        accounts = await asyncio.to_thread(_accounts, *ports)
        if accounts and accounts <= {0, os.geteuid()}:
            _admitted.add(transport)
            return
    raise Forbidden(
        "This Foldline has a memory, so it serves only the OS account that runs it. "
        "To share it, give each account a key with the setting `keys`."
    )


def _accounts(client_port: int, server_port: int) -> set[int]:
    """A closed socket is listed as root's, so only established ones count."""
    rows = (
        line.split()
        for table in _TABLES
        if table.exists()
        for line in table.read_text().split("\n")
    )
    wanted = f":{client_port:04X}", f":{server_port:04X}", _ESTABLISHED
    return {int(row[7]) for row in rows if row and (row[1][-5:], row[2][-5:], row[3]) == wanted}
