"""The agent on a terminal. Replies go to standard output, and all else to standard error."""

import io
import logging
import os
import sys
from collections.abc import Iterable
from contextlib import nullcontext
from typing import TextIO

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.input.typeahead import clear_typeahead
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.output import create_output
from prompt_toolkit.patch_stdout import patch_stdout

from foldline._base.errors import FoldlineError, TooLarge
from foldline._base.markup import one_line
from foldline._cli.agent.bridge import in_thread
from foldline._cli.agent.frontend import Frontend, ToolStep
from foldline._cli.output import plain, spelled_out
from foldline._wire.base import Usage

_LONGEST_LINE = 16 * 2**20
_DIM, _BOLD, _RED, _PLAIN = "\x1b[2m", "\x1b[1m", "\x1b[31m", "\x1b[0m"


class Screen(Frontend):
    """The frontend for piped input. A piped line never counts as the user's consent."""

    def __init__(self, allow_all: bool) -> None:
        self.allow_all = allow_all
        self.gauge = ""
        # The stream and the style of a line that is still open.
        self._open: tuple[TextIO, str] | None = None
        # Not `sys.stdin.buffer`: Python aborts at exit if a thread is waiting inside that.
        self._piped = io.BufferedReader(io.FileIO(sys.stdin.fileno(), closefd=False))

    async def read(self) -> str | None:
        """The next line, or None at the end of the input."""
        data = await in_thread(lambda: self._piped.readline(_LONGEST_LINE + 1))
        if len(data) > _LONGEST_LINE:
            raise TooLarge(f"A line piped in is longer than {_LONGEST_LINE // 2**20} MiB.")
        try:
            return data.decode("utf-8-sig").rstrip("\r\n") if data else None
        except UnicodeDecodeError:
            raise FoldlineError("The lines piped in are not UTF-8 text.") from None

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


class CtrlC(Exception):
    """Pressed at a prompt. asyncio would take a KeyboardInterrupt as the end of the program."""


class Keyboard(Screen):
    """The frontend for a user who types: line editing, and the question before a command."""

    def __init__(self, allow_all: bool, commands: Iterable[str]) -> None:
        super().__init__(allow_all)
        keys, output = KeyBindings(), create_output(always_prefer_tty=True)
        keys.add("escape", "enter")(lambda event: event.current_buffer.insert_text("\n"))
        # Its history stays in memory: a file would keep text that `forget` has erased.
        self._lines = PromptSession[str](
            completer=WordCompleter([f"/{name}" for name in commands], sentence=True),
            complete_while_typing=False,
            reserve_space_for_menu=0,
            key_bindings=keys,
            output=output,
            interrupt_exception=CtrlC,
        )
        self._answers = PromptSession[str](output=output, interrupt_exception=CtrlC)

    def show_resumed(self, said: list[tuple[str, str]]) -> None:
        for text in (text for role, text in said if role == "user"):
            self._lines.history.append_string(text)
        for role, text in said[-2:]:
            self.dim(("> " if role == "user" else "") + one_line(text, 400))

    async def read(self) -> str | None:
        while True:
            try:
                # A background job's warning is then printed above the prompt.
                with patch_stdout(raw=True) if sys.stdout.isatty() else nullcontext():
                    return await self._lines.prompt_async(
                        "> ", rprompt=[("dim", self.gauge)], handle_sigint=False
                    )
            except CtrlC:
                if not self._lines.default_buffer.text:
                    self.dim("Ctrl-D or /quit leaves")
            except EOFError:
                return None

    async def permit(self, step: ToolStep) -> bool:
        if self.allow_all:
            return True
        self._drop_typeahead()
        try:
            answer = await self._answers.prompt_async(
                "Run it? [y]es, [N]o, [a]lways in this run: ", handle_sigint=False
            )
        except EOFError:
            return False
        answer = answer.strip().lower()
        self.allow_all = answer in ("a", "always")
        return self.allow_all or answer in ("y", "yes")

    def _drop_typeahead(self) -> None:
        """Keys typed before the command was shown must not count as consent."""
        clear_typeahead(self._answers.input)
        if sys.platform != "win32":
            import termios

            termios.tcflush(sys.stdin, termios.TCIFLUSH)


class ScreenLogHandler(logging.Handler):
    def __init__(self, screen: Screen) -> None:
        super().__init__(logging.WARNING)
        self._screen = screen

    def emit(self, record: logging.LogRecord) -> None:
        self._screen.dim(self.format(record))
