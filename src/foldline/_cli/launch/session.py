"""Serve the proxy for as long as the agent runs, and then report what it saved."""

import asyncio
import logging
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from logging.handlers import RotatingFileHandler
from pathlib import Path

import platformdirs

from foldline._base.errors import FoldlineError, Unavailable
from foldline._base.settings import Settings
from foldline._cli import options
from foldline._cli.launch import claude, standing
from foldline._cli.launch.agents import AGENTS, any_program
from foldline._cli.launch.base import Invocation, Launch, past_http_proxy
from foldline._cli.launch.standing import UNDER_RUN
from foldline._cli.output import notes_line, plain_line
from foldline._cli.savings import run_report
from foldline._cli.service import serving_linked
from foldline._engine import Core
from foldline._engine.types import HelperCall, ModelCall
from foldline._store.totals import totals


def run(flags: options.Flags, command: list[str]) -> int:
    """Returns the agent's exit status."""
    name = Path(command[0]).stem.lower()
    if not (program := shutil.which(command[0])):
        raise FoldlineError(f"Cannot find the program {command[0]}; install it first.")
    settings = options.for_one_person(flags.tenant_settings())

    # An upstream from a file or a variable was set for `serve`, and for another client's key.
    given = settings.upstream if flags.values["upstream"] else None
    environ = {**os.environ, UNDER_RUN: "1"}
    with tempfile.TemporaryDirectory(prefix="foldline-") as scratch:
        launch = Launch(program, command[1:], environ, given, "", Path(scratch), settings.enabled)
        launch = replace(launch, standing=standing.named())
        if name == "claude" and claude.outlives_launcher(launch):
            # The task goes on after this process ends, so it needs the standing proxy.
            launch = replace(launch, address=standing.ensure(flags).address)
            args = claude.invocation(launch).args
            _announce_standing(launch)
            return asyncio.run(_wait_for([program, *args], _environment({})))
        code, invocation = asyncio.run(_run_agent(settings, launch, AGENTS.get(name, any_program)))
    if invocation.settings_file:
        _hand_over(flags, launch, invocation.settings_file)
    return code


def _announce_standing(launch: Launch) -> None:
    standing.add(launch.named.values())
    _say(f"Foldline: sending to {', '.join(launch.named.values())}, through the standing proxy")
    _say("  `foldline status` shows its figures, and `foldline stop` ends it.")
    _say(f"  inspector: {standing.ensure().inspector}")


def _hand_over(flags: options.Flags, launch: Launch, file: Path) -> None:
    """Move the sessions that went to the background from inside to the standing proxy."""
    if not (sessions := claude.left_behind(launch, file)):
        file.unlink(missing_ok=True)
        return
    _say(f"Foldline: this run's proxy has ended, so {', '.join(sessions)} restarts on another.")
    launch = replace(launch, address=(standing.running() or standing.ensure(flags)).address)
    claude.repoint(launch, file)
    _announce_standing(launch)
    for session in sessions:
        if launch.ask("respawn", session).returncode:
            _say(f"  It cannot reach a model until you run `claude respawn {session}`.")


async def _run_agent(
    settings: Settings, launch: Launch, point: Callable[[Launch], Invocation]
) -> tuple[int, Invocation]:
    core = Core(settings)
    core.recorder.folder = os.getcwd()
    with closing(core):
        run_totals, log = RunTotals(core), _log_to_file()
        async with serving_linked(
            core, None, 0, "run", named=lambda: launch.named, shutdown_seconds=1
        ) as link:
            invocation = await asyncio.to_thread(point, replace(launch, address=link.address))
            _say(f"Foldline: sending to {', '.join(launch.named.values())}; the log is {log.path}")
            _say(f"  notes: {notes_line(settings)}")
            _say(f"  inspector: {link.for_stream(sys.stderr)}")
            environ = _environment({UNDER_RUN: "1", **invocation.variables})
            code = await _wait_for([launch.program, *invocation.args], environ)
            if invocation.settings_file:
                await _outlast_turns(launch, invocation.settings_file)
        _say(run_totals.report())
        if log.warnings:
            _say(f"  Warnings: {log.warnings}, in {log.path}. The last: {plain_line(log.last)}")
    return code, invocation


async def _outlast_turns(launch: Launch, file: Path) -> None:
    """A restart would end a background session's turn, so serve it until that is over."""
    stopped: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: stopped.append(number))
    if any(claude.left_behind(launch, file).values()):
        _say("Foldline: a background session uses this proxy, so `run` waits for its turn to end.")
        _say("  Ctrl-C cuts that turn short. With `foldline setup claude` there is no wait.")
    while not stopped and any(claude.left_behind(launch, file).values()):
        await asyncio.sleep(1)


async def _wait_for(command: Sequence[str], environ: Mapping[str, str]) -> int:
    # The terminal sends these to the agent too, which decides what they mean. A handler, unlike
    # SIG_IGN, is not inherited.
    for name in ("SIGINT", "SIGQUIT"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda *_: None)
    try:
        agent = await asyncio.create_subprocess_exec(*command, env=environ)
    except OSError as error:
        raise FoldlineError(f"Cannot start {command[0]}: {error.strerror}.") from None

    def forward(number: int) -> None:
        with suppress(ProcessLookupError):
            agent.send_signal(number)

    if sys.platform != "win32":
        for number in (signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, forward, number)
    code = await agent.wait()
    return code if code >= 0 else 128 - code


def _environment(variables: Mapping[str, str]) -> dict[str, str]:
    return {**os.environ, **variables, **past_http_proxy(os.environ)}


class RunTotals:
    """The recorded totals of this run's own conversations, since it began."""

    def __init__(self, core: Core) -> None:
        self._store, self._since = core.store, core.clock()
        # Another process may be writing to the same store.
        self._conversations: set[str] = set()
        core.listeners.append(self._note)

    def report(self) -> str:
        try:
            sums = totals(self._store, self._since, list(self._conversations))
        except Unavailable as error:
            return f"Foldline: no figures. {error}"
        if not sums.calls:
            return "Foldline: no model call was answered through the proxy."
        return "Foldline: " + "\n  ".join(run_report(sums))

    def _note(self, call: ModelCall | HelperCall) -> None:
        if isinstance(call, ModelCall):
            self._conversations.add(call.prepared.conversation)


class LogFile(RotatingFileHandler):
    """A log that only its owner can read. It counts warnings, for the final report to mention."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.chmod(0o700)
        super().__init__(
            path, maxBytes=2**20, backupCount=1, encoding="utf-8", errors="backslashreplace"
        )
        path.chmod(0o600)
        self.path, self.warnings, self.last = path, 0, ""

    def doRollover(self) -> None:
        super().doRollover()
        self.path.chmod(0o600)

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            self.warnings, self.last = self.warnings + 1, record.getMessage().partition("\n")[0]
        super().emit(record)


def _log_to_file() -> LogFile:
    """The agent owns the terminal, so every logger and warning goes to a file."""
    path = platformdirs.user_log_path("foldline") / "run.log"
    try:
        handler = LogFile(path)
    except OSError as error:
        raise FoldlineError(f"Cannot write the log {path}: {error.strerror}.") from None
    options.log_to(handler, logging.getLogger())
    logging.captureWarnings(True)
    return handler


def _say(text: str) -> None:
    """Print to standard error: standard output belongs to the agent, and may be piped."""
    with suppress(OSError):  # The terminal may have closed, with a hand-over still to make.
        print(text, file=sys.stderr, flush=True)
