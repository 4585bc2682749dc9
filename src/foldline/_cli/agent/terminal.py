"""`foldline chat`: read a line, let the agent work, and stop it at Ctrl-C."""

import asyncio
import io
import logging
import signal
import sys
from contextlib import AsyncExitStack, aclosing, suppress
from functools import partial
from pathlib import Path

from foldline._base.errors import FoldlineError, NotFound, TooLarge, UpstreamFailed
from foldline._base.markup import one_line
from foldline._cli.agent import chats, commands
from foldline._cli.agent.bridge import in_thread
from foldline._cli.agent.keyboard import CtrlC, Keyboard
from foldline._cli.agent.loop import Agent
from foldline._cli.agent.screen import Screen, ScreenLogHandler
from foldline._cli.agent.server import ModelServer
from foldline._cli.output import local_time, notes_line, table
from foldline._engine.api import Engine, core_of
from foldline._store.chats import recent_chats

log = logging.getLogger("foldline")

HELP = {name: (command.hint, command.help) for name, command in commands.COMMANDS.items()} | {
    "new": ("", "Start another chat"),
    "resume": ("[ID]", "Go on with an earlier chat, or list this folder's"),
    "help": ("", "Show this list"),
    "quit": ("", "Leave, as Ctrl-D does"),
}
_STOPPED = 130
_LONGEST_LINE = 16 * 2**20
_SIGNALS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]


async def chat(engine: Engine, resume: str | None, use_tools: bool, allow_all: bool) -> int:
    """Return the exit status. An empty `resume` means this folder's last chat."""
    screen = Keyboard(allow_all, HELP) if sys.stdin.isatty() else Screen(allow_all)
    async with AsyncExitStack() as stack:
        log.addHandler(warnings := ScreenLogHandler(screen))
        stack.callback(log.removeHandler, warnings)
        server = await stack.enter_async_context(aclosing(ModelServer(core_of(engine))))
        terminal, loop = Terminal(engine, server, screen, use_tools), asyncio.get_running_loop()
        for number in _SIGNALS:
            before = signal.signal(number, lambda n, _: loop.call_soon_threadsafe(terminal.stop, n))
            stack.callback(signal.signal, number, before)
        return await terminal.run(resume)


class Terminal:
    def __init__(
        self, engine: Engine, server: ModelServer, screen: Screen, use_tools: bool
    ) -> None:
        self._engine, self._server, self._screen = engine, server, screen
        self._store, self._folder, self._use_tools = core_of(engine).store, Path.cwd(), use_tools
        self._agent = Agent(engine, server, screen, chats.Chat(self._folder), use_tools)
        self._keyboard = screen if isinstance(screen, Keyboard) else None
        # Not `sys.stdin.buffer`: Python aborts at exit if a thread is waiting inside that.
        self._piped = io.BufferedReader(io.FileIO(sys.stdin.fileno(), closefd=False))
        self._main, self._leaving = asyncio.current_task(), False
        self._turn: asyncio.Task[None] | None = None

    def stop(self, signal_number: int) -> None:
        """Ctrl-C stops the turn. Other signals end the program, and any command that it runs."""
        if signal_number == signal.SIGINT and self._turn:
            self._turn.cancel()
        elif self._main:
            self._leaving = True
            self._main.cancel()

    async def run(self, resume: str | None) -> int:
        try:
            await self._banner()
            if resume is not None:
                self._resume(resume or self._last())
            while (line := await self._read()) is not None:
                if commands.parse(line)[0] in ("quit", "exit"):
                    break
                # Piped input stops at the first failure, since later lines depend on it.
                if line.strip() and (status := await self._run_turn(line)) and not self._keyboard:
                    return status
            return 0
        except asyncio.CancelledError:
            return _STOPPED
        finally:
            self._leave()

    async def _run_turn(self, line: str) -> int:
        self._turn = asyncio.create_task(self._handle_line(line))
        try:
            await self._turn
        except (asyncio.CancelledError, CtrlC):
            if self._leaving:
                raise
            self._screen.dim("stopped")
            return _STOPPED
        except FoldlineError as error:
            self._screen.error(str(error))
            return 1
        finally:
            self._turn = None
            self._screen.end_line()
        return 0

    async def _handle_line(self, line: str) -> None:
        match commands.parse(line):
            case "new", _:
                self._switch(chats.Chat(self._folder))
                await self._screen.answer("a new chat")
            case "resume", "":
                await self._screen.answer(self._listing())
            case "resume", name:
                self._resume(name)
            case "help", _:
                rows = [(f"/{name} {hint}", help) for name, (hint, help) in HELP.items()]
                await self._screen.answer("\n".join(table(rows)))
            case name, _ if name and name not in HELP:
                raise FoldlineError(
                    f"There is no command /{name}; see /help. "
                    "To send it as a message, start with a space."
                )
            case _:
                await commands.handle_line(self._agent, line)

    async def _read(self) -> str | None:
        if self._keyboard:
            return await self._keyboard.read()
        data = await in_thread(partial(self._piped.readline, _LONGEST_LINE + 1))
        if len(data) > _LONGEST_LINE:
            raise TooLarge(f"A line piped in is longer than {_LONGEST_LINE // 2**20} MiB.")
        try:
            return data.decode("utf-8-sig").rstrip("\r\n") if data else None
        except UnicodeDecodeError:
            raise FoldlineError("The lines piped in are not UTF-8 text.") from None

    async def _banner(self) -> None:
        server, state = self._server, ""
        try:
            await server.probe()
        except UpstreamFailed as error:
            state = f"\n  {error} It is tried again at your first message."
        self._screen.dim(
            f"Foldline chat in {self._folder}\n"
            f"  model: {server.model or 'not known yet'}, at {server.url}\n"
            f"  notes: {notes_line(core_of(self._engine).settings)}\n"
            f"  {server.describe_window()}{state}"
            + ("\n/help lists the commands. Ctrl-C stops a reply." if self._keyboard else "")
        )

    def _last(self) -> str:
        if not (found := recent_chats(self._store, self._folder, 1)):
            raise NotFound(f"There is no earlier chat in {self._folder}.")
        return found[0].id

    def _listing(self) -> str:
        rows = (
            f"{each.id}  {local_time(each.updated)}  {each.title}"
            for each in recent_chats(self._store, self._folder, 20)
        )
        return "\n".join(rows) or "no earlier chat in this folder"

    def _resume(self, name: str) -> None:
        self._switch(chat := chats.load(self._store, name, self._folder))
        self._screen.dim(f"resumed {chat.id}, {len(chat.messages)} messages")
        if self._keyboard:
            said = list(chat.texts())
            for text in (text for role, text in said if role == "user"):
                self._keyboard.history.append_string(text)
            for role, text in said[-2:]:
                self._screen.dim(("> " if role == "user" else "") + one_line(text, 400))

    def _switch(self, chat: chats.Chat) -> None:
        self._leave()
        self._agent = Agent(self._engine, self._server, self._screen, chat, self._use_tools)
        self._screen.gauge = ""

    def _leave(self) -> None:
        self._agent.close()
        if self._agent.saved and self._store.path != ":memory:":
            with suppress(OSError):  # The terminal may have been closed.
                self._screen.dim(f"to go on with that chat: --resume {self._agent.chat.id}")
