"""`foldline run`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from foldline._base.errors import FoldlineError
from foldline._cli import options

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
    from foldline._cli.launch.session import run_agent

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
        code = asyncio.run(run_agent(settings, checked.upstream, program, point))
    raise typer.Exit(code)
