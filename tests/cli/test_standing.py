"""`start`, `stop`, `status` and `setup`, in a fresh home."""

import json
import re
import shutil
import socket
import subprocess
import threading
from pathlib import Path

import pytest

from foldline import FoldlineError
from foldline._base import proxies
from foldline._cli.launch import agents, claude, guard, setup, standing
from foldline._cli.launch.base import Launch
from foldline._cli.options import Flags
from tests.serve.rig import TOOL, Client, request

GATE = "https://gate.example/v1"
CLAUDE = f'\ufeff{{"env":{{"ANTHROPIC_BASE_URL":"{GATE}"}} }}\r\n'
CODEX = f"""model_provider = "g" # mine\r
[model_providers.other]\r
base_url = "{GATE}"\r
[model_providers.g]\r
base_url='{GATE}'\r
"""


def test_from_start_to_stop(foldline, upstream, provider, tmp_path):
    (tmp_path / "foldline.toml").write_text("max_messages = 2")  # A project's, so not for it.
    try:
        started = foldline("start", "--upstream", upstream, "--port", "0", "--window", "4k")
        address, path = re.search(r"base URL (http://[^/]+)(\S+)", started.stdout).groups()
        for body, more in (
            (request(30, tools=[TOOL]), {}),
            (request(), {"x-claude-code-agent-id": "a"}),
        ):
            headers = {"x-claude-code-session-id": "s"} | more
            assert (
                Client(address).send("POST", f"{path}/chat/completions", body, headers).status
                == 200
            )
        view = provider.seen[0].tokens / 1000
        line = proxies.status_line(b'{"session_id": "s"}')
        assert line.startswith(f"Foldline: view {view:.0f}k of 4k") and "1 fold, 0 recalls" in line
        assert proxies.status_line(b'{"session_id": "t"}') == "Foldline: no call yet"
        assert Client(address).get("/_foldline/api/status").status == 401
        with pytest.raises(FoldlineError, match="running already"):
            standing.ensure(Flags({"window": "8k"}))
        assert standing.ensure().address == address
    finally:
        standing.stop()
    assert "`foldline start`" in proxies.status_line(b'{"session_id": "s"}')
    stopped = foldline("status", PYTHONPROFILEIMPORTTIME="1")
    assert stopped.returncode == 3 and "platformdirs" in stopped.stderr
    assert not re.search("typer|pydantic|aiohttp", stopped.stderr), "these would make it slow"
    assert standing.read().flags == {"window": "4k"}


def test_a_stranger_on_the_port_is_not_taken_for_the_proxy():
    with socket.create_server(("127.0.0.1", 0)) as server:

        def answer():
            with server.accept()[0] as connection:
                connection.recv(1000)
                connection.sendall(b'HTTP/1.0 200 OK\r\n\r\n{"proof": "token", "sessions": []}')

        threading.Thread(target=answer).start()
        address = f"http://127.0.0.1:{server.getsockname()[1]}"
        with proxies.listed(proxies.Proxy("start", address, 0, "token", "proof", "")):
            assert standing.running() is None


@pytest.fixture
def set_up(monkeypatch, tmp_path):
    """`setup`, with a stand-in for the proxy, which the real tests start."""
    monkeypatch.chdir(tmp_path)
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "ANTHROPIC_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    proxy = proxies.Proxy("start", "http://127.0.0.1:1", 0, "", "", "")
    monkeypatch.setattr(standing, "ensure", lambda *_, **__: proxy)
    return lambda agent, yes=True: setup.apply(Flags({"upstream": None}), agent, yes)


def own(name, text):
    file = Path.home() / name
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(text.encode())
    file.chmod(0o640)
    return file


@pytest.mark.parametrize(
    ("agent", "name", "text"),
    [
        (
            "claude",
            ".claude/settings.json",
            CLAUDE,
        ),
        ("codex", ".codex/config.toml", CODEX),
    ],
)
def test_setup_asks_and_undo_restores_exactly(set_up, monkeypatch, capsys, agent, name, text):
    file = own(name, text)
    monkeypatch.setattr("builtins.input", lambda _: "")
    assert (set_up(agent, yes=False), file.read_bytes()) == (1, text.encode())
    assert re.search(r"^\+.*127.0.0.1:1/foldline", capsys.readouterr().out, re.MULTILINE)
    assert not standing.read().upstreams
    assert set_up(agent) == 0
    assert file.read_text().count("127.0.0.1:1/") == 1 and standing.read().upstreams == [GATE]
    with pytest.raises(FoldlineError, match="already"):
        set_up(agent)
    setup.undo(agent, True)
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (text.encode(), 0o640)


def test_setup_leaves_compaction_on_for_projects_that_bypass_the_proxy(set_up):
    set_up("claude")
    variables = json.loads((Path.home() / ".claude/settings.json").read_text())["env"]
    assert variables.keys() <= {claude.BASE_URL, "ENABLE_TOOL_SEARCH"}
    assert "/foldline/" in variables[claude.BASE_URL], "only this path folds before the agent does"


def hook_under(monkeypatch, **shell):
    """The hook's status, for an agent that was started with these variables."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["/bin/sh", "-c", "echo; read _"], env=shell, **pipes) as agent:
        agent.stdout.readline()
        monkeypatch.setenv(claude.PID, str(agent.pid))
        return guard.check()


def test_the_hook_stops_a_prompt_that_would_take_a_key_elsewhere(set_up, monkeypatch, capsys):
    other = {"ANTHROPIC_BASE_URL": "https://me:secret@other.example", "ANTHROPIC_API_KEY": "secret"}
    monkeypatch.setenv(claude.BASE_URL, GATE)
    set_up("claude")
    ours = claude.base_url(json.loads((Path.home() / ".claude/settings.json").read_text()))
    monkeypatch.setenv(claude.BASE_URL, ours)
    assert hook_under(monkeypatch, **other) == 2
    assert hook_under(monkeypatch, ANTHROPIC_AUTH_TOKEN="secret") == 2
    said = capsys.readouterr().err
    assert "foldline run -- claude" in said and "secret" not in said
    for shell in ({}, other | {claude.BASE_URL: GATE}, other | {claude.BASE_URL: ours}):
        assert hook_under(monkeypatch, **shell) == 0
    monkeypatch.setenv(claude.BASE_URL, "https://project.example")
    assert hook_under(monkeypatch, **other) == 0


def test_the_hook_accepts_a_key_for_an_upstream_that_the_user_chose(set_up, monkeypatch):
    setup.apply(Flags({"upstream": GATE}), "claude", True)
    assert hook_under(monkeypatch, ANTHROPIC_API_KEY="k") == 0
    setup.undo("claude", True)
    own(".claude/settings.json", CLAUDE)
    set_up("claude")
    assert hook_under(monkeypatch, ANTHROPIC_BASE_URL="https://other.example") == 0


def test_undo_removes_a_file_that_setup_made(set_up):
    set_up("claude")
    setup.undo("claude", True)
    assert not (Path.home() / ".claude/settings.json").exists()


def test_undo_keeps_later_edits_and_a_link(set_up):
    hook = {"hooks": [{"type": "command", "command": "date"}]}
    real = own("dotfiles/claude.json", json.dumps({"hooks": {"SessionStart": [hook]}}))
    (link := Path.home() / ".claude/settings.json").parent.mkdir()
    link.symlink_to(real)
    set_up("claude")
    edited = json.loads(link.read_text()) | {"model": "x"}
    edited["env"]["A"] = "1"
    edited["hooks"]["SessionStart"].append({"hooks": []})
    link.write_text(json.dumps(edited))
    setup.undo("claude", True)
    kept = {"hooks": {"SessionStart": [hook, {"hooks": []}]}, "model": "x", "env": {"A": "1"}}
    assert link.is_symlink() and json.loads(real.read_text()) == kept

    file = own(".codex/config.toml", CODEX)
    set_up("codex")
    file.write_bytes(file.read_bytes() + b"[projects.a]\n")
    setup.undo("codex", True)
    assert file.read_bytes() == CODEX.encode() + b"[projects.a]\n"


def test_undo_restores_codexs_line_though_another_is_like_it(set_up):
    file = own(".codex/config.toml", text := CODEX.replace(f"='{GATE}'", f' = "{GATE}"'))
    set_up("codex")
    file.write_bytes(b"# later\n" + file.read_bytes())
    setup.undo("codex", True)
    assert file.read_bytes() == b"# later\n" + text.encode()


@pytest.mark.parametrize(
    "text", [CODEX, "\ufeff" + CODEX, CODEX.rstrip(), 'model = "m"', "\ufeff# mine\r\n\r\n", ""]
)
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_undo_of_an_edited_codex_file_whatever_its_line_ends(set_up, text, end):
    def saved(text):
        return re.sub(r"\r?\n", end, text).encode()

    file = own(".codex/config.toml", text)
    setup.apply(Flags({"upstream": GATE}), "codex", True)
    file.write_bytes(saved(file.read_bytes().decode() + "[projects.a]\n"))
    setup.undo("codex", True)
    ended = text + "\n" * (text[-1:] not in ("", "\n"))
    assert file.read_bytes() == saved(ended + "[projects.a]\n")


@pytest.mark.parametrize("indent", [None, "\t"])
def test_setup_keeps_claudes_layout_and_shows_no_key(set_up, capsys, indent):
    text = json.dumps({"env": {"ANTHROPIC_AUTH_TOKEN": "secret"}}, indent=indent) + "\n"
    file = own(".claude/settings.json", "\ufeff" + text.replace("\n", "\r\n"))
    set_up("claude")
    assert file.read_bytes().decode().startswith(f'\ufeff{{\r\n{indent or "  "}"env"')
    setup.undo("claude", True)
    assert "secret" not in capsys.readouterr().out


@pytest.mark.parametrize(("text", "wanted"), [("{}", "https://shell.example"), (CLAUDE, GATE)])
def test_setup_does_not_change_where_run_sends_a_key(set_up, tmp_path, text, wanted):
    own(".claude/settings.json", text)
    set_up("claude")
    shell = {"ANTHROPIC_BASE_URL": "https://shell.example"}
    launch = Launch("claude", [], shell, None, tmp_path, standing=standing.named())
    assert claude.claude(launch)[0] == wanted


@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
def test_opencodes_plugin_leaves_a_provider_that_has_moved(set_up, monkeypatch, tmp_path):
    monkeypatch.setattr(agents, "opencode_providers", lambda _: (GATE, {"openai": GATE}))
    monkeypatch.setattr(setup, "FOLDLINE", [shutil.which("true")])
    set_up("opencode")
    plugin = Path(standing.read().setups["opencode"]["path"]).read_text()
    trial = f"""for (const url of ["{GATE}", "https://other.example/v1", ""]) {{
      const config = {{}};
      process.env.OPENAI_BASE_URL = url;
      await (await Foldline()).config(config);
      console.log(Boolean(config.provider));
    }}"""
    (file := tmp_path / "trial.mjs").write_text(plugin + trial)
    said = subprocess.check_output([shutil.which("node"), file], env={}, text=True)
    assert said.split() == ["true", "false", "false"]
