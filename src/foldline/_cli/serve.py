"""`foldline serve`."""

import gc
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from foldline._base.errors import FoldlineError
from foldline._cli import options

if TYPE_CHECKING:
    from foldline._cli.service import Service
    from foldline._serve.tenants import Tenants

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

# A thread may spend its time waiting for the store, so the number of cores is no measure.
_THREADS = 32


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
    from foldline._cli.service import Service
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


async def _serve(service: "Service", tenants: "Tenants", upstream: str) -> None:
    import asyncio
    import contextlib
    import signal
    from concurrent.futures import ThreadPoolExecutor

    from foldline._base import tokenizer
    from foldline._serve.inspector.link import new_token, published
    from foldline._serve.server import serving

    settings, stop, loop = service.settings, asyncio.Event(), asyncio.get_running_loop()
    loop.set_default_executor(ThreadPoolExecutor(_THREADS))
    tokenizer.load()
    gc.freeze()  # Objects from start-up live for good, so collections need not visit them.
    signals = (signal.SIGINT, signal.SIGTERM)

    def stop_gently() -> None:
        """Calls under way may finish. A second signal ends them too."""
        stop.set()
        for number in signals:
            loop.remove_signal_handler(number)
            signal.signal(number, signal.SIG_DFL)

    for number in signals:
        with contextlib.suppress(NotImplementedError):  # Windows raises KeyboardInterrupt instead.
            loop.add_signal_handler(number, stop_gently)
    token = None if tenants.keyed else new_token()
    async with contextlib.AsyncExitStack() as stack:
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
