"""The agent on a terminal. Replies go to standard output, and all else to standard error."""

import logging
import os
import sys
from typing import TextIO

from foldline._base.markup import one_line
from foldline._cli.agent.frontend import ToolStep
from foldline._cli.output import plain, spelled_out
from foldline._wire.base import Usage

_DIM, _BOLD, _RED, _PLAIN = "\x1b[2m", "\x1b[1m", "\x1b[31m", "\x1b[0m"


class Screen:
    """The frontend for piped input. A piped line never counts as the user's consent."""

    def __init__(self, allow_all: bool) -> None:
        self.allow_all = allow_all
        self.gauge = ""
        # The stream and the style of a line that is still open.
        self._open: tuple[TextIO, str] | None = None

    async def say(self, text: str) -> None:
        self._write(sys.stdout, "", text)

    async def think(self, text: str) -> None:
        if sys.stderr.isatty():
            self._write(sys.stderr, _DIM, text)

    async def note(self, line: str) -> None:
        self.dim(line)

    async def answer(self, text: str) -> None:
        self._line(sys.stdout, "", text)

    async def start(self, step: ToolStep) -> None:
        if step.kind == "execute":
            self._line(sys.stderr, _BOLD, f"$ {spelled_out(step.title)}")
        else:
            self.dim(step.title)

    async def permit(self, step: ToolStep) -> bool:
        if not self.allow_all:
            self.dim("nobody can be asked here; --yes allows every command")
        return self.allow_all

    async def finish(self, step: ToolStep, result: str, failed: bool) -> None:
        lines = result.splitlines()
        shown = len(lines) == 1 or failed
        self.dim(f"  {one_line(result, 100) if shown else f'{len(lines)} lines'}")

    async def count(self, usage: Usage, window: int | None) -> None:
        used = f"{(usage.prompt + usage.output) / 1000:.1f}k"
        self.gauge = f"{used}/{window / 1000:.1f}k" if window else used

    def dim(self, text: str) -> None:
        self._line(sys.stderr, _DIM, text)

    def error(self, text: str) -> None:
        self._line(sys.stderr, _RED, text)

    def end_line(self) -> None:
        if self._open:
            print(file=self._open[0], flush=True)
        self._open = None

    def _line(self, stream: TextIO, style: str, text: str) -> None:
        self.end_line()
        self._write(stream, style, text)
        self.end_line()

    def _write(self, stream: TextIO, style: str, text: str) -> None:
        if self._open != (stream, style):
            self.end_line()
        self._open = None if text.endswith("\n") else (stream, style)
        text = plain(text.replace("\r", ""))
        no_color = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
        styled = style and not no_color and stream.isatty()
        print(f"{style}{text}{_PLAIN}" if styled else text, end="", file=stream, flush=True)


class ScreenLogHandler(logging.Handler):
    def __init__(self, screen: Screen) -> None:
        super().__init__(logging.WARNING)
        self._screen = screen

    def emit(self, record: logging.LogRecord) -> None:
        self._screen.dim(self.format(record))
