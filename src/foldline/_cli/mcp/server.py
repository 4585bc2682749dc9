"""The protocol, on the official SDK."""

import asyncio
from importlib.metadata import version
from typing import Any

from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from foldline._base.errors import FoldlineError
from foldline._cli.mcp.tools import McpTools

_WRITES = ("memory_write",)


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


async def serve(server: Server[Any]) -> None:
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


def _block(text: str) -> types.TextContent:
    """A stored message may hold a lone surrogate, which the SDK cannot send."""
    return types.TextContent(text=text.encode(errors="backslashreplace").decode())
