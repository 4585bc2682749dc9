"""`foldline chat`: read a line, let the agent work, and stop it at Ctrl-C."""

import asyncio
import logging
import signal
import sys
from contextlib import AsyncExitStack, aclosing, suppress
from pathlib import Path

from foldline._base.errors import FoldlineError, NotFound, UpstreamFailed
from foldline._cli.agent import chats, commands
from foldline._cli.agent.loop import Agent
from foldline._cli.agent.screen import CtrlC, Keyboard, Screen, ScreenLogHandler
from foldline._cli.agent.server import ModelServer
from foldline._cli.output import local_time, notes_line, table
from foldline._engine.api import Engine
from foldline._store.chats import recent_chats

log = logging.getLogger("foldline")

HELP = {name: (command.hint, command.help) for name, command in commands.COMMANDS.items()} | {
    "new": ("", "Start another chat"),
    "resume": ("[ID]", "Go on with an earlier chat, or list this folder's"),
    "help": ("", "Show this list"),
    "quit": ("", "Leave, as Ctrl-D does"),
}
_STOPPED = 130
_SIGNALS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]


async def chat(engine: Engine, resume: str | None, use_tools: bool, allow_all: bool) -> int:
    """Return the exit status. An empty `resume` means this folder's last chat."""
    screen = Keyboard(allow_all, HELP) if sys.stdin.isatty() else Screen(allow_all)
    async with AsyncExitStack() as stack:
        log.addHandler(warnings := ScreenLogHandler(screen))
        stack.callback(log.removeHandler, warnings)
        server = await stack.enter_async_context(aclosing(ModelServer(engine, use_tools)))
        terminal, loop = Terminal(server, screen), asyncio.get_running_loop()
        for number in _SIGNALS:
            before = signal.signal(number, lambda n, _: loop.call_soon_threadsafe(terminal.stop, n))
            stack.callback(signal.signal, number, before)
        return await terminal.run(resume)


class Terminal:
    def __init__(self, server: ModelServer, screen: Screen) -> None:
        self._server, self._screen = server, screen
        self._store, self._folder = server.core.store, Path.cwd()
        self._agent = Agent(server, screen, chats.AgentChat(self._folder))
        self._keyboard = screen if isinstance(screen, Keyboard) else None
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
            while (line := await self._screen.read()) is not None:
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
                self._switch(chats.AgentChat(self._folder))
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

    async def _banner(self) -> None:
        server, state = self._server, ""
        try:
            await server.probe()
        except UpstreamFailed as error:
            state = f"\n  {error} It is tried again at your first message."
        self._screen.dim(
            f"Foldline chat in {self._folder}\n"
            f"  model: {server.model or 'not known yet'}, at {server.url}\n"
            f"  notes: {notes_line(server.core.settings)}\n"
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
            self._keyboard.show_resumed(list(chat.texts()))

    def _switch(self, chat: chats.AgentChat) -> None:
        self._leave()
        self._agent = Agent(self._server, self._screen, chat)
        self._screen.gauge = ""

    def _leave(self) -> None:
        self._agent.close()
        if self._agent.saved and self._store.path != ":memory:":
            with suppress(OSError):  # The terminal may have been closed.
                self._screen.dim(f"to go on with that chat: --resume {self._agent.chat.id}")
