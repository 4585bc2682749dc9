"""`foldline chat` and `foldline acp`: the same agent, in a terminal and in an editor."""

import importlib.util
import logging
import os
import stat
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from foldline._base.errors import FoldlineError
from foldline._cli import options

if TYPE_CHECKING:
    from foldline._engine.api import Engine

Upstream = Annotated[
    str | None,
    typer.Option(
        metavar="URL",
        help="The base URL of an OpenAI-style server, or a preset such as ollama or llama.cpp. "
        "Its key, if any, is read from FOLDLINE_UPSTREAM_KEY.",
    ),
]
Model = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The model to ask for. By default, the server's first."),
]
NoTools = Annotated[bool, typer.Option("--no-tools", help="Just talk: offer the model no tools.")]
Yes = Annotated[bool, typer.Option("--yes", help="Run the model's commands without asking.")]
Resume = Annotated[str | None, typer.Option(metavar="ID", help="Go on with an earlier chat.")]
Continue = Annotated[bool, typer.Option("--continue", help="Go on with this folder's last chat.")]


def chat(
    upstream: Upstream = None,
    model: Model = None,
    window: options.Window = None,
    store: options.StorePath = None,
    summarizer: options.Summarizer = None,
    summarizer_model: options.SummarizerModel = None,
    memory: options.MemoryFolder = None,
    resume: Resume = None,
    last: Continue = False,
    no_tools: NoTools = False,
    yes: Yes = False,
    config: options.Config = None,
) -> None:
    """Talk to a model in the terminal. It can read, search and run commands in this folder."""
    import asyncio

    from foldline._cli.agent import terminal

    if last and resume:
        raise FoldlineError("Give --resume or --continue, not both.")
    with open_engine(
        config,
        upstream=upstream,
        model=model,
        window=window,
        store=store,
        summarizer=summarizer,
        summarizer_model=summarizer_model,
        memory=memory,
    ) as engine:
        status = asyncio.run(terminal.chat(engine, "" if last else resume, not no_tools, yes))
    raise typer.Exit(status)


def acp(
    upstream: Upstream = None,
    model: Model = None,
    window: options.Window = None,
    store: options.StorePath = None,
    summarizer: options.Summarizer = None,
    summarizer_model: options.SummarizerModel = None,
    memory: options.MemoryFolder = None,
    no_tools: NoTools = False,
    yes: Yes = False,
    config: options.Config = None,
) -> None:
    """Serve the agent of `chat` to an editor. It speaks the Agent Client Protocol on stdio."""
    if not importlib.util.find_spec("acp"):
        raise FoldlineError("`foldline acp` needs an extra: pip install 'foldline[acp]'.")
    # asyncio can poll only a pipe, a socket or a terminal, and would hang on a file.
    mode = os.fstat(sys.stdin.fileno()).st_mode
    if not (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) or sys.stdin.isatty()):
        raise FoldlineError("`foldline acp` needs a pipe as its input. Let an editor start it.")

    import asyncio

    from foldline._cli.agent import editor

    options.log_to(logging.StreamHandler(), logging.getLogger("foldline"))
    with open_engine(
        config,
        upstream=upstream,
        model=model,
        window=window,
        store=store,
        summarizer=summarizer,
        summarizer_model=summarizer_model,
        memory=memory,
    ) as engine:
        asyncio.run(editor.serve(engine, not no_tools, yes))


def open_engine(config: Path | None, **flags: str | None) -> "Engine":
    from foldline._engine.api import Engine

    settings = options.for_one_person(options.load_settings(config, **flags))
    values = settings.model_dump(exclude_unset=True)
    values["wait_for_summary"] = settings.wait_for_summary is not False
    return Engine(**values)
