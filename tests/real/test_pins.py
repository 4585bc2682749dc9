"""A pin and a title reach the store as each real agent wraps the user's words."""

import pytest

from tests.fake import Say

from .agents import TASK, Claude, Codex, OpenCode, Pi
from .model import Model
from .proxy import FOLDLINE

PIN = "pin: Never write in the attic."


def obliging():
    while True:
        yield Say("Done.")


@pytest.mark.parametrize(
    "agent", [Claude(), Codex(), OpenCode(), Pi("chat")], ids=["claude", "codex", "opencode", "pi"]
)
def test_a_pin_is_listed_and_is_the_title(agent, sandbox, proxy_for):
    proxy = proxy_for(Model(obliging(), 100_000))
    sandbox.link("node")
    sandbox.link(agent.program)
    variables = agent.set_up(sandbox, proxy.address)

    def say(text, *flags):
        sandbox.run(
            *(text if each == TASK else each for each in agent.command()), *flags, **variables
        )

    say(PIN)
    assert PIN in sandbox.run(FOLDLINE, "pins")
    assert PIN in sandbox.run(FOLDLINE, "list")
    if isinstance(agent, Claude):
        # A local command's output goes in front of the user's next words.
        for text in ("/context", "pin: No emoji.", "/context", "unpin: attic"):
            say(text, "--continue")
        pins = sandbox.run(FOLDLINE, "pins")
        assert "No emoji." in pins and "attic" not in pins
