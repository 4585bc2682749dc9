"""What the OS says of the process at the other end of a local connection."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

SOCKET_TABLES = (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))
_ESTABLISHED = "01"


def accounts(client_port: int, server_port: int) -> set[int]:
    """The user ids that own a connection. Only Linux says."""
    return {int(row[7]) for row in _sockets(client_port, server_port)}


def variable(client_port: int, server_port: int, name: str) -> str:
    """A variable as the client was started with it. It is empty if the OS does not say."""
    entries: list[bytes] = []
    with suppress(OSError, subprocess.SubprocessError):
        find = _from_proc if SOCKET_TABLES[0].exists() else _from_ps
        entries = find(client_port, server_port)
    pairs = (os.fsdecode(entry).partition("=") for entry in entries)
    return next((value for key, _, value in pairs if key == name), "")


def _from_proc(client_port: int, server_port: int) -> list[bytes]:
    wanted = {f"socket:[{row[9]}]" for row in _sockets(client_port, server_port)}
    # The client is usually among the newest processes.
    pids = {int(name) for name in os.listdir("/proc") if name.isdigit()} - {os.getpid()}
    for pid in sorted(pids, reverse=True):
        with suppress(OSError):
            # A descriptor may close meanwhile, which `realpath` tolerates.
            targets = map(os.path.realpath, Path(f"/proc/{pid}/fd").iterdir())
            if not wanted.isdisjoint(map(os.path.basename, targets)):
                return Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
    return []


def _from_ps(client_port: int, server_port: int) -> list[bytes]:
    listed = _output("lsof", "-nPt", f"-iTCP@127.0.0.1:{client_port}", "-sTCP:ESTABLISHED")
    pids = [pid.decode() for pid in listed if int(pid) != os.getpid()]
    # The environment follows the arguments, which may hold the same text.
    return _output("ps", "eww", pids[0])[::-1] if pids else []


def _output(*command: str) -> list[bytes]:
    return subprocess.run(command, capture_output=True, timeout=10).stdout.split()


def _sockets(client_port: int, server_port: int) -> list[list[str]]:
    """The client's end of the connection. Closed sockets are listed as root's, so skip them."""
    tables = (table.read_text() for table in SOCKET_TABLES if table.exists())
    rows = (line.split() for table in tables for line in table.split("\n"))
    wanted = f":{client_port:04X}", f":{server_port:04X}", _ESTABLISHED
    return [row for row in rows if row and (row[1][-5:], row[2][-5:], row[3]) == wanted]
