"""`foldline run`."""

import logging
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from foldline._base.errors import FoldlineError
from foldline._cli import options

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    from foldline._base.settings import Settings
    from foldline._cli.launch.base import Pointed

Command = Annotated[
    list[str],
    typer.Argument(
        metavar="AGENT [ARGS]",
        help="claude, codex, pi, opencode, aider, mini or dsh, and then its own arguments.",
    ),
]


def run(
    command: Command,
    upstream: options.Upstream = None,
    window: options.Window = None,
    store: options.StorePath = None,
    mode: options.Mode = None,
    summarizer: options.Summarizer = None,
    summarizer_model: options.SummarizerModel = None,
    memory: options.MemoryFolder = None,
    tenant: options.Tenant = None,
    config: options.Config = None,
) -> None:
    """Run an agent through the proxy, and print the saving.

    The upstream is the one that the agent would have used, unless --upstream names another.
    """
    import asyncio
    import shutil
    import tempfile

    from foldline._base import settings as _settings
    from foldline._cli.launch.agents import AGENTS
    from foldline._cli.launch.base import Launch

    name = Path(command[0]).stem.lower()
    if name not in AGENTS:
        raise FoldlineError(
            f"`run` knows {', '.join(AGENTS)}. For {command[0]}, start `foldline serve` and give "
            "it the proxy's address as its base URL."
        )
    if not (program := shutil.which(command[0])):
        raise FoldlineError(f"Cannot find the program {command[0]}; install it first.")
    flags = {"upstream": upstream, "window": window, "store": store, "mode": mode}
    flags |= {"summarizer": summarizer, "summarizer_model": summarizer_model, "memory": memory}
    settings = options.for_one_person(options.tenant_settings(config, tenant, **flags))

    with tempfile.TemporaryDirectory(prefix="foldline-") as scratch:
        # An upstream from a file or a variable was set for `serve`, and for another client's key.
        given = settings.upstream if upstream else None
        url, point = AGENTS[name](Launch(program, command[1:], os.environ, given, Path(scratch)))
        checked = _settings.validate({"upstream": url}, {"upstream": f"{name}'s own set-up"})
        assert checked.upstream
        code = asyncio.run(_run(settings, checked.upstream, program, point))
    raise typer.Exit(code)


async def _run(
    settings: "Settings", upstream: str, program: str, point: "Callable[[str], Pointed]"
) -> int:
    from contextlib import closing

    from foldline._cli.launch.ledger import Ledger
    from foldline._engine import Core
    from foldline._serve.inspector.link import new_token, published
    from foldline._serve.server import serving

    core = Core(settings)
    core.recorder.folder, token = os.getcwd(), new_token()
    with closing(core):
        ledger, warnings = Ledger(core), _Warnings()
        log_file = _log_to_file(warnings)
        _say(f"Foldline: sending to {upstream}; the log is {log_file}")
        async with serving(core, upstream, 0, token=token, shutdown_seconds=1) as address:
            with published(address, token) as link:
                _say(f"  inspector: {link.for_stream(sys.stderr)}")
                pointed = point(address)
                code = await _wait_for([program, *pointed.args], _environment(pointed.variables))
        _say(ledger.report())
        if warnings.count:
            _say(f"  Warnings: {warnings.count}, in {log_file}")
    return code


async def _wait_for(command: "Sequence[str]", environ: "Mapping[str, str]") -> int:
    import asyncio
    import contextlib
    import signal

    # The terminal sends these to the agent too, which decides what they mean. A handler, unlike
    # SIG_IGN, is not inherited.
    for name in ("SIGINT", "SIGQUIT"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda *_: None)
    try:
        agent = await asyncio.create_subprocess_exec(*command, env=environ)
    except OSError as error:
        raise FoldlineError(f"Cannot start {command[0]}: {error.strerror}.") from None

    def pass_on(number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            agent.send_signal(number)

    if sys.platform != "win32":
        for number in (signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, pass_on, number)
    code = await agent.wait()
    return code if code >= 0 else 128 - code


def _environment(variables: "Mapping[str, str]") -> dict[str, str]:
    environ = {**os.environ, **variables}
    # An HTTP proxy would be sent the key in the clear, and could not reach our loopback.
    if any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in environ):
        for name, twin in (("NO_PROXY", "no_proxy"), ("no_proxy", "NO_PROXY")):
            hosts = os.environ.get(name) or os.environ.get(twin)
            environ[name] = hosts if hosts == "*" else ",".join(filter(None, (hosts, "127.0.0.1")))
    return environ


class _Warnings(logging.Filter):
    """Counts them, since nobody reads a log unprompted."""

    count = 0

    def filter(self, record: logging.LogRecord) -> bool:
        self.count += record.levelno >= logging.WARNING
        return True


def _log_to_file(warnings: _Warnings) -> Path:
    """The screen is the agent's, so every logger and warning goes here."""
    import platformdirs

    from foldline._cli.launch.log import PrivateLog

    file = platformdirs.user_log_path("foldline") / "run.log"
    try:
        handler = PrivateLog(file)
    except OSError as error:
        raise FoldlineError(f"Cannot write the log {file}: {error.strerror}.") from None
    handler.addFilter(warnings)
    options.log_to(handler)
    logging.getLogger("foldline").propagate = False
    logging.getLogger().addHandler(handler)
    logging.captureWarnings(True)
    return file


def _say(text: str) -> None:
    """Standard output is the agent's, and may be piped."""
    print(text, file=sys.stderr, flush=True)
