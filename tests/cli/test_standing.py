"""`start`, `stop`, `status` and `setup`, in a fresh home."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from foldline import FoldlineError
from foldline._base import paths, proxies
from foldline._cli.launch import claude, opencode, providers, setup, standing
from foldline._cli.launch.base import Launch
from foldline._cli.options import Flags
from foldline._serve import peers
from tests.serve.rig import TOOL, Client, proxy, request

GATE, ANTHROPIC = "https://gate.example/v1", "https://api.anthropic.com"
CLAUDE = f'\ufeff{{"env":{{"ANTHROPIC_BASE_URL":"{GATE}"}} }}\r\n'
CODEX = f"""model_provider = "g" # mine\r
[model_providers.other]\r
base_url = "{GATE}"\r
[model_providers.g]\r
base_url='{GATE}'\r
"""
QWEN = {"modelProviders": {"openai": [{"id": "m", "baseUrl": GATE}]}}
BASE_URL, KEY = "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"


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
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "CLAUDE_", "CODEX_", "QWEN_")) or "PROXY" in name.upper():
            monkeypatch.delenv(name)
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
        ("qwen", ".qwen/settings.json", json.dumps(QWEN)),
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
    once = file.read_bytes()
    assert (set_up(agent, yes=False), file.read_bytes()) == (0, once)
    setup.undo(agent, True)
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (text.encode(), 0o640)


def test_setup_leaves_compaction_on_for_projects_that_bypass_the_proxy(set_up):
    set_up("claude")
    variables = json.loads((Path.home() / ".claude/settings.json").read_text())["env"]
    assert variables.keys() <= {BASE_URL, "ENABLE_TOOL_SEARCH"}
    assert not paths.NAMED.search(variables[BASE_URL])["sole"], "a fold must come first"


def claudes_url():
    return json.loads((Path.home() / ".claude/settings.json").read_text())["env"][BASE_URL]


def test_after_setup_only_the_upstreams_own_keys_are_passed_on(
    set_up, monkeypatch, upstream, provider
):
    def passed(**headers):
        path = claudes_url().removeprefix("http://127.0.0.1:1")
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        answer = client.get(f"{path}/v1/models", headers)
        assert answer.status == 200 or b"foldline run -- claude" in answer.body
        return answer.status == 200

    def again(**shell):
        for name, value in shell.items():
            monkeypatch.setenv(name, value)
        set_up("claude")

    with proxy(None, {"named": standing.named}) as client:
        again(**{BASE_URL: upstream})
        assert passed(authorization="Bearer sk-ant-oat01-a") and not passed(x_api_key="first")
        again(**{KEY: "first", "ANTHROPIC_CUSTOM_HEADERS": "Gate-Auth: Bearer door"})
        again(**{KEY: "second"})
        again(**{BASE_URL: GATE, KEY: "stranger"})
        assert passed(x_api_key="first", gate_auth="Bearer door") and passed(x_api_key="second")
        assert not passed(x_api_key="stranger") and not passed(x_api_key="sk-ant-api03-stranger")
        assert not passed(x_api_key="first", authorization="Bearer stranger")
        assert not passed(x_api_key="first", gate_auth="stranger")
    assert not any("stranger" in str(each.headers) for each in provider.noted)
    setup.undo("claude", True)
    assert not (Path.home() / ".claude/settings.json").exists()


@pytest.mark.parametrize("tables", [peers.SOCKET_TABLES, (Path("/none"),)], ids=["proc", "lsof"])
def test_after_setup_a_call_passes_only_if_its_shell_means_that_upstream(
    set_up, monkeypatch, upstream, tables
):
    def passed(key, shell):
        script = "import sys, urllib.request as u; u.urlopen(u.Request(sys.argv[1], headers="
        command = [sys.executable, "-Sc", f"{script}{{'x-api-key': {key!r}}}))", f"{url}/v1/models"]
        return not subprocess.run(command, env={BASE_URL: shell}, capture_output=True).returncode

    if not tables[0].exists() and not shutil.which("lsof"):
        pytest.skip("needs lsof")
    monkeypatch.setattr(peers, "SOCKET_TABLES", tables)
    monkeypatch.setenv(KEY, "first")
    setup.apply(Flags({"upstream": upstream}), "claude", True)
    with proxy(None, {"named": standing.named}) as client:
        url = claudes_url().replace("http://127.0.0.1:1", client.address)
        assert passed("rotated", upstream) and not passed("first", "http://localhost:11434")
        assert passed("first", url) and not passed("stranger", url)


def test_setup_does_not_send_the_key_of_a_base_url_in_the_settings_elsewhere(set_up):
    own(".claude/settings.json", CLAUDE)
    with pytest.raises(FoldlineError, match="Change it there"):
        setup.apply(Flags({"upstream": "https://other.example"}), "claude", True)


def test_setup_keeps_calls_for_the_proxy_from_an_http_proxy(set_up, monkeypatch):
    file = own(".claude/settings.json", '{"env": {"HTTPS_PROXY": "http://p", "no_proxy": "a"}}')
    set_up("claude")
    variables = json.loads(file.read_text())["env"]
    assert variables["NO_PROXY"] == variables["no_proxy"] == "a,127.0.0.1"
    own(".codex/config.toml", CODEX)
    monkeypatch.setenv("http_proxy", "http://p")
    with pytest.raises(FoldlineError, match="NO_PROXY"):
        set_up("codex")
    monkeypatch.setenv("NO_PROXY", "localhost, 127.0.0.1")
    assert set_up("codex") == 0
    own(".qwen/settings.json", json.dumps(QWEN))
    with pytest.raises(FoldlineError, match="HTTP proxy"):
        set_up("qwen")
    own(".qwen/settings.json", json.dumps(QWEN | {"proxy": " "}))
    assert set_up("qwen") == 0


def test_without_foldline_a_scripted_qwen_fails_and_says_why(set_up, tmp_path):
    file = own(".qwen/settings.json", json.dumps(QWEN))
    set_up("qwen")
    hook = json.loads(file.read_text())["hooks"]["UserPromptSubmit"][0]["hooks"][0]["command"]
    script = "import subprocess, sys; subprocess.run(input(), shell=True, capture_output=True)"
    agent = subprocess.run(
        [sys.executable, "-Sc", script],
        input=hook.replace(sys.executable, str(tmp_path / "gone")),
        capture_output=True,
        text=True,
        start_new_session=True,
    )
    assert agent.returncode and ("removed" in agent.stderr or sys.platform != "linux")


def test_any_key_of_anthropics_may_go_to_anthropic(set_up):
    set_up("claude")
    assert "/foldline-keys.anthropic/" in claudes_url()
    assert paths.ANTHROPIC in paths.marks_of("sk-ant-api03-a")
    assert paths.ANTHROPIC not in paths.marks_of("sk-or-v1-a")


def test_run_sends_a_key_that_setup_was_not_shown_to_anthropic(set_up, monkeypatch):
    monkeypatch.setenv(KEY, "known")
    setup.apply(Flags({"upstream": GATE}), "claude", True)
    # With no key, Claude Code sends its login.
    for key, wanted in (("known", GATE), ("sk-ant-api03-a", ANTHROPIC), ("", ANTHROPIC)):
        claude.invocation(
            launch := Launch("claude", [], {KEY: key}, None, "", standing=standing.named())
        )
        assert list(launch.named.values()) == [wanted]


def test_a_session_that_went_to_the_background_is_found_and_repointed(set_up):
    file = claude.invocation(Launch("claude", [], {}, None, "http://run")).settings_file
    (Path.home() / ".claude/jobs").mkdir(parents=True)
    for name, path, tempo in (("a", file, "active"), ("b", file, "idle"), ("c", "x", "active")):
        job = {"respawnFlags": ["--settings", str(path)], "tempo": tempo}
        own(f".claude/jobs/{name}/state.json", json.dumps(job))
    launch = Launch("claude", [], {}, None, "http://standing")
    assert claude.left_behind(launch, file) == {"a": True, "b": False}
    claude.repoint(launch, file)
    assert "http://standing/" in file.read_text() and "start --hook" in file.read_text()


def test_undo_restores_qwens_models_though_they_were_edited(set_up):
    file = own(".qwen/settings.json", json.dumps(QWEN))
    set_up("qwen")
    with standing.changing() as record:
        record.port = 1
    models = (edited := json.loads(file.read_text()))["modelProviders"]["openai"]
    models.append(models[0] | {"id": "copy"})
    file.write_text(json.dumps(edited))
    setup.undo("qwen", True)
    wanted = [{"id": name, "baseUrl": GATE} for name in ("m", "copy")]
    assert json.loads(file.read_text()) == {"modelProviders": {"openai": wanted}}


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
def test_setup_does_not_change_where_run_sends_a_key(set_up, text, wanted):
    own(".claude/settings.json", text)
    set_up("claude")
    shell = {"ANTHROPIC_BASE_URL": "https://shell.example"}
    launch = Launch("claude", [], shell, None, "", standing=standing.named())
    claude.invocation(launch)
    assert list(launch.named.values()) == [wanted]


@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
def test_opencodes_plugin_leaves_a_provider_that_has_moved(set_up, monkeypatch, tmp_path):
    monkeypatch.setattr(opencode, "_bases", lambda _: {"openai": GATE})
    monkeypatch.setattr(providers, "FOLDLINE", [shutil.which("true")])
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
