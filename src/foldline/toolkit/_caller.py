"""Who calls a tool, and which files and tools that agent may use."""

import os
import threading
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from foldline._base.errors import FoldlineError
from foldline._wire.request import Request

GENERAL = "general"
_LONGEST_PATH = 4096


class Stop(threading.Event):
    """An event that is also set when the one above it is."""

    def __init__(self, above: "Stop | None" = None) -> None:
        super().__init__()
        self._below: list[Stop] = []
        if above:
            above._below.append(self)
            if above.is_set():
                self.set()

    def set(self) -> None:
        super().set()
        for each in self._below:
            each.set()


@dataclass(frozen=True, slots=True)
class Caller:
    """A tool gets this through a parameter of this type, which the model never sees."""

    root: Path
    depth: int = 0
    """0 for the main agent, 1 for its subagents, and so on."""
    agent: str = GENERAL
    """The name of its type."""
    stopped: Stop = field(default_factory=Stop)
    """A `threading.Event` that a slow tool should watch."""
    # Each agent on the way down adds its allow-list, and a path must pass them all.
    _files: tuple[tuple[str, ...], ...] = ()
    _tools: frozenset[str] | None = None
    _deepest: int | None = None
    # The history whose last reply made the call.
    _request: Request | None = field(default=None, repr=False)

    def resolve(self, path: str | os.PathLike[str]) -> Path:
        """The real path of a file or folder, which need not exist, if this agent may use it."""
        name = os.fspath(path)
        if len(name) > _LONGEST_PATH:
            raise FoldlineError(f"A path may have at most {_LONGEST_PATH} characters.")
        try:
            real = Path(os.path.realpath(self.root / os.path.expanduser(name)))
        except ValueError:
            raise FoldlineError(f"{name!r} is not a valid path.") from None
        # Past a loop of links, `realpath` gives up and leaves the later ones as they are.
        if not real.is_relative_to(self.root) or Path(os.path.realpath(real)) != real:
            raise FoldlineError(f"{name} leads outside the workspace, {self.root}.")
        parts = real.relative_to(self.root).parts
        for patterns in self._files:
            if not any(_matches(parts, Path(pattern).parts) for pattern in patterns):
                allowed = ", ".join(patterns) or "none"
                raise FoldlineError(f"{name} is not among this agent's files: {allowed}.")
        return real

    def allows(self, path: str | os.PathLike[str]) -> bool:
        try:
            self.resolve(path)
        except FoldlineError:
            return False
        return True

    def _may_use(self, tool: str) -> bool:
        return self._tools is None or tool in self._tools


def _matches(parts: tuple[str, ...], pattern: tuple[str, ...]) -> bool:
    """`*` stays within one name and `**` spans folders. A folder stands for all that it holds."""
    if not pattern:
        return True
    if pattern[0] == "**":
        return any(_matches(parts[i:], pattern[1:]) for i in range(len(parts) + 1))
    return bool(parts) and fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])
