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
    """An event that also sets its children."""

    def __init__(self) -> None:
        super().__init__()
        self._children: list[Stop] = []

    def child(self) -> "Stop":
        self._children.append(child := Stop())
        if self.is_set():
            child.set()
        return child

    def set(self) -> None:
        super().set()
        for each in self._children:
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

    def resolve(self, path: str | os.PathLike[str]) -> Path:
        """The real path of a file or folder, which need not exist, if this agent may use it."""
        name = os.fspath(path)
        if len(name) > _LONGEST_PATH:
            raise FoldlineError(f"A path may have at most {_LONGEST_PATH} characters.")
        try:
            real = Path(os.path.realpath(self.root / os.path.expanduser(name)))
        except ValueError:
            raise FoldlineError(f"{name!r} is not a valid path.") from None
        # After a symlink loop, `realpath` leaves the rest unresolved, so resolve it twice.
        if not real.is_relative_to(self.root) or Path(os.path.realpath(real)) != real:
            raise FoldlineError(f"{name} leads outside the workspace, {self.root}.")
        return real

    def allows(self, path: str | os.PathLike[str]) -> bool:
        try:
            self.resolve(path)
        except FoldlineError:
            return False
        return True


@dataclass(frozen=True, slots=True)
class ScopedCaller(Caller):
    """The `Caller` that a tool really gets: with the agent's allow-lists and its request."""

    # Each ancestor adds its allow-list, and a path must pass them all.
    files: tuple[tuple[str, ...], ...] = ()
    tools: frozenset[str] | None = None
    max_depth: int | None = None
    # The request whose last reply made the call, and the `user=` that it came with.
    request: Request | None = field(default=None, repr=False)
    user: str | int | None = field(default=None, repr=False)

    def resolve(self, path: str | os.PathLike[str]) -> Path:
        real = Caller.resolve(self, path)
        parts = real.relative_to(self.root).parts
        for patterns in self.files:
            if not any(_matches(parts, Path(pattern).parts) for pattern in patterns):
                allowed = ", ".join(patterns) or "none"
                raise FoldlineError(
                    f"{os.fspath(path)} is not among this agent's files: {allowed}."
                )
        return real

    def may_use(self, tool: str) -> bool:
        return self.tools is None or tool in self.tools


def _matches(parts: tuple[str, ...], pattern: tuple[str, ...]) -> bool:
    """`*` stays within one name and `**` spans folders. A folder stands for all that it holds."""
    if not pattern:
        return True
    if pattern[0] == "**":
        return any(_matches(parts[i:], pattern[1:]) for i in range(len(parts) + 1))
    return bool(parts) and fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])
