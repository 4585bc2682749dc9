"""The commands that start a program. Each imports it when it runs, so that help is instant."""

import logging
import os
import stat
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from foldline._base.errors import FoldlineError
from foldline._base.extras import missing_extra
from foldline._cli import options
from foldline._cli.options import Flags, takes

if TYPE_CHECKING:
    from foldline._engine.api import Engine

AgentCommand = Annotated[
    list[str],
    typer.Argument(
        metavar="AGENT [ARGS]",
        help="claude, codex, pi, opencode, qwen, aider, mini, dsh or any other program, and then "
        "its own arguments.",
    ),
]
SetUpAgent = Annotated[
    str, typer.Argument(metavar="AGENT", help="claude, codex, opencode, pi or qwen.")
]
Undo = Annotated[bool, typer.Option("--undo", help="Restore the file as it was.")]
Agreed = Annotated[bool, typer.Option("--yes", help="Make the change without asking.")]
Hook = Annotated[
    bool,
    typer.Option(
        "--hook",
        help="For an agent's hook: keep the last start's flags, print only a failure, and exit "
        "with 2 on one.",
    ),
]
Mcp = Annotated[
    bool, typer.Option("--mcp", help="For Codex: as --hook, but as an MCP server with no tools.")
]
Line = Annotated[
    bool,
    typer.Option("--line", help="Print Claude Code's status line, for the session on stdin."),
]
Once = Annotated[bool, typer.Option("--once", help="Stop when no job is due.")]
Model = Annotated[str, typer.Option(metavar="NAME", help="The model whose window to look for.")]
NoTools = Annotated[bool, typer.Option("--no-tools", help="Just talk: offer the model no tools.")]
Yes = Annotated[bool, typer.Option("--yes", help="Run the model's commands without asking.")]
Resume = Annotated[str | None, typer.Option(metavar="ID", help="Go on with an earlier chat.")]
Continue = Annotated[bool, typer.Option("--continue", help="Go on with this folder's last chat.")]
Root = Annotated[
    Path,
    typer.Option(
        metavar="FOLDER", help="The project whose files and conversations the tools may read."
    ),
]
OnlyConversation = Annotated[
    str | None, typer.Option(metavar="ID", help="The only conversation that recall may read.")
]
MaxTokens = Annotated[
    int | None, typer.Option(metavar="N", min=100, help="The most tokens in one result.")
]

_IDLE_WORK = ("summarizer", "summarizer_model", "memory")
_takes_agent_flags = takes(
    *("upstream", "model", "window", "store", *_IDLE_WORK),
    upstream="The base URL of an OpenAI-style server, or a preset such as ollama or llama.cpp. "
    "Its key, if any, is read from FOLDLINE_UPSTREAM_KEY.",
)


@takes("upstream", "host", "port", "window", "store", "mode", *_IDLE_WORK)
def serve(flags: Flags) -> None:
    """Run the proxy. Point your client's base URL at it and change nothing else."""
    from foldline._cli import service

    service.serve(flags)


@takes("store", *_IDLE_WORK)
def worker(flags: Flags, once: Once = False) -> None:
    """Run every tenant's idle jobs, apart from the proxies. Any number may run at once."""
    from foldline._cli import service

    service.worker(flags, once)


@takes("store", "memory")
def inspect(
    flags: Flags, port: options.InspectorPort = 0, no_browser: options.NoBrowser = False
) -> None:
    """See in a browser what Foldline did and what it saved.

    It only reads. A running proxy serves the same pages at /_foldline/. With tenants, the page
    asks for a key.
    """
    from foldline._cli import service

    service.inspect(flags, port, not no_browser)


@takes("upstream", "window", "store", "mode", *_IDLE_WORK, "tenant")
def run(flags: Flags, command: AgentCommand) -> None:
    """Run an agent through the proxy, and print the saving.

    The upstream is the one that the agent would have used, unless --upstream names another.
    """
    from foldline._cli.launch import session

    raise typer.Exit(session.run(flags, command))


@takes(
    *("upstream", "port", "window", "store", "mode", *_IDLE_WORK),
    upstream="One more base URL or preset to serve. It is remembered.",
    port="The port: by default the last one, at first 8484. With 0, a free one.",
)
def start(flags: Flags, hook: Hook = False, mcp: Mcp = False) -> None:
    """Start the standing proxy, in the background.

    It serves every upstream that you have named, each under its own path.
    """
    from foldline._cli.launch import keeper, standing

    if not hook:
        raise typer.Exit(keeper.serve() if mcp else standing.start(flags))
    if failure := standing.start_for_agent():
        print(failure, file=sys.stderr)
        raise typer.Exit(2)


def stop() -> None:
    """Stop the standing proxy. Running calls may finish."""
    from foldline._cli.launch import standing

    standing.stop()


def status(line: Line = False) -> None:
    """Show the running proxies and their latest sessions.

    It exits with 3 if none is running.
    """
    from foldline._base import proxies

    raise typer.Exit(proxies.status(line))


@takes("upstream", upstream="Where its requests go. By default, where they go now.")
def setup(flags: Flags, agent: SetUpAgent, undo: Undo = False, yes: Agreed = False) -> None:
    """Point an agent at the standing proxy for good.

    It shows the change to the agent's own file, and asks first.
    """
    from foldline._cli.launch import setup

    raise typer.Exit(setup.undo(agent, yes) if undo else setup.apply(flags, agent, yes))


@takes("upstream", "window", "store")
def doctor(flags: Flags, model: Model = "") -> None:
    """Check the settings, the upstream, the window and the store. No key is sent."""
    from foldline._cli.doctor import doctor

    raise typer.Exit(doctor(flags, model))


@takes("memory", "store", "tenant")
def mcp(
    flags: Flags, root: Root, conversation: OnlyConversation = None, max_tokens: MaxTokens = None
) -> None:
    """Serve read_file, query, recall and the memory over MCP. It speaks on stdio."""
    if not find_spec("mcp"):
        raise FoldlineError(missing_extra("`foldline mcp`", "mcp"))
    from foldline._cli.mcp import server

    server.serve(flags, root, conversation, max_tokens)


@_takes_agent_flags
def chat(
    flags: Flags,
    resume: Resume = None,
    last: Continue = False,
    no_tools: NoTools = False,
    yes: Yes = False,
) -> None:
    """Talk to a model in the terminal. It can read, search and run commands in this folder."""
    import asyncio

    from foldline._cli.agent import terminal

    if last and resume:
        raise FoldlineError("Give --resume or --continue, not both.")
    with open_engine(flags) as engine:
        status = asyncio.run(terminal.chat(engine, "" if last else resume, not no_tools, yes))
    raise typer.Exit(status)


@_takes_agent_flags
def acp(flags: Flags, no_tools: NoTools = False, yes: Yes = False) -> None:
    """Serve the agent of `chat` to an editor. It speaks the Agent Client Protocol on stdio."""
    if not find_spec("acp"):
        raise FoldlineError(missing_extra("`foldline acp`", "acp"))
    # asyncio can poll only a pipe, a socket or a terminal, and would hang on a file.
    mode = os.fstat(sys.stdin.fileno()).st_mode
    if not (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) or sys.stdin.isatty()):
        raise FoldlineError("`foldline acp` needs a pipe as its input. Let an editor start it.")

    import asyncio

    from foldline._cli.agent import editor

    options.log_to(logging.StreamHandler(), logging.getLogger("foldline"))
    with open_engine(flags) as engine:
        asyncio.run(editor.serve(engine, not no_tools, yes))


def open_engine(flags: Flags) -> "Engine":
    from foldline._engine.api import Engine

    settings = options.for_one_person(flags.settings())
    values = settings.model_dump(exclude_unset=True)
    if settings.named_summarizer and settings.wait_for_summary is None:
        values["wait_for_summary"] = True
    return Engine(**values)
