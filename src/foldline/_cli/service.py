"""What `serve`, `worker` and `inspect` run: a process that holds every tenant open."""

import asyncio
import gc
import logging
import os
import secrets
import signal
import sys
import threading
import webbrowser
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import (
    ExitStack,
    aclosing,
    asynccontextmanager,
    closing,
    contextmanager,
    suppress,
)
from typing import Any

from foldline._base import paths, proxies, tokenizer
from foldline._base import settings as _settings
from foldline._base.errors import FoldlineError
from foldline._base.settings import PRESETS, Loaded, Settings
from foldline._cli.options import Flags
from foldline._cli.output import notes_line
from foldline._engine import Core
from foldline._engine.models.probes import Search
from foldline._serve import logs
from foldline._serve.inspector.link import Link, published
from foldline._serve.reload import Reloader
from foldline._serve.routing import Named
from foldline._serve.server import check_address, serving
from foldline._serve.status import Status
from foldline._serve.tenants import Tenants
from foldline._serve.upstream import Upstream
from foldline._store.tenants import SOLE, stored

log = logging.getLogger("foldline")

_POLL_SECONDS = 1
_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# Threads mostly wait for the store, so their number does not follow the CPU count.
_THREADS = 32


class Service:
    """A long-running command's tenants, log, and settings that reload with their files."""

    def __init__(self, flags: Flags, **fixed: Any) -> None:
        self._files, self._flags = _settings.Files.find(flags.config), flags.values | fixed
        loaded = _settings.load(self._flags, os.environ, self._files)
        # Starting anyway would serve without the authentication that the file asks for.
        if "keys" in loaded.ignored:
            raise FoldlineError(
                f"Not starting: {self._files.untrusted} sets {', '.join(loaded.ignored)}, and a "
                "working folder's file is not trusted with those. If it is yours, add "
                f"--config {_settings.FILE_NAME} to the command. If not, start in another folder."
            )
        self.settings = loaded.settings
        logs.start(self.settings.log_format)
        self._warned: list[str] = []
        self._warn(loaded)
        if self.settings.summarizer == "upstream" and not self.settings.run_jobs:
            raise FoldlineError(
                "A worker cannot use the summarizer `upstream`: a client's key is never stored, so "
                "only the proxy that saw it can. Give a base URL, or leave the jobs to the proxies."
            )

    @contextmanager
    def running(self) -> Iterator[Tenants]:
        with ExitStack() as stack:
            tenants = stack.enter_context(closing(Tenants(self.settings)))
            tenants.watch(logs.follow)
            if paths := self._files.paths:
                stack.enter_context(Reloader(tenants, paths, self._reload).running())
            yield tenants

    def announce(self, what: str, tenants: Tenants, **facts: str) -> None:
        """Print the start-up banner, or log it as an event if the log is JSON."""
        stores = {name: core.store.path for name, core in tenants.current.items()}
        facts["settings"] = str(self._files)
        if self.settings.log_format == "json":
            logs.event(what, **facts, stores=stores)
            return
        facts |= {f"store of {name}" if name else "store": path for name, path in stores.items()}
        print("\n".join([what, *(f"  {name}: {fact}" for name, fact in facts.items())]), flush=True)

    def _reload(self) -> Settings:
        loaded = _settings.load(self._flags, os.environ, self._files)
        self._warn(loaded)
        return loaded.settings

    def _warn(self, loaded: Loaded) -> None:
        for warning in loaded.warnings:
            if warning not in self._warned:
                log.warning("%s", warning)
        self._warned = loaded.warnings


@asynccontextmanager
async def serving_linked(
    cores: Tenants | Core, upstream: str | None, port: int, command: str = "", **options: Any
) -> AsyncIterator[Link]:
    """Run the proxy, and publish the link to its inspector. Without keys, that holds a token.

    Given the `command` that started it, a proxy without keys is listed for `foldline status`.
    """
    token = None if isinstance(cores, Tenants) and cores.keyed else secrets.token_hex(24)
    status = None
    if token and command:
        status = Status(cores.cores[SOLE] if isinstance(cores, Tenants) else cores)
    async with serving(cores, upstream, port, token=token, status=status, **options) as address:
        with published(address, token) as link, ExitStack() as stack:
            if token and status:
                entry = proxies.Proxy(
                    command, address, os.getpid(), token, status.proof, link.public
                )
                stack.enter_context(proxies.listed(entry))
            yield link


def serve(flags: Flags, standing: Named | None = None) -> None:
    """The standing proxy has upstreams beside those of the settings, and none at its root."""
    service = Service(flags)
    settings = service.settings
    if not (settings.upstream or settings.upstreams or standing):
        raise FoldlineError(
            "Say where requests go: --upstream takes the base URL that your client used before, "
            f"or one of {', '.join(PRESETS)}."
        )
    for url in (settings.upstream, *settings.upstreams.values()):
        check_address(settings.host, settings.port, url, keyed=bool(settings.keys))
    with service.running() as tenants:
        asyncio.run(_serve(service, tenants, standing))


async def _serve(service: Service, tenants: Tenants, standing: Named | None) -> None:
    settings, stop, loop = service.settings, asyncio.Event(), asyncio.get_running_loop()
    loop.set_default_executor(ThreadPoolExecutor(_THREADS))
    tokenizer.load()
    gc.freeze()  # Objects from start-up live for good, so collections need not visit them.

    def stop_gracefully() -> None:
        """Let requests in flight finish. A second signal kills the process."""
        stop.set()
        for number in _SIGNALS:
            loop.remove_signal_handler(number)
            signal.signal(number, signal.SIG_DFL)

    for number in _SIGNALS:
        with suppress(NotImplementedError):  # Windows raises KeyboardInterrupt instead.
            loop.add_signal_handler(number, stop_gracefully)

    def named() -> dict[str, str]:
        return {**(standing() if standing else {}), **settings.upstreams}

    upstream, command = (None, "start") if standing else (settings.upstream, "serve")
    async with serving_linked(
        tenants, upstream, settings.port, command, host=settings.host, named=named
    ) as link:
        facts = {f"{link.address}{paths.PREFIX}{name}": url for name, url in named().items()}
        if upstream:
            facts |= {"upstream": upstream, "ctx": await _window(upstream, settings.window)}
        service.announce(
            f"Foldline is at {link.address}{'/v1' if upstream else ''}",
            tenants,
            **facts,
            notes=notes_line(settings),
            inspector=link.public if settings.log_format == "json" else link.for_stream(sys.stdout),
        )
        await stop.wait()


async def _window(upstream_url: str, configured: int | None) -> str:
    if configured:
        return f"{configured} (config)"
    async with aclosing(Upstream(upstream_url)) as upstream:
        await upstream.ask(search := Search(upstream_url, ""))
    return str(search.window or "not known yet; it is looked for at each model's first call")


def worker(flags: Flags, once: bool) -> None:
    service = Service(flags, run_jobs=False)
    url = service.settings.named_summarizer
    if not url and not service.settings.memory:
        raise FoldlineError("There are no idle jobs without --summarizer or --memory.")
    stop = threading.Event()

    def stop_gracefully(*_: object) -> None:
        """Let the running job finish. A second signal kills the process."""
        stop.set()
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_DFL)

    for number in _SIGNALS:
        signal.signal(number, stop_gracefully)
    with service.running() as tenants:
        service.announce("Foldline's worker is running", tenants, summarizer=url or "none")
        while not stop.is_set():
            if not _run_round_robin(tenants, stop, once):
                if once:
                    return
                stop.wait(_POLL_SECONDS)


def _run_round_robin(tenants: Tenants, stop: threading.Event, once: bool) -> bool:
    """Run one job for each tenant, so that none waits behind another's queue."""
    worked = False
    for name, core in tenants.current.items():
        logs.tenant.set(name)
        try:
            worked |= not stop.is_set() and core.jobs.run_one()
        except FoldlineError as error:
            if once:
                raise
            core.warn_once(f"{error} The worker keeps trying")
    return worked


def inspect(flags: Flags, port: int, browser: bool) -> None:
    service = Service(flags, run_jobs=False)
    stored(service.settings, None)  # Refuses a mistyped path, which opening would create.
    with service.running() as tenants:
        show(tenants, port, browser)


def show(cores: Tenants | Core, port: int, browser: bool) -> None:
    """Serve the pages on loopback until the user stops it."""
    # Ctrl-C and SIGTERM are the normal ways to stop, so both exit with status 0.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        asyncio.run(_show(cores, port, browser))


async def _show(cores: Tenants | Core, port: int, browser: bool) -> None:
    async with serving_linked(cores, None, port, shutdown_seconds=1) as link:
        print(f"The inspector is at {link.for_stream(sys.stdout)}", flush=True)
        print("Press Ctrl-C to stop.", flush=True)
        if browser and sys.stdout.isatty() and _has_desktop():
            # Leave the token out: other accounts can read the browser's command line.
            threading.Thread(target=webbrowser.open, args=(link.public,), daemon=True).start()
        await asyncio.Event().wait()


def _has_desktop() -> bool:
    """Without a desktop, a text browser would take over the terminal."""
    return sys.platform != "linux" or bool(os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"})
