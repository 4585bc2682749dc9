"""The conversations that belong to a root."""

from pathlib import Path

from foldline._base.errors import NotFound
from foldline._store import Store, projects


class Project:
    def __init__(self, store: Store, root: Path) -> None:
        self._store, self._root = store, root

    def newest(self, most: int) -> list[projects.Sent]:
        if found := projects.newest(self._store, self._folders(), most):
            return found
        raise NotFound(
            f"No conversation in this server's store is known to have worked in {self._root}. "
            "Start the agent there with `foldline run`, or give this server --conversation."
        )

    def point_of(self, name: str) -> str:
        """Another project's conversation is refused in the same words as one that never was."""
        if point := projects.point_of(self._store, self._folders(), name):
            return point
        raise NotFound(f"{self._root} has no conversation or point {name[:40]!r}.")

    def _folders(self) -> list[str]:
        return [each for each in projects.folders(self._store) if _belongs(Path(each), self._root)]


def _belongs(folder: Path, root: Path) -> bool:
    """The root itself, or a folder of the git repository whose top it is."""
    try:
        if not folder.is_absolute():  # A path of another system.
            return False
        folder = folder.resolve(strict=True)
        if folder.samefile(root):
            return True
        top = next((up for up in (folder, *folder.parents) if (up / ".git").exists()), None)
        # A home under git holds its owner's dotfiles, and is no project.
        return top == root and not Path.home().resolve().is_relative_to(root)
    except (OSError, RuntimeError):  # It is gone, or is a loop of links.
        return False
