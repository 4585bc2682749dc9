"""`serve`, `list` and `forget`, through the real command."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

from tests.fake import Say
from tests.serve.rig import Client, following, request


def test_serve_until_sigterm_then_list_and_forget(start, foldline, upstream, provider, tmp_path):
    provider.routes["/props"] = {"default_generation_settings": {"n_ctx": 4000}}
    store = ("--store", tmp_path / "store.db")
    server = start("serve", "--upstream", upstream, "--port", 0, *store)
    banner = [server.stdout.readline() for _ in range(4)]
    assert "  ctx: 4000 (/props)\n" in banner
    assert any(line.startswith("  notes: ") and "--summarizer off" in line for line in banner)
    client = Client(banner[0].split()[-1])

    asked, hold = threading.Event(), threading.Event()
    provider.model = lambda seen: asked.set() or Say("ok", hold=hold)
    with ThreadPoolExecutor() as pool:
        call = pool.submit(client.post, request(40))
        assert asked.wait(30)
        server.terminate()
        hold.set()
        assert call.result().status == 200
    assert "folded" in server.communicate(timeout=30)[1]
    assert server.returncode == 0

    row = foldline("list", *store).stdout.splitlines()[1]
    assert "Please do task 0." in row
    assert "Forgot" in foldline("forget", row.split()[0], *store).stdout
    assert not any(b"plum" in file.read_bytes() for file in tmp_path.glob("store.db*"))
    again = foldline("forget", row.split()[0], *store)
    assert (again.returncode, again.stderr.count("\n")) == (1, 1)


def test_only_the_owner_can_follow_the_link_in_the_log(start, upstream):
    server = start("serve", "--upstream", upstream, "--port", 0, "--window", 4000)
    link = next(line for line in server.stdout if "inspector: " in line).split()[-1]
    file, owner = Path(urlsplit(link).path), following(link)
    assert (file.stat().st_mode & 0o777, owner.token in link) == (0o600, False)
    owner.post(request(1))
    search = "/_foldline/api/search?q=plum0"
    assert b"step0" in owner.get(search).body
    assert Client(owner.address).get(search).status == 401
    server.terminate()
    assert owner.token not in "".join(server.communicate(timeout=30))
    assert not file.exists()


def test_a_taken_port_is_named(foldline, upstream):
    port = urlsplit(upstream).port
    result = foldline("serve", "--upstream", f"http://127.0.0.2:{port}/v1", "--port", port)
    assert result.returncode == 1
    assert result.stderr.startswith(f"foldline: Cannot listen on port {port}")


def test_there_is_no_default_upstream(foldline):
    result = foldline("serve", "--port", 0)
    assert (result.returncode, "--upstream" in result.stderr) == (1, True)


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "foldline", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    return {line.split("|")[-1].strip() for line in result.stderr.splitlines()}


def test_help_loads_nothing_heavy():
    heavy = {"aiohttp", "pydantic", "toktok", "genai_prices", "rich", "asyncio"}
    assert not imported_by("--help") & heavy


def test_reading_a_store_loads_no_engine(tmp_path):
    loaded = imported_by("list", "--store", str(tmp_path / "none.db"))
    assert "foldline._store" in loaded
    assert not loaded & {"foldline._engine", "aiohttp"}
