"""`foldline stats`, `foldline inspect` and `foldline replay --inspect`."""

import contextlib
import json
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from typer.testing import CliRunner

from foldline._base.errors import FoldlineError
from foldline._cli import app
from tests.cli.replay.command import task, write
from tests.serve.inspector.agent import Agent, Clock, new_core
from tests.serve.rig import following

API = "/_foldline/api"
KEYS = {"red": "red-key-0123456789", "blue": "blue-key-0123456789"}


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


@contextlib.contextmanager
def inspector(*arguments, status=0):
    # As a script starts it in the background: with SIGINT ignored.
    command = ["sh", "-c", 'trap "" INT; exec "$@"', "sh", sys.executable, "-m", "foldline"]
    command += arguments
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            said = ""
            while not (found := re.search(r"is at (\S+)", said)):
                said += next(process.stdout)
            client = following(found[1])
            client.said = said
            yield client
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == status


def fill(store, words="Check every part.", rounds=0, model="fake", age=0):
    priced = {"fake": {"input_price": 3}}
    with contextlib.closing(new_core(Clock(time.time() - age), store=store, models=priced)) as core:
        agent = Agent(core)
        agent.talk.options["model"] = model
        agent.talk.say(words)
        agent.work(rounds + 1, lines=70)
    return agent


def test_stats_gives_the_totals():
    provider = fill("s.db", rounds=14).provider
    seen = [*provider.seen, *provider.noted]
    fill("s.db", "Hello.", model="odd\x1b[2J", age=3 * 86_400)
    text, recent = (
        run("stats", "--store", "s.db"),
        run("stats", "--store=s.db", "--days=1", "--json"),
    )
    assert text.startswith("2 conversations, 16 calls, ")
    assert "(measured)" in text
    assert "The dollars leave out 1 unpriced call." in text
    assert r"odd\x1b[2J" in text
    figures = json.loads(recent)
    assert list(figures["models"]) == ["fake"]
    assert figures["tokens_sent"] == sum(each.tokens for each in seen)
    assert f"${figures['dollars']:.4f}" in text


def test_a_missing_store_is_not_created():
    assert run("stats", "--store", "none.db").startswith("No calls in ")
    with pytest.raises(FoldlineError, match="There is no store"):
        run("inspect", "--store", "none.db")
    assert not list(Path().iterdir())


def test_inspect_shows_each_tenant_only_its_own():
    keys = "".join(f'{name} = "{key}"\n' for name, key in KEYS.items())
    Path("foldline.toml").write_text(f'store = "s.db"\n[keys]\n{keys}')
    ids = {name: fill(f"s.{name}.db", f"The {name} plan.").id for name in KEYS}
    with inspector("inspect", "--config", "foldline.toml") as client:
        assert client.get("/_foldline/").status == 200
        assert client.get(f"{API}/conversations").status == 401
        assert client.get(f"{API}/pulse", {"X-Foldline-Key": "x" * 20}).status == 401
        red = {"X-Foldline-Key": KEYS["red"]}
        (row,) = client.get(f"{API}/conversations", red).json["rows"]
        assert row["title"] == "The red plan."
        assert client.get(f"{API}/search?q=blue", red).json["results"] == []
        assert client.get(f"{API}/conversation?id={ids['blue']}", red).status == 404
        assert client.get(f"{API}/original?point={ids['blue']}&handle=m1", red).status == 404


def test_replay_shows_the_figures_of_its_report_and_stores_nothing(tmp_path):
    Path("foldline.toml").write_text('store = "s.db"\nmemory = "m"\n[models.small]\nwindow = 6000')
    write(tmp_path / "logs/a.json", task(40), "small", pause=2)
    write(tmp_path / "logs/b.json", [{"role": "user", "content": "Hi."}, *task(1)[2:]], "unknown")
    report = json.loads(run("replay", "logs/a.json", "--json"))
    with inspector("replay", "logs", "missing.json", "--inspect", status=1) as client:
        rows = client.get(f"{API}/conversations").json["rows"]
        pages = [client.get(f"{API}/conversation?id={row['id']}").json for row in rows]
    windows = {page["model"]: page["calls"][0]["window_tokens"] for page in pages}
    assert "Window 128,000, the default" in client.said
    assert windows == {"small": 6000, "unknown": 128_000}
    shown = next(row["totals"] for row in rows if row["model"] == "small")
    assert (shown["calls"], shown["folds"]) == (report["calls"], report["folds"])
    assert shown["bill"] == pytest.approx(report["bill"])
    assert shown["bill_without"] == pytest.approx(report["without"]["bill"])
    assert {path.name for path in tmp_path.iterdir()} == {"foldline.toml", "logs"}


def test_each_replayed_log_is_one_row_with_its_name_and_the_figures_of_its_report(tmp_path):
    model, other_end = "claude-sonnet-4-5", [{"role": "assistant", "content": "Enough."}]
    write(tmp_path / "logs/a.json", task(16), model, pause=2)
    write(tmp_path / "logs/copy/a.json", task(16), model, pause=2)
    write(tmp_path / "logs/fork.json", task(16)[:12] + other_end, model, pause=400)
    # The same model, counting tokens otherwise: that must not carry over to the next log.
    counted = [m | {"usage": {"prompt_tokens": 900 + 400 * i}} for i, m in enumerate(task(16))]
    write(tmp_path / "logs/counted.json", counted, model)
    reports = map(json.loads, run("replay", "logs", "--window", "6k", "--json").splitlines())
    with inspector("replay", "logs", "--window", "6k", "--inspect") as client:
        rows = client.get(f"{API}/conversations").json["rows"]
    shown = {row["title"]: row["totals"] for row in rows if not row["parent"]}
    assert len(rows) == len(shown) == 4
    for report in reports:
        totals = shown["{0.name} in {0.parent}".format(Path(report["file"]))]
        assert (totals["calls"], totals["folds"]) == (report["calls"], report["folds"])
        assert totals["dollars"] == pytest.approx(report["dollars"], abs=1e-6)
        assert totals["dollars_without"] == pytest.approx(report["without"]["dollars"], abs=1e-6)


@pytest.mark.parametrize("flags", [["--inspect", "--json"], ["--port", "1"]])
def test_flags_that_would_be_ignored_are_refused(flags):
    with pytest.raises(FoldlineError, match="--inspect"):
        run("replay", "a.json", *flags)
