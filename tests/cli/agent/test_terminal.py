"""A user at a terminal."""

import os
import threading

from tests.fake import Say

from .conftest import calling
from .terminal import Terminal


def test_a_user_edits_lines_stops_a_reply_and_is_asked_before_a_command(model, folder):
    with Terminal(["--upstream", model.url], folder, os.environ) as terminal:
        assert "ctx: 8000 (/props)" in terminal.prompt()

        # Ctrl-A, Alt-Enter, a paste, the up arrow, and Tab.
        terminal.say("orld\x01w\x05\x1b\rtwo")
        terminal.paste("a\nb")
        terminal.say("\x1b[A!")
        assert [text for _, text in model.last_messages[::2]] == ["world\ntwo", "a\nb", "a\nb!"]
        terminal.send("/he\t")
        terminal.expect_exact("lp")
        assert "/compact [focus]" in terminal.say("")

        model.script = [Say("Alpha beta gamma delta epsilon", hold=threading.Event(), at=2)]
        terminal.enter("Recite.")
        terminal.expect_exact("Alpha beta")
        terminal.sendintr()
        assert "stopped" in terminal.prompt()
        assert model.dropped.wait(5)

        # A "y" that was typed before the question is no answer to it.
        typed = threading.Event()
        model.script = [
            Say("Let me see.", [("shell", {"command": "touch a"})], hold=typed, at=2),
            *(calling("shell", command=f"touch {name}") for name in "bc"),
        ]
        terminal.enter("Go.")
        terminal.expect_exact("Let")
        terminal.sendline("y")
        terminal.expect_exact("y")
        typed.set()
        assert "$ touch a" in terminal.prompt()
        assert "$ touch b" in terminal.say("")
        assert "$ touch c" in terminal.say("y")
        terminal.sendintr()
        assert "stopped" in terminal.prompt()
        assert [path.name for path in folder.iterdir()] == ["b"]

        terminal.say("Thanks.")
        assert ("assistant", "Alpha beta") in model.last_messages
        assert "--resume" in terminal.leave()
