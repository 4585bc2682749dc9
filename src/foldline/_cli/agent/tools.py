"""The agent's tools: the toolkit's own, a search, and a shell that needs the user's consent."""

import os
import shutil
import sys
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from anyio.lowlevel import current_token

from foldline._base.errors import FoldlineError
from foldline._base.jsonutil import Json
from foldline._cli.agent import process
from foldline._cli.agent.bridge import in_loop
from foldline._cli.agent.frontend import ToolStep
from foldline._engine.api import Engine
from foldline.toolkit import AgentType, Caller, Subagents, Toolkit

_SEARCH_SECONDS = 30
_LONGEST_SECONDS = 3600
# Python's warnings about a pattern would be taken for matches.
_GREP = (sys.executable, "-P", "-Wignore", str(Path(__file__).with_name("grep.py")))
# A subagent may run when the user cannot be asked for consent, so it has no shell.
_SUBAGENT = AgentType("general", "Reads and reports.", tools=("read_file", "search", "query"))


class AgentTools:
    def __init__(
        self, engine: Engine, folder: Path, ask: Callable[[Json], Awaitable[Json]]
    ) -> None:
        self._loop = loop = current_token()
        self.kit = Toolkit(folder, engine)
        self.kit.tool(self.search)
        self.kit.tool(self.shell)
        self.subagents = Subagents(
            self.kit, lambda body: in_loop(loop, partial(ask, body)), [_SUBAGENT]
        )
        # The step that the user has just allowed. No other command runs.
        self.allowed: ToolStep | None = None

    def search(self, pattern: str, caller: Caller, path: str = ".") -> str:
        """Find lines and file names by regular expression."""
        start = caller.resolve(path)
        if not start.exists():
            raise FoldlineError(f"There is no file or folder {path}.")
        command = [*_GREP, pattern, os.path.relpath(start, caller.root)]
        return self._run(command, caller, _SEARCH_SECONDS)

    def shell(self, command: str, caller: Caller, seconds: int = 120) -> str:
        """Run a command, if the user allows it. Use it to list and change files too."""
        allowed, self.allowed = self.allowed, None
        if not command.strip():
            raise FoldlineError("The command is empty.")
        if not allowed or allowed.title != command:
            raise FoldlineError("The user did not allow this command, so it was not run.")
        shell = ["cmd", "/c"] if os.name == "nt" else [shutil.which("bash") or "sh", "-c"]
        return self._run([*shell, command], caller, min(max(seconds, 1), _LONGEST_SECONDS))

    def _run(self, command: list[str], caller: Caller, seconds: int) -> str:
        run = partial(process.run, command, caller.root, seconds, caller.stopped)
        # A stopped command ends through `caller.stopped`, so that its output is kept.
        output, code = in_loop(self._loop, run, cancellable=False)
        if code == 0:
            return output
        cause = "by the user" if caller.stopped.is_set() else f"after {seconds} s"
        ending = f"Stopped {cause}." if code is None else f"Exit code: {code}"
        raise FoldlineError(f"{ending}\n{output}".rstrip())
