import sys
from typing import NamedTuple

import pytest
import typer

from foldline import FoldlineError
from foldline._cli import app
from foldline._cli.programs import chat as command
from tests.fake import Provider, Say, serving


class Model(Provider):
    """Gives the replies in `script`, each of which may be a function of the request, then "ok"."""

    def __init__(self):
        super().__init__(self._next, window=8000, rules=("mistral", "qwen"))
        self.script = []
        self.routes["/v1/models"] = {"data": [{"id": "nomic-embed"}, {"id": "tiny"}]}
        self.resize(self.window)

    def resize(self, window):
        self.window = window
        self.routes["/props"] = {"default_generation_settings": {"n_ctx": window}}

    def _next(self, seen):
        say = self.script.pop(0) if self.script else Say("ok")
        return say(seen) if callable(say) else say

    @property
    def last_messages(self):
        return [(each["role"], each["content"]) for each in self.seen[-1].body["messages"][1:]]


def calling(tool, **arguments):
    return Say(calls=[(tool, arguments)])


def page(number):
    return " ".join(f"Village {number} has {n * 7 + number} geese in yard {n}." for n in range(40))


class Ran(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def model():
    model = Model()
    with serving(model) as model.url:
        yield model
    assert not model.rejected


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (folder := tmp_path / "work").mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def chat(model, folder, tmp_path, monkeypatch, capsys):
    """Run the command in this process, with lines piped in."""

    def run(*lines, data=None, argv=None, **flags):
        (piped := tmp_path / "piped").write_bytes(data or "\n".join(lines).encode())
        with piped.open() as stdin, pytest.raises((typer.Exit, SystemExit, FoldlineError)) as ended:
            monkeypatch.setattr(sys, "stdin", stdin)
            app(argv) if argv else command(**{"upstream": model.url} | flags)
        out, err = capsys.readouterr()
        status = ended.value.code if argv else getattr(ended.value, "exit_code", 1)
        return Ran(status, out, err + str(ended.value))

    return run
