"""The memory of each person: the operator's folder, or one of their own inside it."""

import shutil
from contextlib import suppress
from pathlib import Path

from cachetools import LRUCache

from foldline._base import forking, people
from foldline._base.errors import Unavailable
from foldline._base.warn import WarnOnce
from foldline.memory._memory import USERS, Memory, ScopedMemory

_OWNER = "owner"


class Memories:
    """The first to write keeps the main folder: the owner, or one system prompt without a user.

    So one assistant with one prompt needs no setting, and nobody else can read its notes.
    """

    def __init__(self, main: Memory) -> None:
        self.main = main
        self._claim = main.folder / USERS / "main"
        self._lock = forking.lock()
        self._open: LRUCache[tuple[str | None, str | None], ScopedMemory] = LRUCache(256)
        self._warn_once = WarnOnce()

    def of(self, person: str, project: str | None = None, *, writing: bool = False) -> ScopedMemory:
        """With a `project`, even the empty one, it shows no other project's notes."""
        try:
            own = self._own_folder(person, writing)
            if own and writing:
                _make_private(self._claim.parent)
        except OSError as error:
            raise Unavailable(f"Cannot use the memory in {self.main.folder}: {error}.") from None
        with self._lock:
            if (own, project) not in self._open:
                self._open[own, project] = ScopedMemory(self.main, own, project)
            memory = self._open[own, project]
        memory.file_tokens, memory.total_tokens = self.main.file_tokens, self.main.total_tokens
        return memory

    def erase(self, person: str) -> bool:
        """Delete a person's folder with its git history. False if they have none."""
        try:
            shutil.rmtree(self.main.folder / USERS / person)
        except FileNotFoundError:
            return False
        except OSError as error:
            raise Unavailable(f"Cannot erase the user's memory: {error}.") from None
        return True

    def _own_folder(self, person: str, writing: bool) -> str | None:
        """The name of a person's folder, or None if it is the main one."""
        if person == people.ANYONE:
            return None
        if person.startswith(people.USER):
            return person
        name = person if person.startswith(people.PROMPT) else _OWNER
        if writing and self._holder() is None:
            _make_private(self._claim.parent)
            # Another process may be first.
            with suppress(FileExistsError), self._claim.open("x", encoding="utf-8") as file:
                file.write(name)
        if self._holder() in (None, name):
            return None
        self._warn_once(
            "memory: the folder belongs to the first client that wrote to it, so a request that "
            f"names no user gets a memory of its own, in {self._claim.parent / name}. If all "
            f"requests are yours, set single_user = true and delete {self._claim}",
            about="shared",
        )
        return name

    def _holder(self) -> str | None:
        return self._claim.read_text("utf-8").strip() if self._claim.exists() else None


def _make_private(users: Path) -> None:
    for folder in (users.parent, users):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    (users / ".gitignore").write_text("*\n", "utf-8")
