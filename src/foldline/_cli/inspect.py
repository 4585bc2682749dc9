"""`foldline inspect`."""

import os
import signal
import sys
import threading
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from foldline._cli import options
from foldline._cli.serve import Service

if TYPE_CHECKING:
    from foldline._engine import Core
    from foldline._serve.tenants import Tenants

Port = Annotated[
    int,
    typer.Option(metavar="N", min=0, max=65535, help="The inspector's port. With 0, a free one."),
]
NoBrowser = Annotated[
    bool, typer.Option("--no-browser", help="Print the inspector's address, and do not open it.")
]


def inspect(
    port: Port = 0,
    no_browser: NoBrowser = False,
    store: options.StorePath = None,
    memory: options.MemoryFolder = None,
    config: options.Config = None,
) -> None:
    """See in a browser what Foldline did and what it saved.

    It only reads. A running proxy serves the same pages at /_foldline/. With tenants, the page
    asks for a key.
    """
    from foldline._serve.tenants import stored

    service = Service(config, {"store": store, "memory": memory, "run_jobs": False})
    stored(service.settings, None)  # Refuses a mistyped path, which opening would create.
    with service.running() as tenants:
        show(tenants, port, not no_browser)


def show(cores: "Tenants | Core", port: int, browser: bool) -> None:
    """Serve the pages on loopback until the user stops it."""
    import asyncio

    # Ctrl-C and SIGTERM are the normal ways to stop, so both exit with status 0.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        asyncio.run(_serve(cores, port, browser))


async def _serve(cores: "Tenants | Core", port: int, browser: bool) -> None:
    import asyncio
    import webbrowser

    from foldline._serve.inspector.link import new_token, published
    from foldline._serve.server import serving
    from foldline._serve.tenants import Tenants

    token = None if isinstance(cores, Tenants) and cores.keyed else new_token()
    async with serving(cores, None, port, token=token, shutdown_seconds=1) as address:
        with published(address, token) as link:
            url = link.for_stream(sys.stdout)
            print(f"The inspector is at {url}\nPress Ctrl-C to stop.", flush=True)
            if browser and sys.stdout.isatty() and _has_desktop():
                # Leave the token out: other accounts can read the browser's command line.
                threading.Thread(target=webbrowser.open, args=(link.public,), daemon=True).start()
            await asyncio.Event().wait()


def _has_desktop() -> bool:
    """Without a desktop, a text browser would take over the terminal."""
    return sys.platform != "linux" or bool(os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"})
