"""The official client starts `foldline mcp`, and drives it on stdio."""

import asyncio
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import Client, MCPError, StdioServerParameters

import foldline
from tests.cli.mcp_server.test_server import call, converse

PAGE = Path(__file__).parents[2] / "docs" / "toolkit.md"


def test_the_manuals_settings_start_a_server_with_every_tool(tmp_path):
    (root := tmp_path / "project").mkdir()
    (root / "a.txt").write_bytes("\ufeffone\r\n二".encode())
    (root / "big.log").write_text("a line\n" * 50_000)
    (root / "orders.csv").write_text("id,price\n1,9.5\n2,120\n")
    with foldline.Engine() as engine:
        converse(engine, root, "Where is the key?", "Under the red kettle. \ud800", "Thanks.")

    settings = re.search(r"```json\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)[1]
    entry = json.loads(settings.replace("/path/to", str(tmp_path)))["mcpServers"]["foldline"]
    command = ["-m", entry["command"], *entry["args"]]
    server = StdioServerParameters(command=sys.executable, args=command, env=dict(os.environ))

    async def drive():
        async with Client(server) as client:
            tools = (await client.list_tools()).tools
            assert {tool.name: tool.annotations.read_only_hint for tool in tools} == {
                **dict.fromkeys(["read_file", "query", "recall"], True),
                "memory_read": True,
                "memory_search": True,
                "memory_write": False,
            }
            for _ in range(2):
                assert await call(client, "read_file", path="a.txt") == "1\tone\n2\t二"
            assert re.match(
                r"failed: .*Give a range", await call(client, "read_file", path="big.log")
            )
            page = await call(client, "read_file", path="big.log", offset=49_000, limit=2)
            assert page.endswith("[Lines 49000-49001 of 50000. Go on with offset=49002.]")
            assert "outside" in await call(client, "read_file", path="../elsewhere")
            assert (await call(client, "read_file")).startswith("failed: path: Field required")

            dear = await call(client, "query", source="orders.csv", expression="[?price>`99`].id")
            assert dear == "[2]"
            assert (await call(client, "recall", handle="m2")).startswith("Under the red kettle.")
            assert "red kettle" in await call(client, "recall", query="kettle")

            await call(client, "memory_write", name="shop.md", text="The shop opens at nine.")
            assert "opens at nine" in await call(client, "memory_read", name="shop.md")
            assert "shop.md" in await call(client, "memory_search", query="shop opens")
            with pytest.raises(MCPError, match="Unknown tool"):
                await call(client, "shell")

    asyncio.run(drive())
    assert "opens at nine" in (tmp_path / "memory" / "shop.md").read_text()


def test_ctrl_c_ends_a_server_that_is_waiting_for_a_line(tmp_path):
    command = [sys.executable, "-m", "foldline", "mcp", "--root", tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        server.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        server.stdin.flush()
        assert json.loads(server.stdout.readline())["id"] == 1
        server.send_signal(signal.SIGINT)
        assert server.wait(30) == -signal.SIGINT
