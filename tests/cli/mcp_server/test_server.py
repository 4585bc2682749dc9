"""The official client drives the server of `foldline mcp`, in this process."""

import asyncio
import re

import pytest
from mcp import Client
from typer.testing import CliRunner

import foldline
from foldline._cli import app
from foldline._cli.mcp.server import server_of
from foldline._cli.mcp.tools import McpTools
from foldline.toolkit import Toolkit


def converse(engine, folder, *texts):
    roles = ("user", "assistant")
    messages = [{"role": roles[n % 2], "content": text} for n, text in enumerate(texts)]
    system = {"role": "system", "content": f"Be brief.\nCurrent working directory: {folder}"}
    return engine.prepare({"model": "m", "messages": [system, *messages]}).conversation


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    return ("failed: " if result.is_error else "") + "|".join(b.text for b in result.content)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_recall_says_whose_text_it_gives_and_can_be_held_to_one_conversation(tmp_path, mode):
    async def drive(engine):
        def connect(only):
            tools = McpTools(Toolkit(tmp_path, engine), engine, None, only)
            return Client(server_of(tools, ""), mode=mode)

        async with connect(None) as client:
            assert (await call(client, "recall")).startswith("failed: No conversation")
            older, newer = (
                converse(engine, tmp_path, text) for text in ("About cats.", "About dogs.")
            )
            assert re.search(f"{newer}.*dogs.*\n{older}.*cats", await call(client, "recall"))
            text, whose = (await call(client, "recall", handle="m1")).split("|")
            assert text == "About dogs." and newer in whose
            assert await call(client, "recall", handle="m1", conversation=older) == "About cats."
        async with connect(older) as client:
            assert len((await client.list_tools()).tools) == 3
            assert await call(client, "recall", handle="m1") == "About cats."
            assert "failed" in await call(client, "recall", handle="m1", conversation=newer)

    with foldline.Engine(store=":memory:") as engine:
        asyncio.run(drive(engine))


def test_a_handle_is_queried_in_the_conversation_that_recall_would_read(tmp_path):
    async def drive(engine):
        kit = Toolkit(tmp_path, engine)
        cut = kit.bound(list(range(500)), 100)
        handle = re.search(r"out-\w+", cut)[0]
        older, _ = converse(engine, tmp_path, '{"pets": 2}'), converse(engine, tmp_path, cut)
        async with Client(server_of(McpTools(kit, engine, None, None), "")) as client:
            found = await call(client, "query", source=handle, expression="length(@)")
            assert found.startswith("500|That is from the newest")
        async with Client(server_of(McpTools(kit, engine, None, older), "")) as client:
            assert await call(client, "query", source="m1", expression="pets") == "2"
            assert (await call(client, "query", source=handle)).startswith("failed: No output")

    with foldline.Engine(store=":memory:") as engine:
        asyncio.run(drive(engine))


def test_a_wrong_root_or_conversation_is_refused_at_the_start(tmp_path):
    for flags, cause in (
        (["--root", tmp_path / "none"], "is not a folder"),
        (["--root", tmp_path, "--conversation", "abc"], "no conversation"),
    ):
        with pytest.raises(foldline.FoldlineError, match=cause):
            CliRunner().invoke(app, ["mcp", *map(str, flags)], catch_exceptions=False)
