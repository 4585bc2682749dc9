"""Real agents work through several windows, under `run` and under `setup`, and never compact."""

import json
import re
import socket
import sys

import pytest

from tests.fake import Provider, Say, serving

from . import notes
from .agents import TASK, Claude, Codex, OpenCode, Pi
from .model import Model, Script, recalling
from .proxy import FOLDLINE

# The provider counts three tokens for each of ours, so that real windows fill with little text.
RATIO = 3
PAGES = [notes.page(number, 600) for number in range(24)]
PAGES[0] = notes.hide("cellar", PAGES[0])
ERRAND = "Say what the last note of this folder is about, in one sentence."


@pytest.fixture(autouse=True)
def _stop(sandbox):
    yield
    if list(sandbox.home.rglob("proxy-*.json")):
        sandbox.run(FOLDLINE, "stop")


def ready(agent, sandbox, upstream):
    sandbox.link("node")
    sandbox.link(agent.program)
    return agent.set_up(sandbox, upstream.removesuffix("/v1"))


def claudes_task(folder) -> Script:
    def read(number):
        call = ("Read", {"file_path": str(folder / f"{number}.txt")})
        return Say("Next note.", [call], thinking=f"I should read note {number}.")

    seen = yield Say("", [("ToolSearch", {"query": "select:CronList", "max_results": 1})])
    assert "CronList" in seen.tools and "Plan mode" in seen.text
    for number, page in enumerate(PAGES):
        seen = yield read(number)
        assert notes.in_view(page, seen.text), "the agent compacted, or lost its result"
    assert "# Brief" in seen.text and "Plan mode" in seen.text
    seen = yield Say("", [("CronList", {})], thinking="The tool that I found is still there.")
    assert "No scheduled jobs" in seen.results[0]
    errand = {"description": "Read", "prompt": ERRAND, "run_in_background": False}
    seen = yield Say("", [("Agent", errand | {"subagent_type": "Explore"})], thinking="Delegate.")
    assert "x-claude-code-agent-id" in seen.headers and TASK not in seen.text
    seen = yield Say("It is about a farm.")
    assert "It is about a farm." in seen.results[0]
    words = yield from recalling(seen, "cellar", "Looking.", query="cellar opens")
    yield Say(f"The words are {words}.")


@pytest.mark.parametrize("way", ["run", "setup"])
def test_claude_code(way, sandbox, report):
    """It takes this model to have 200k, compacts at 167k, and refuses to go on at 177k."""
    notes.write(PAGES, sandbox.work)
    model = Model(claudes_task(sandbox.work), 260_000)
    model.provider.token_ratio = RATIO
    sandbox.write_home(".config/foldline/foldline.toml", 'window = "260k"\nmode = "fit"\nport = 0')
    # Auto mode needs a check by the provider, which the fake one does not make.
    own = '{ "model":"claude-sonnet-4-6", "useAutoModeDuringPlan":false }'
    sandbox.write_home(".claude/settings.json", own)
    command = ["claude", "--permission-mode", "plan", "-p", TASK]
    command += ["--output-format", "stream-json", "--verbose"]
    with serving(model.provider) as upstream:
        variables = ready(Claude(), sandbox, upstream)
        if way == "setup":
            sandbox.run(FOLDLINE, "setup", "claude", "--yes", **variables)
            sandbox.run(FOLDLINE, "stop")  # As a reboot would.
            del variables["ANTHROPIC_BASE_URL"]
        try:
            launcher = [FOLDLINE, "run", "--"] if way == "run" else []
            screen = sandbox.run(*launcher, *command, **variables)
        finally:
            model.check_valid()
    sizes = [seen.tokens for seen in model.provider.seen]
    assert f"The words are {notes.secret('cellar')}." in screen
    assert "compact_boundary" not in screen
    assert max(sizes) > 180_000 if way == "run" else max(sizes) < 167_000
    report(f"{len(sizes)} calls, the largest of {max(sizes):,} tokens")

    if way == "setup":
        settings = sandbox.home / ".claude/settings.json"
        session = json.dumps({"session_id": re.search(r'"session_id":"(.+?)"', screen)[1]})
        line = json.loads(settings.read_text())["statusLine"]["command"]
        shown = sandbox.run("sh", "-c", f"echo '{session}' | {line}")
        assert re.search(rf"view {sizes[-1] / 1000:.0f}k of 260k .* [2-9] folds, 1 recall", shown)
        sandbox.run(FOLDLINE, "setup", "claude", "--undo", "--yes")
        assert settings.read_text() == own


def test_after_setup_a_call_for_another_provider_goes_nowhere(sandbox):
    provider = Provider(lambda seen: Say("Finished."))
    sandbox.write_home(".config/foldline/foldline.toml", "port = 0")
    with serving(provider) as upstream, serving(Provider()) as other:
        variables = ready(Claude(), sandbox, upstream)
        sandbox.run(FOLDLINE, "setup", "claude", "--yes", **variables)
        unnamed = {"ANTHROPIC_BASE_URL": "", "ANTHROPIC_API_KEY": "other-key"}
        for shell in (unnamed, {"ANTHROPIC_BASE_URL": other}):
            # With no hooks, as for a call that is no prompt.
            command = "claude --bare -p Private. 2>&1; true"
            screen = sandbox.run("sh", "-c", command, **variables | shell)
            assert "was not sent" in screen and "foldline run -- claude" in screen
        rotated = variables | {"ANTHROPIC_API_KEY": "rotated-key"}
        assert "Finished." in sandbox.run("claude", "-p", "Hello.", **rotated)
    assert not any("Private." in seen.text for seen in provider.seen + provider.noted)


def test_through_serve_a_fold_comes_before_claude_codes_own_compaction(sandbox, proxy_for):
    def task() -> Script:
        for number, page in enumerate(PAGES[:12]):
            seen = yield agent.run(f"cat {number}.txt")
            assert notes.in_view(page, seen.text), "the agent compacted"
        yield agent.last_reply()

    notes.write(PAGES, sandbox.work)
    agent, model = Claude(), Model(task(), 1_000_000)
    model.provider.token_ratio = RATIO
    sandbox.write_home(".claude/settings.json", '{"model": "claude-sonnet-4-6"}')
    sandbox.write_home(".config/foldline/foldline.toml", 'mode = "fit"')
    proxy = proxy_for(model)
    try:
        agent.start(sandbox, proxy.address).finish()
    finally:
        model.check_valid()
    assert proxy.folds


def test_a_background_task_outlives_run_and_later_runs_work(sandbox):
    agent = Claude()
    provider = Provider(lambda seen: Say("Finished."))
    with serving(provider) as upstream:
        variables = ready(agent, sandbox, upstream)
        seeded = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [variables["ANTHROPIC_API_KEY"]]},
            "projects": {str(sandbox.work): {"hasTrustDialogAccepted": True}},
        }
        sandbox.write_home(".claude.json", json.dumps(seeded))
        sandbox.write_home(".config/foldline/foldline.toml", "port = 0")
        sandbox.run(FOLDLINE, "run", "--", "claude", "--bg", TASK, **variables)
        try:
            answered = f"until {FOLDLINE} status | grep view; do sleep 0.5; done"
            sandbox.start("sh", "-c", answered).finish(60)
            later = sandbox.run(FOLDLINE, "run", "--", "claude", "-p", "Hello.", **variables)
        finally:
            sandbox.run("claude", "daemon", "stop", "--any", **variables)
    assert any(TASK in seen.text and "recall" in seen.tools for seen in provider.seen)
    assert "Finished." in later and "1 call" in later


@pytest.mark.parametrize("way", ["run", "setup"])
def test_opencode_across_two_upstreams(way, sandbox):
    """Its main agent uses one provider, and its subagent another, each with a key of its own."""
    agent = OpenCode()

    def task() -> Script:
        for number, page in enumerate(PAGES[:14]):
            seen = yield agent.run(f"cat {number}.txt")
            assert notes.in_view(page, seen.text), "the agent compacted, or lost its result"
        errand = {"description": "Read", "prompt": ERRAND, "subagent_type": "general"}
        seen = yield Say("", [("task", errand)])
        assert "It is about a farm." in seen.results[0]
        words = yield from recalling(seen, "cellar", "Looking.", query="cellar opens")
        yield Say(f"The words are {words}.")

    notes.write(PAGES, sandbox.work)
    window = 160_000 if way == "run" else 128_000  # opencode is told 128k, and compacts at 96k.
    model, other = Model(task(), window), Provider(lambda seen: Say("It is about a farm."))
    model.provider.token_ratio = RATIO
    settings = f'window = {window}\nmode = "fit"\nport = 0'
    sandbox.write_home(".config/foldline/foldline.toml", settings)
    with serving(model.provider) as first, serving(other) as second:
        agent.second = second
        variables = ready(agent, sandbox, first)
        if way == "setup":
            sandbox.run(FOLDLINE, "setup", "opencode", "--yes", **variables)
            sandbox.run(FOLDLINE, "stop")
        try:
            launcher = [FOLDLINE, "run", "--"] if way == "run" else []
            screen = sandbox.run(*launcher, *agent.command(), **variables)
        finally:
            model.check_valid()
    assert f"The words are {notes.secret('cellar')}." in screen
    assert (max(seen.tokens for seen in model.provider.seen) > 96_000) == (way == "run")
    assert not other.rejected and any("recall" in seen.tools for seen in other.seen)
    for provider, key in ((model.provider, "first"), (other, "second")):
        keys = {seen.headers["authorization"] for seen in provider.seen + provider.noted}
        assert keys == {f"Bearer {key}-key"}


@pytest.mark.parametrize("agent", [Pi("chat"), Codex()], ids=["pi", "codex"])
def test_setup_and_undo(agent, sandbox):
    provider, name = Provider(), agent.command()[0]
    sandbox.write_home(".config/foldline/foldline.toml", "port = 0")
    with serving(provider) as upstream:
        variables = ready(agent, sandbox, upstream)
        sandbox.run(FOLDLINE, "setup", name, "--yes", "--upstream", upstream)
        sandbox.run(FOLDLINE, "stop")
        sandbox.start(*agent.command(), **variables).finish(60)
        sandbox.run(FOLDLINE, "setup", name, "--undo", "--yes")
    assert ["recall" in seen.tools for seen in provider.seen] == [True]
    assert not list(sandbox.home.rglob("foldline.js"))


def test_codex_says_why_the_proxy_cannot_start(sandbox):
    sandbox.write_home(".config/foldline/foldline.toml", "port = 0")
    with serving(Provider()) as upstream:
        variables = ready(Codex(), sandbox, upstream)
        shown = sandbox.run(FOLDLINE, "setup", "codex", "--yes")
        sandbox.run(FOLDLINE, "stop")
        with socket.create_server(("127.0.0.1", int(re.search(r":(\d+)/foldline/", shown)[1]))):
            command = "codex exec --skip-git-repo-check Hello. 2>&1; true"
            screen = sandbox.run("sh", "-c", command, **variables)
    assert "Cannot listen on port" in screen and "--undo" in screen
    file = sandbox.home / ".codex/config.toml"
    file.write_text(file.read_text().replace(sys.executable, str(sandbox.root / "gone")))
    assert "moved or removed" in sandbox.run("sh", "-c", command, **variables)


@pytest.mark.parametrize("through", [False, True], ids=["alone", "run"])
def test_pi_compacts_by_itself_only_when_alone(through, sandbox):
    provider = Provider(lambda seen: Say("Noted."))
    provider.token_ratio = RATIO
    notes.write(["\n".join(PAGES[:12])], sandbox.work)
    with serving(provider) as upstream:
        ready(agent := Pi("chat"), sandbox, upstream)
        sandbox.write_home(".pi/agent/settings.json", '{"compaction": {"reserveTokens": 100000}}')
        launcher = [FOLDLINE, "run", "--window", "200k", "--mode", "fit", "--"] * through
        sandbox.run(*launcher, *agent.command()[:-1], "@0.txt", "One.", "Two.", "Three.")
    compacted = any("summarization assistant" in seen.text for seen in provider.seen)
    assert compacted != through and len(provider.seen) >= 3
