"""Find this account's running proxies, and print their figures.

A status line runs after every reply, so this imports little: no settings, store or HTTP library.
"""

import json
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

import platformdirs

from foldline._base.errors import FoldlineError

_SECONDS = 5
_NOT_RUNNING = "Foldline is not running. `foldline start` starts it."


class Proxy(NamedTuple):
    # The one that started it: start, run or serve.
    command: str
    address: str
    pid: int
    token: str
    proof: str
    # A link that holds no token.
    inspector: str

    def sessions(self, session: str | None = None) -> list[dict[str, Any]] | None:
        """None unless this very process answers."""
        url, query = (
            urlsplit(self.address),
            "" if session is None else urlencode({"session": session}),
        )
        head = f"Host: {url.netloc}\r\nX-Foldline-Key: {self.token}\r\n\r\n"
        with (
            suppress(OSError, ValueError, LookupError, TypeError),
            socket.create_connection((url.hostname, url.port or 80), _SECONDS) as connection,
            connection.makefile("rb") as stream,
        ):
            connection.sendall(f"GET /_foldline/api/status?{query} HTTP/1.0\r\n{head}".encode())
            answer = json.loads(stream.read(2**20).partition(b"\r\n\r\n")[2])
            if answer["proof"] == self.proof:
                return list(answer["sessions"])
        return None


def folder() -> Path:
    return platformdirs.user_state_path("foldline")


def write_atomically(path: Path, content: bytes, mode: int = 0o600) -> None:
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.chmod(mode)
        draft.replace(path)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise FoldlineError(f"Cannot write {path}: {error.strerror}.") from None


@contextmanager
def listed(proxy: Proxy) -> Iterator[None]:
    file = folder() / f"proxy-{urlsplit(proxy.address).port}.json"
    content = json.dumps(proxy).encode()
    with suppress(FoldlineError):  # A service may have no home, and must start all the same.
        write_atomically(file, content)
    try:
        yield
    finally:
        with suppress(OSError):
            # A new process may have taken the port while this process finished its calls.
            if file.read_bytes() == content:
                file.unlink()


def known() -> Iterator[Proxy]:
    """One that was killed is still listed, and does not answer."""
    for file in sorted(folder().glob("proxy-*.json")):
        with suppress(OSError, ValueError, TypeError):
            yield Proxy(*json.loads(file.read_bytes()))


def status(line: bool) -> int:
    """`foldline status`. Returns its exit status."""
    if not line:
        return 0 if print_status() else 3
    print(status_line(sys.stdin.buffer.read() if sys.stdin else b""))
    return 0


def status_line(given: bytes) -> str:
    """Claude Code gives its session as JSON."""
    try:
        session = str(json.loads(given)["session_id"])
    except (ValueError, LookupError, TypeError):
        return "Foldline: --line needs JSON with a session_id on standard input."
    answers = [found for proxy in known() if (found := proxy.sessions(session)) is not None]
    if figures := next(filter(None, answers), None):
        return f"Foldline: {_figures(figures[0])}"
    return "Foldline: no call yet" if answers else _NOT_RUNNING


def print_status() -> bool:
    """Returns whether any proxy is running."""
    running = [(proxy, found) for proxy in known() if (found := proxy.sessions()) is not None]
    for proxy, sessions in running:
        print(f"Foldline is at {proxy.address} (`foldline {proxy.command}`, process {proxy.pid})")
        direct = f"{proxy.address}/_foldline/#token={proxy.token}"
        print(f"  inspector: {direct if sys.stdout.isatty() else proxy.inspector}")
        for each in sessions:
            print(f"  {each['conversation']} {each['model']!a}: {_figures(each)}")
    if not running:
        print(_NOT_RUNNING)
    return bool(running)


def _figures(session: dict[str, Any]) -> str:
    view, window, saved = session["view"], session["window"], session["saved"] or 0
    size = f"{view / 1000:,.0f}k"
    size += f" of {window / 1000:,.0f}k ({view / window:.0%})" if window else ", window unknown"
    bill = f"saved about {saved:.0%}" if saved >= 0.005 else "no saving yet"
    bill = f"about {-saved:.0%} dearer" if saved <= -0.005 else bill
    counts = ((session["folds"], "fold"), (session["recall_calls"], "recall"))
    return ", ".join([f"view {size}", *(f"{n} {noun}{'s' * (n != 1)}" for n, noun in counts), bill])
