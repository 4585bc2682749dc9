"""`foldline serve` and `foldline worker`, the long-running commands."""

import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import AsyncExitStack, ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from foldline._base.errors import FoldlineError
from foldline._cli import options

if TYPE_CHECKING:
    from foldline._base.settings import Loaded, Settings
    from foldline._serve.tenants import Tenants

log = logging.getLogger("foldline")

Host = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS",
        help="The address to listen on: 127.0.0.1 by default. Any beyond loopback needs the "
        "setting `keys`.",
    ),
]
Port = Annotated[
    str | None, typer.Option(metavar="N", help="The port: 8484 by default, or 0 for a free one.")
]
Once = Annotated[bool, typer.Option("--once", help="Stop when no job is due.")]

_POLL_SECONDS = 1
_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# Threads mostly wait for the store, so their number does not follow the CPU count.
_THREADS = 32


class Service:
    """A long-running command's tenants, log, and settings that reload with their files."""

    def __init__(self, config: Path | None, flags: Mapping[str, Any]) -> None:
        from foldline._base import settings as _settings
        from foldline._serve import logs

        self._files, self._flags = _settings.Files.find(config), flags
        loaded = _settings.load(flags, os.environ, self._files)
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
    def running(self) -> Iterator["Tenants"]:
        from foldline._serve import logs
        from foldline._serve.reload import Reloader
        from foldline._serve.tenants import Tenants

        with ExitStack() as stack:
            tenants = stack.enter_context(closing(Tenants(self.settings)))
            tenants.watch(logs.follow)
            if paths := self._files.paths:
                stack.enter_context(Reloader(tenants, paths, self._reload).running())
            yield tenants

    def announce(self, what: str, tenants: "Tenants", **facts: str) -> None:
        """Print the start-up banner, or log it as an event if the log is JSON."""
        from foldline._serve import logs

        stores = {name: core.store.path for name, core in tenants.current.items()}
        facts["settings"] = str(self._files)
        if self.settings.log_format == "json":
            logs.event(what, **facts, stores=stores)
            return
        facts |= {f"store of {name}" if name else "store": path for name, path in stores.items()}
        print("\n".join([what, *(f"  {name}: {fact}" for name, fact in facts.items())]), flush=True)

    def _reload(self) -> "Settings":
        from foldline._base import settings as _settings

        loaded = _settings.load(self._flags, os.environ, self._files)
        self._warn(loaded)
        return loaded.settings

    def _warn(self, loaded: "Loaded") -> None:
        for warning in loaded.warnings:
            if warning not in self._warned:
                log.warning("%s", warning)
        self._warned = loaded.warnings


def serve(
    upstream: options.Upstream = None,
    host: Host = None,
    port: Port = None,
    window: options.Window = None,
    store: options.StorePath = None,
    mode: options.Mode = None,
    summarizer: options.Summarizer = None,
    summarizer_model: options.SummarizerModel = None,
    memory: options.MemoryFolder = None,
    config: options.Config = None,
) -> None:
    """Run the proxy. Point your client's base URL at it and change nothing else."""
    import asyncio

    from foldline._base.settings import PRESETS
    from foldline._serve.server import check_address

    flags = {"upstream": upstream, "host": host, "port": port, "window": window, "mode": mode}
    flags |= {"summarizer": summarizer, "summarizer_model": summarizer_model}
    service = Service(config, flags | {"store": store, "memory": memory})
    settings = service.settings
    if not settings.upstream:
        raise FoldlineError(
            "Say where requests go: --upstream takes the base URL that your client used before, "
            f"or one of {', '.join(PRESETS)}."
        )
    check_address(settings.host, settings.port, settings.upstream, keyed=bool(settings.keys))
    with service.running() as tenants:
        asyncio.run(_serve(service, tenants, settings.upstream))


async def _serve(service: Service, tenants: "Tenants", upstream: str) -> None:
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    from foldline._base import tokenizer
    from foldline._serve.inspector.link import new_token, published
    from foldline._serve.server import serving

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
    token = None if tenants.keyed else new_token()
    async with AsyncExitStack() as stack:
        proxy = serving(tenants, upstream, settings.port, host=settings.host, token=token)
        address = await stack.enter_async_context(proxy)
        link = stack.enter_context(published(address, token))
        service.announce(
            f"Foldline is at {address}/v1",
            tenants,
            upstream=upstream,
            ctx=await _window(upstream, settings.window),
            inspector=link.public if settings.log_format == "json" else link.for_stream(sys.stdout),
        )
        await stop.wait()


async def _window(upstream_url: str, configured: int | None) -> str:
    from foldline._engine.models.probes import Search
    from foldline._serve.upstream import Upstream

    if configured:
        return f"{configured} (config)"
    upstream, search = Upstream(upstream_url), Search(upstream_url, "")
    try:
        await upstream.ask(search)
    finally:
        await upstream.close()
    return str(search.window or "not known yet; it is looked for at each model's first call")


def worker(
    once: Once = False,
    store: options.StorePath = None,
    summarizer: options.Summarizer = None,
    summarizer_model: options.SummarizerModel = None,
    memory: options.MemoryFolder = None,
    config: options.Config = None,
) -> None:
    """Run every tenant's idle jobs, apart from the proxies. Any number may run at once."""
    flags = {"summarizer": summarizer, "summarizer_model": summarizer_model, "run_jobs": False}
    service = Service(config, flags | {"store": store, "memory": memory})
    url = service.settings.summarizer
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


def _run_round_robin(tenants: "Tenants", stop: threading.Event, once: bool) -> bool:
    """Run one job for each tenant, so that none waits behind another's queue."""
    from foldline._serve import logs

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
