import json
import os
import subprocess

import pytest

from foldline._base import tokenizer
from foldline._engine.background.model import TooLong
from foldline._engine.background.work import Span
from foldline._wire import WIRES
from foldline.memory import Memory


@pytest.fixture
def memory(tmp_path):
    return Memory(tmp_path / "memory")


def save(memory, name, content):
    """As the user's editor would."""
    path = memory.folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def git(memory, *args):
    """The real program, as the user would run it."""
    command = ["git", "-c", "user.name=Me", "-c", "user.email=me@localhost", *args]
    kept = {name: os.environ[name] for name in ("PATH", "HOME")}
    return subprocess.run(
        command, cwd=memory.folder, env=kept, check=True, capture_output=True, text=True
    ).stdout


def span_of(messages, start=0, point="p1", time=1_780_000_000):
    read = [WIRES["chat"].read(message) for message in messages]
    return Span("c1", point, read, start, len(read), time)


class Scripted:
    """A model whose answers are given, the last for good. One may be a function or an error."""

    def __init__(self, *answers, window=8000, true_window=None):
        self.answers, self.window, self.asked = list(answers), window, []
        self._true_window = true_window or window

    def ask(self, system, text, max_tokens):
        if tokenizer.count(system + text) + max_tokens > self._true_window:
            assert self.window > self._true_window, "the question does not fit the known window"
            self.window = self._true_window
            raise TooLong("too long")
        self.asked.append(text)
        answer = self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]
        answer = answer(text) if callable(answer) else answer
        if isinstance(answer, BaseException):
            raise answer
        return answer if isinstance(answer, str) else json.dumps(answer)
