"""Real agents compact by hand in mid-task, and then recall a fact from their first call."""

import json
import shlex

import pytest

from tests.fake import Say

from . import notes
from .agents import TASK, Agent, Claude, Pi
from .model import Model, Script, recalling
from .proxy import FOLDLINE

PAGES = [notes.page(number, 135) for number in range(6)]
PAGES[0] = notes.hide("cellar", PAGES[0])
RULE = "Never write in the folder named attic."
SUMMARY = "\n".join(
    f"Note {number} was read, and it lists where things are." for number in range(6)
)
GO_ON = "Go on, and write down how the cellar opens."


def task(agent: Agent) -> Script:
    for number in range(len(PAGES)):
        yield agent.run(f"cat {number}.txt")
    seen = yield Say("That is half of the task.")
    # pi asks for two summaries when it cuts inside a turn.
    while GO_ON not in seen.text:
        seen = yield Say(f"<summary>\n{SUMMARY}\n</summary>" if "Bash" in seen.tools else SUMMARY)
    assert SUMMARY in seen.text and RULE in seen.text
    assert "# Brief" in seen.text and "TEXT ONLY" not in seen.text
    words = yield from recalling(seen, "cellar", "Looking.", query="cellar opens")
    seen = yield agent.run(f"echo {words} > answer.txt")
    assert seen.extends
    yield agent.last_reply()


def compact_pi(command):
    """Its print mode takes no commands. Its RPC mode does, and ends with its input."""
    wait = "timeout 60 sh -c 'until grep -q \"command.:.compact\" ../rpc; do sleep 0.1; done'"
    pi = shlex.join([*command, "--continue", "--mode", "rpc"])
    return ["sh", "-c", f"""(echo '{{"type": "compact"}}'; {wait}) | {pi} > ../rpc"""]


def compact_claude(command):
    return [*command, "--continue", "-p", "/compact"]


@pytest.mark.parametrize(
    ("agent", "compact"),
    [
        pytest.param(Pi("chat"), compact_pi, id="pi-chat"),
        pytest.param(Claude(), compact_claude, id="claude"),
    ],
)
def test_recall_after_a_compaction_by_hand(agent, compact, sandbox, proxy_for):
    notes.write(PAGES, sandbox.work)
    model = Model(task(agent), 60_000)
    proxy = proxy_for(model)
    sandbox.link("node")
    sandbox.link(agent.program)
    # By default pi keeps more than this whole task.
    settings = {"compaction": {"keepRecentTokens": 3000}}
    sandbox.write_home(".pi/agent/settings.json", json.dumps(settings))
    variables, command = agent.set_up(sandbox, proxy.address), agent.command()[:-2]
    try:
        sandbox.run(*command, "-p", f"{TASK} {RULE}", **variables)
        sandbox.run(*compact(command), **variables)
        proxy.restart(crash=True)
        sandbox.run(*command, "--continue", "-p", GO_ON, **variables)
    finally:
        model.check_valid()
    assert (sandbox.work / "answer.txt").read_text().strip() == notes.secret("cellar")

    first = proxy.log.split(": recalled by")[0].split()[-1]
    assert "the client compacted" in proxy.log
    sandbox.run(FOLDLINE, "forget", first)
    assert "No conversations" in sandbox.run(FOLDLINE, "list")
