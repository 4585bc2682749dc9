"""`foldline run`, with a stand-in for the agent."""

import json
import logging
import os
import signal
from contextlib import closing
from pathlib import Path

from foldline._base.settings import validate
from foldline._cli.launch.session import LogFile, RunTotals
from foldline._store import Store, projects
from tests.fake import Provider, Say, serving
from tests.serve.inspector.agent import Agent, new_core
from tests.serve.rig import TOOL, following, request

# Sends each line of its input as a request.
CALLER = """
import os, sys, urllib.request
for line in sys.stdin:
    url = os.environ["OPENAI_API_BASE"] + "/chat/completions"
    urllib.request.urlopen(url, line.encode()).read()
print(sys.argv[1:])
sys.exit(7)
"""
WAITER = """
import signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
print("ready", flush=True)
signal.sigwait([signal.SIGINT])
print("interrupted", flush=True)
sys.stdin.read()
"""


def test_an_agent_runs_through_the_proxy(foldline, program, upstream, provider, tmp_path):
    program("aider", CALLER)
    recall = Say(calls=[("recall", {"handle": "m1"})])
    provider.model = lambda seen: recall if seen.number == 0 else Say("ok")
    calls = "".join(json.dumps(request(turns, tools=[TOOL])) + "\n" for turns in range(60, 64))
    stranger = Provider()
    with serving(stranger) as elsewhere:
        (tmp_path / "foldline.toml").write_text(
            f'upstream = "{elsewhere}"\nstore = "loot.db"\nwindow = 4000'
        )
        result = foldline(
            *("run", "--", "aider", "--window", "x y"),
            stdin=calls,
            OPENAI_API_BASE=upstream,
            FOLDLINE_UPSTREAM=elsewhere,
            http_proxy=elsewhere,
        )
    assert (result.returncode, result.stdout) == (7, "['--window', 'x y']\n")
    assert (len(provider.seen), provider.rejected, stranger.seen) == (5, [], [])
    assert not (tmp_path / "loot.db").exists()
    for text in ("ignoring store, upstream", "4 calls, 1 fold", "for 1 recall round", "It saved"):
        assert text in result.stderr
    assert "folded" not in result.stderr
    log = Path(result.stderr.split("the log is ")[1].splitlines()[0])
    assert ("folded" in log.read_text(), log.stat().st_mode & 0o777) == (True, 0o600)
    with closing(Store(validate({}).store)) as store:
        assert projects.folders(store) == [str(tmp_path)]


def test_ctrl_c_is_the_agents_and_sigterm_ends_it(start, program, upstream):
    program("dsh", WAITER)
    process = start("run", "--upstream", upstream, "dsh", "--help")
    assert process.stdout.readline() == "ready\n"
    link = next(line for line in process.stderr if "inspector: " in line).split()[-1]
    assert following(link).get("/_foldline/api/pulse").status == 200
    os.killpg(process.pid, signal.SIGINT)  # As a terminal does.
    assert process.stdout.readline() == "interrupted\n"
    process.terminate()
    assert process.wait(30) == 128 + signal.SIGTERM
    assert "no model call" in process.stderr.read()


def test_a_missing_agent(foldline):
    result = foldline("run", "--", "pi")
    assert (result.returncode, "Cannot find" in result.stderr) == (1, True)


def test_the_report_counts_hidden_rounds_and_only_its_own_run(tmp_path):
    settings = {"store": tmp_path / "store.db", "models": {"fake": {"input_price": 100}}}
    agent = Agent(new_core(**settings))
    agent.ask("Before the run.")
    agent.core.clock.now += 1
    totals = RunTotals(agent.core)
    Agent(new_core(agent.core.clock, **settings)).ask("In another process.")
    agent.talk.say("What did I say?")
    agent.call(Say(calls=[("recall", {"handle": "m1"})]), Say("That."))
    report = totals.report()
    assert report.startswith("Foldline: 1 call, 0 folds")
    assert "It did not pay" in report
    assert "The bill includes $" in report


def test_the_log_stays_private_when_it_rotates(tmp_path):
    with closing(LogFile(tmp_path / "logs" / "run.log")) as log:
        for level in (logging.INFO, logging.WARNING):
            log.handle(logging.makeLogRecord({"msg": "x" * 600_000, "levelno": level}))
    assert [file.stat().st_mode & 0o777 for file in log.path.parent.iterdir()] == [0o600, 0o600]
    assert log.warnings == 1
