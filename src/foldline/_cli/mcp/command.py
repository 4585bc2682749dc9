"""`foldline mcp`."""

import signal
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from foldline._base.errors import FoldlineError
from foldline._cli import options


def mcp(
    root: Annotated[
        Path,
        typer.Option(
            metavar="FOLDER", help="The project whose files and conversations the tools may read."
        ),
    ],
    memory: options.MemoryFolder = None,
    conversation: Annotated[
        str | None, typer.Option(metavar="ID", help="The only conversation that recall may read.")
    ] = None,
    max_tokens: Annotated[
        int | None, typer.Option(metavar="N", min=100, help="The most tokens in one result.")
    ] = None,
    store: options.StorePath = None,
    tenant: options.Tenant = None,
    config: options.Config = None,
) -> None:
    """Serve read_file, query, recall and the memory over MCP. It speaks on stdio."""
    if not find_spec("mcp"):
        raise FoldlineError("This command needs an extra: pip install 'foldline[mcp]'")
    import asyncio

    from foldline._cli.mcp.server import serve, server_of
    from foldline._cli.mcp.tools import McpTools
    from foldline._engine.api import Engine
    from foldline.memory._memory import configured
    from foldline.toolkit import Toolkit

    settings = options.tenant_settings(config, tenant, store=store, memory=memory)
    # The client's model is not known here, and idle work is the proxy's.
    embeddings = settings.model_dump(
        include={"embeddings_url", "embeddings_model", "embeddings_key"}
    )
    with Engine(store=settings.store, run_jobs=False, **embeddings) as engine:
        kit = Toolkit(root, engine)
        if max_tokens:
            kit.limits.read_tokens = kit.limits.result_tokens = max_tokens
        if conversation:
            engine.recall(conversation, handle="m1")  # A mistyped id is refused now.
        kept = configured(settings.memory, settings) if settings.memory else None
        instructions = [f"read_file and query take paths under {kit.root}."]
        instructions += [kept.pinned_text()] if kept else []
        tools = McpTools(kit, engine, kept, conversation)
        # The SDK waits for its reader of stdin, so Ctrl-C would hang until the next line.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        asyncio.run(serve(server_of(tools, "\n\n".join(instructions).strip())))
