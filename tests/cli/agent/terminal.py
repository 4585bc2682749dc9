"""`foldline chat` on a pseudo-terminal."""

import re
import sys

import pexpect

# prompt_toolkit turns bracketed paste on once it reads keys, and off when it has a line.
_READING, _HAS_READ = "\x1b[?2004h", "\x1b[?2004l"


class Terminal(pexpect.spawn):
    def __init__(self, args, folder, environment):
        super().__init__(
            sys.executable,
            ["-m", "foldline", "chat", *args],
            cwd=folder,
            env={**environment, "TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"},
            encoding="utf-8",
            timeout=120,
            dimensions=(50, 200),
        )
        self.delaybeforesend = None

    def prompt(self):
        """What is printed up to the next prompt, less colours."""
        self.expect_exact(_READING)
        return re.sub(r"\x1b\[[\d;?]*[a-zA-Z]|\r", "", self.before)

    def enter(self, keys):
        self.send(keys + "\r")
        self.expect_exact(_HAS_READ)

    def say(self, keys):
        self.enter(keys)
        return self.prompt()

    def paste(self, text):
        return self.say(f"\x1b[200~{text}\x1b[201~")

    def leave(self):
        self.sendeof()
        self.expect(pexpect.EOF)
        assert self.wait() == 0
        return self.before
