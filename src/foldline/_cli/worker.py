"""`foldline worker`."""

import signal
import threading
from typing import TYPE_CHECKING, Annotated

import typer

from foldline._base.errors import FoldlineError
from foldline._cli import options

if TYPE_CHECKING:
    from foldline._serve.tenants import Tenants

Once = Annotated[bool, typer.Option("--once", help="Stop when no job is due.")]

_POLL_SECONDS = 1
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def worker(
    once: Once = False,
    store: options.StorePath = None,
    summarizer: options.Summarizer = None,
    summarizer_model: options.SummarizerModel = None,
    memory: options.MemoryFolder = None,
    config: options.Config = None,
) -> None:
    """Run every tenant's idle jobs, apart from the proxies. Any number may run at once."""
    from foldline._cli.service import Service

    flags = {"summarizer": summarizer, "summarizer_model": summarizer_model, "run_jobs": False}
    service = Service(config, flags | {"store": store, "memory": memory})
    url = service.settings.summarizer
    if not url and not service.settings.memory:
        raise FoldlineError("There are no idle jobs without --summarizer or --memory.")
    stop = threading.Event()

    def stop_gently(*_: object) -> None:
        """The job under way may finish. A second signal ends it too."""
        stop.set()
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_DFL)

    for number in _SIGNALS:
        signal.signal(number, stop_gently)
    with service.running() as tenants:
        service.announce("Foldline's worker is running", tenants, summarizer=url or "none")
        while not stop.is_set():
            if not _take_turns(tenants, stop, once):
                if once:
                    return
                stop.wait(_POLL_SECONDS)


def _take_turns(tenants: "Tenants", stop: threading.Event, once: bool) -> bool:
    """One job for each tenant, so that none waits behind another's queue."""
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
