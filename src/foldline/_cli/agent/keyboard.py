"""A user at a terminal: line editing, and the question before a command."""

import contextlib
import sys
from collections.abc import Iterable

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.input.typeahead import clear_typeahead
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.output import create_output
from prompt_toolkit.patch_stdout import patch_stdout

from foldline._cli.agent.frontend import ToolStep
from foldline._cli.agent.screen import Screen


class CtrlC(Exception):
    """Pressed at a prompt. asyncio would take a KeyboardInterrupt as the end of the program."""


class Keyboard(Screen):
    def __init__(self, allow_all: bool, commands: Iterable[str]) -> None:
        super().__init__(allow_all)
        keys, output = KeyBindings(), create_output(always_prefer_tty=True)
        keys.add("escape", "enter")(lambda event: event.current_buffer.insert_text("\n"))
        # A history file would keep text that `forget` has erased.
        self.history = InMemoryHistory()
        self._lines = PromptSession[str](
            history=self.history,
            completer=WordCompleter([f"/{name}" for name in commands], sentence=True),
            complete_while_typing=False,
            reserve_space_for_menu=0,
            key_bindings=keys,
            output=output,
            interrupt_exception=CtrlC,
        )
        self._answers = PromptSession[str](output=output, interrupt_exception=CtrlC)

    async def read(self) -> str | None:
        """The next line, or None at Ctrl-D."""
        while True:
            try:
                # A background job's warning is then printed above the prompt.
                with patch_stdout(raw=True) if sys.stdout.isatty() else contextlib.nullcontext():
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
