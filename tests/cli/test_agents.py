"""Where each agent's requests go, and which of its keys follow. Nothing here is sent."""

import json
import os
from pathlib import Path

import pytest

from foldline import FoldlineError
from foldline._base import paths
from foldline._base.settings import PRESETS
from foldline._cli.launch.agents import AGENTS, any_program
from foldline._cli.launch.base import Launch

PROXY, GATE = "http://proxy.example", "https://gate.example/v1"


def via(url, sole=False):
    return paths.through(PROXY, url, sole=sole)


@pytest.fixture
def route(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def route(name, *args, upstream=None, folds=True, **environ):
        before = files()
        program = str(tmp_path / "bin" / name)
        launch = Launch(program, args, environ, upstream, PROXY, tmp_path, folds)
        pointed = AGENTS.get(name, any_program)(launch)
        variables = pointed.variables
        if file := pointed.settings_file:
            variables = json.loads(file.read_text())["env"]
            before[file] = file.read_bytes()
        assert files().items() <= before.items()
        return " ".join(launch.named.values()), list(pointed.args), variables

    return route


def files():
    return {path: path.read_bytes() for path in Path.home().rglob("*") if path.is_file()}


def write(name, content):
    file = Path(os.path.expanduser(name))
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(content if isinstance(content, str) else json.dumps(content))


def asks():
    return pytest.raises(FoldlineError, match="--upstream")


def test_claude(route):
    name = "ANTHROPIC_BASE_URL"
    url, args, variables = route("claude", "-p")
    assert (url, args[::2]) == (PRESETS["anthropic"], ["--settings", "-p"])
    assert (variables[name], variables["ENABLE_TOOL_SEARCH"]) == (via(url, True), "true")
    assert "status --line" in json.loads(Path(args[1]).read_text())["statusLine"]["command"]
    url, _, variables = route("claude", ANTHROPIC_BASE_URL=GATE)
    assert (url, variables[name] + "/v1") == (GATE, via(GATE, True))
    assert "ENABLE_TOOL_SEARCH" not in variables and variables["DISABLE_AUTO_COMPACT"] == "1"
    assert route("claude", upstream=PRESETS["deepseek"])[2][name].endswith("/anthropic")


def test_claude_goes_on_compacting_where_foldline_would_not_fold(route):
    for how in ({"folds": False}, {"CLAUDE_CODE_USE_BEDROCK": "1"}):
        assert "DISABLE_AUTO_COMPACT" not in route("claude", **how)[2]


def test_claudes_settings_outrank_its_variable(route):
    write("~/.claude/settings.json", {"env": {"ANTHROPIC_BASE_URL": GATE}, "statusLine": {}})
    given = ("--settings", '{"model": "x", "env": {"A": "1"}}')
    url, args, ours = route("claude", *given, "-p", ANTHROPIC_BASE_URL="https://other.example")
    assert (url, args[:3], args[4:]) == (GATE, [*given, "--settings"], ["-p"])
    merged = {"model": "x", "env": {"A": "1"} | ours}
    assert json.loads(Path(args[3]).read_text()) == merged


def test_a_host_set_by_the_project_is_neither_trusted_nor_overruled(route):
    write(".claude/settings.local.json", {"env": {"ANTHROPIC_BASE_URL": GATE}})
    write(".env", f"DEEPSEEK_BASE_URL={GATE}")
    for name in ("claude", "dsh"):
        with asks():
            route(name)
        assert route(name, upstream=GATE)[0] == GATE


def test_an_unreadable_config_is_not_skipped(route):
    write("~/.claude/settings.json", "{oops")
    with pytest.raises(FoldlineError, match="Cannot read"):
        route("claude")


def test_dsh(route):
    url, _, variables = route("dsh")
    assert url == PRESETS["deepseek"] + "/anthropic"
    assert variables == {"DEEPSEEK_BASE_URL": via(url)}


def test_codex_goes_where_its_login_does(route, program):
    program("codex", "import os, sys; print(os.environ['SAYS'], file=sys.stderr)")
    url, args, _ = route("codex", "exec", SAYS="Logged in using ChatGPT")
    assert url == "https://chatgpt.com/backend-api/codex"
    assert (args[:2], args[4:]) == (["-c", f'openai_base_url="{via(url)}"'], ["exec"])
    assert via(url).endswith("/backend-api/codex")
    assert route("codex", SAYS="API key configured - ***")[0] == PRESETS["openai"]
    for environ in (
        {"SAYS": "Not logged in"},
        {"SAYS": "Logged in using Amazon Bedrock API key"},
        {"SAYS": "Logged in using ChatGPT", "CODEX_API_KEY": "dummy"},
        {"SAYS": "API key configured", "OPENAI_BASE_URL": GATE},
    ):
        with asks():
            route("codex", **environ)


def test_codex_with_a_provider_a_profile_and_overrides(route):
    write("~/.codex/config.toml", f'model_provider = "g"\n[model_providers.g]\nbase_url = "{GATE}"')
    write("~/.codex/work.config.toml", 'model_providers.g.base_url = "https://work.example"')
    url, args, _ = route("codex", "exec", "-c", "model=x", "task")
    ours = f'model_providers.g.base_url="{via(GATE)}"'
    assert (url, args[:5], args[7:]) == (GATE, ["exec", "-c", "model=x", "-c", ours], ["task"])
    assert route("codex", "-p", "work")[0] == "https://work.example"
    flag = "--config=model_providers.g.base_url=https://flag.example"
    assert route("codex", flag)[0] == "https://flag.example"
    with pytest.raises(FoldlineError, match="cannot be redirected"):
        route("codex", "--oss")


@pytest.mark.parametrize("name", ["aider", "mini"])
def test_litellm_agents_move_only_the_upstreams_own_vendor(route, name):
    both = {"OPENAI_API_BASE": GATE, "ANTHROPIC_BASE_URL": "https://other.example"}
    for environ in ({}, both):
        with asks():
            route(name, **environ)
    assert route(name, OPENAI_API_BASE=GATE) == (GATE, [], {"OPENAI_API_BASE": via(GATE)})
    assert set(route(name, upstream=GATE, **both)[2]) == {"OPENAI_API_BASE"}
    for vendor in ("openai", "anthropic", "deepseek", "openrouter"):
        variables = route(name, upstream=PRESETS[vendor])[2]
        assert {variable.split("_")[0] for variable in variables} == {vendor.upper()}


def test_pi_moves_only_the_providers_whose_host_is_known(route):
    split = {"baseUrl": GATE, "models": [{"id": "x", "baseUrl": "https://other.example"}]}
    write("~/.pi/agent/models.json", {"providers": {"gate": {"baseUrl": GATE}, "split": split}})
    for args in ((), ("--provider", "split")):
        with asks():
            route("pi", *args)
    url, args, _ = route("pi", "--model", "gate/x")
    assert (url, args[0], args[2:]) == (GATE, "--extension", ["--model", "gate/x"])
    assert json.dumps({"gate": via(GATE, True)}) in Path(args[1]).read_text()
    write("~/.pi/agent/settings.json", {"defaultProvider": "anthropic"})
    assert route("pi")[0].split() == [GATE, PRESETS["anthropic"]]
    assert via(GATE) in Path(route("pi", folds=False)[1][1]).read_text()
    with pytest.raises(FoldlineError, match="None of this agent's providers"):
        route("pi", upstream="https://new.example")


def test_opencode_keeps_the_users_inline_settings_and_other_providers_limits(route, program):
    config = json.dumps({"provider": {"gate": {"options": {"baseURL": GATE}}}})
    details = json.dumps({"limit": {"context": 9, "output": 1}}, indent=2)
    models = f"gate/a/x\n{details}\nother/y\n{details}"
    program("opencode", f"import sys; print({models!r} if 'models' in sys.argv else {config!r})")
    with asks():
        route("opencode")
    url, _, variables = route("opencode", "-m", "gate/x", OPENCODE_CONFIG_CONTENT='{"share": 0}')
    raised = {"a/x": {"limit": {"context": 9, "output": 1, "input": 10**9}}}
    gate = {"options": {"baseURL": via(GATE, True)}, "models": raised}
    moved = {"share": 0, "provider": {"gate": gate}}
    assert (url, json.loads(variables["OPENCODE_CONFIG_CONTENT"])) == (GATE, moved)


def test_any_program_keeps_each_vendor_at_its_own_upstream(route):
    variables = route("app", OPENAI_API_BASE=GATE)[2]
    assert variables["OPENAI_BASE_URL"] == variables["OPENAI_API_BASE"] == via(GATE)
    assert variables["ANTHROPIC_BASE_URL"] == via(PRESETS["anthropic"])
    assert set(route("app", upstream=GATE)[2]) == {"OPENAI_BASE_URL", "OPENAI_API_BASE"}
    write(".env", f"OPENAI_BASE_URL={GATE}")
    with asks():
        route("app")


def test_qwen(route):
    with asks():
        route("qwen")
    variables = route("qwen", OPENAI_BASE_URL=GATE)[2]
    defaults = json.loads(Path(variables["QWEN_CODE_SYSTEM_DEFAULTS_PATH"]).read_text())
    assert variables["OPENAI_BASE_URL"] == via(GATE, True)
    assert defaults["model"]["chatCompression"] == {"contextPercentageThreshold": 0}
    assert route("qwen", f"--openai-base-url={GATE}")[1] == [f"--openai-base-url={via(GATE, True)}"]


@pytest.mark.parametrize("others", [{}, {"gemini": [{"id": "g"}]}])
def test_qwens_own_models_move_and_it_compacts_if_one_cannot(route, others):
    def models(url):
        return {"modelProviders": {"openai": [{"id": "m", "baseUrl": url}]} | others}

    write("~/.qwen/settings.json", models(GATE))
    variables = route("qwen", "-m", "m")[2]
    system, defaults = (json.loads(Path(file).read_text()) for file in variables.values())
    assert (system, bool(defaults)) == (models(via(GATE, not others)), not others)
    write(".qwen/settings.json", models("https://project.example"))
    with pytest.raises(FoldlineError, match="cannot redirect"):
        route("qwen", "-m", "m")
