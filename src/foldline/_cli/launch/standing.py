"""The standing proxy: one background process, and the record of what it serves and for whom."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import platformdirs
from filelock import FileLock

from foldline._base import paths, proxies
from foldline._base.errors import FoldlineError
from foldline._base.proxies import Proxy
from foldline._cli.options import Flags

# `run` sets this variable, and what `setup` installed then stands aside.
UNDER_RUN = "UNDER_FOLDLINE_RUN"

_START_SECONDS, _STOP_SECONDS, _POLL_SECONDS = 45, 10, 0.05
_LOG_BYTES = 2**20


@dataclass
class Record:
    """Only its owner can read it: it holds a copy of each file that `setup` changed."""

    port: int = 0
    upstreams: list[str] = field(default_factory=list)
    # Those of the last `foldline start`, with `config` among them.
    flags: dict[str, Any] = field(default_factory=dict)
    # By agent: its file's `path`, and its text `before` and `after`. None is no file.
    setups: dict[str, dict[str, Any]] = field(default_factory=dict)


def read() -> Record:
    try:
        return Record(**json.loads(_file().read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return Record()
    except (OSError, ValueError, TypeError) as error:
        raise FoldlineError(f"Cannot read {_file()}: {error}") from None


@contextmanager
def changing() -> Iterator[Record]:
    """One command at a time, so that two agents that start together start one proxy."""
    try:
        proxies.folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        held = FileLock(proxies.folder() / "standing.lock").acquire()
    except OSError as error:
        raise FoldlineError(f"Cannot write in {proxies.folder()}: {error.strerror}.") from None
    with held:
        before = asdict(record := read())
        yield record
        if asdict(record) != before:
            proxies.write_atomically(_file(), json.dumps(asdict(record), indent=1).encode())


def named() -> dict[str, str]:
    return {paths.name_of(url): url for url in read().upstreams}


def add(urls: Iterable[str]) -> None:
    with changing() as record:
        for url in urls:
            if (urlsplit(url).port, urlsplit(url).hostname) in (
                (record.port, "127.0.0.1"),
                (record.port, "localhost"),
            ):
                raise FoldlineError(f"{url} is the standing proxy itself. Give the real upstream.")
            record.upstreams += [] if url in record.upstreams else [url]


def running() -> Proxy | None:
    ours = (proxy for proxy in proxies.known() if proxy.command == "start")
    return next((proxy for proxy in ours if proxy.sessions("") is not None), None)


def ensure(flags: Flags | None = None, *, remember: bool = False) -> Proxy:
    """The standing proxy, started if need be. Without flags, it takes those remembered."""
    given = _given(flags) if flags else {}
    port = given.pop("port", None)
    with changing() as record:
        moves = port is not None and port != str(record.port)
        if proxy := running():
            if moves or (given and given != record.flags):
                raise FoldlineError(
                    "The standing proxy is running already, and cannot take these flags. "
                    "Leave them out, or run `foldline stop` first."
                )
            return proxy
        if moves and record.setups:
            raise FoldlineError(
                f"Port {record.port} is where {', '.join(record.setups)} will call. To move, "
                "first run `foldline setup AGENT --undo`."
            )
        record.flags = given if remember else record.flags
        proxy = _spawn(record.flags | given | {"port": port or record.port or None})
        record.port = urlsplit(proxy.address).port or 0
        return proxy


def start(flags: Flags) -> int:
    from foldline._base.settings import Files, load

    config = flags.config or Files.find(None).trusted
    settings = load(flags.values, os.environ, Files(config)).settings
    ensure(flags, remember=True)
    add(filter(None, [settings.upstream]))
    proxies.print_status()
    address = f"http://127.0.0.1:{read().port}"
    served = [(url, paths.through(address, url)) for url in read().upstreams]
    served += [(url, address + paths.PREFIX + name) for name, url in settings.upstreams.items()]
    for url, base in served:
        print(f"For {url}, give clients the base URL {base}")
    if not served:
        print("It has no upstream yet. Run `foldline setup AGENT`, or give --upstream.")
    print(f"The log is {_log()}")
    return 0


def start_for_agent() -> str:
    """What to tell the agent's user, if it fails."""
    try:
        if not os.environ.get(UNDER_RUN):
            ensure()
    except FoldlineError as error:
        return (
            f"This agent is pointed at Foldline, which could not start. {error} "
            "Mend that, or run `foldline setup AGENT --undo`."
        )
    return ""


def stop() -> None:
    with changing() as record:
        if not (proxy := running()):
            print("The standing proxy is not running.")
            return
        os.kill(proxy.pid, signal.SIGTERM)
        deadline = time.monotonic() + _STOP_SECONDS
        while proxy.sessions("") is not None:
            if time.monotonic() > deadline:
                raise FoldlineError(f"Process {proxy.pid} has not stopped. See {_log()}.")
            time.sleep(_POLL_SECONDS)
    print("The standing proxy has stopped.")
    for agent in record.setups:
        when = (
            "as it starts. An open one waits for `foldline start`"
            if agent == "codex"
            else "by itself"
        )
        print(f"{agent} still points at it, and will start it again {when}.")
    if record.setups:
        print("`foldline setup AGENT --undo` ends that.")


def _given(flags: Flags) -> dict[str, Any]:
    """The flags that were given, for a process that starts in another folder."""
    given = {name: value for name, value in flags.values.items() if value and name != "upstream"}
    given |= {"config": str(flags.config)} if flags.config else {}
    for name in given.keys() & {"store", "memory", "config"}:
        if given[name] != ":memory:" and "://" not in given[name]:
            given[name] = os.path.abspath(os.path.expanduser(given[name]))
    return given


def _spawn(values: dict[str, Any]) -> Proxy:
    log = _log()
    try:
        log.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if log.exists() and log.stat().st_size > _LOG_BYTES:
            log.replace(log.with_suffix(".log.1"))
        with open(log, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as output:
            begins = output.tell()
            child = subprocess.Popen(
                [sys.executable, "-P", "-m", __spec__.name],
                cwd=proxies.folder(),  # No project's foldline.toml applies.
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
                creationflags=getattr(subprocess, "DETACHED_PROCESS", 0),
            )
        # Not as arguments, which other accounts can read: a store's URL may hold a password.
        assert child.stdin
        with child.stdin:
            child.stdin.write(json.dumps(values).encode())
    except OSError as error:
        raise FoldlineError(f"Cannot start the standing proxy: {error}") from None
    deadline = time.monotonic() + _START_SECONDS
    while not (proxy := running()):
        if child.poll() is not None or time.monotonic() > deadline:
            child.kill()
            said = log.read_bytes()[begins:].decode(errors="replace").strip()[-1000:]
            raise FoldlineError(said or f"The standing proxy did not start. See {log}.")
        time.sleep(_POLL_SECONDS)
    return proxy


def _serve() -> None:
    from foldline._cli import service

    values = json.load(sys.stdin) | {"host": "127.0.0.1"}
    config = values.pop("config", None)
    flags = Flags(values, Path(config) if config else None)
    try:
        if flags.settings().keys:
            raise FoldlineError("The standing proxy is one person's. With `keys`, use `serve`.")
        service.serve(flags, named)
    except FoldlineError as error:
        sys.exit(str(error))


def _file() -> Path:
    return proxies.folder() / "standing.json"


def _log() -> Path:
    return platformdirs.user_log_path("foldline") / "standing.log"


if __name__ == "__main__":
    _serve()
