"""Serve the tools on stdio, with the official SDK."""

import asyncio
import signal
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from foldline._base.errors import FoldlineError
from foldline._base.people import OWNER
from foldline._cli.mcp.tools import McpTools
from foldline._cli.options import Flags
from foldline._engine.api import Engine
from foldline.memory._memory import configured
from foldline.memory._people import Memories
from foldline.toolkit import Toolkit

_WRITES = ("memory_write",)


def serve(flags: Flags, root: Path, conversation: str | None, max_tokens: int | None) -> None:
    settings = flags.tenant_settings()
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
        kept = Memories(configured(settings.memory, settings)) if settings.memory else None
        instructions = [f"read_file and query take paths under {kit.root}."]
        instructions += [kept.of(OWNER, str(kit.root)).pinned_text()] if kept else []
        tools = McpTools(kit, engine, kept, conversation)
        # The SDK waits for its reader of stdin, so Ctrl-C would hang until the next line.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        asyncio.run(_serve_stdio(server_of(tools, "\n\n".join(instructions).strip())))


def server_of(tools: McpTools, instructions: str) -> Server[Any]:
    listed = [
        types.Tool(
            name=name,
            description=description,
            input_schema=schema,
            # The memory keeps every version, so a write destroys nothing.
            annotations=types.ToolAnnotations(
                read_only_hint=name not in _WRITES, destructive_hint=False, open_world_hint=False
            ),
        )
        for name, description, schema in tools.declared
    ]

    async def list_tools(_: Any, params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=listed)

    async def call_tool(_: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        if all(tool.name != params.name for tool in listed):
            raise MCPError(types.INVALID_PARAMS, f"Unknown tool {params.name[:64]!r}.")
        try:
            texts = await asyncio.to_thread(tools.call, params.name, params.arguments or {})
        except FoldlineError as error:
            return types.CallToolResult(content=[_block(str(error))], is_error=True)
        return types.CallToolResult(content=[_block(text) for text in texts])

    return Server(
        "foldline",
        version=version("foldline"),
        instructions=instructions,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


async def _serve_stdio(server: Server[Any]) -> None:
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


def _block(text: str) -> types.TextContent:
    """A stored message may hold a lone surrogate, which the SDK cannot send."""
    return types.TextContent(text=text.encode(errors="backslashreplace").decode())
