"""The memory of each person: the operator's folder, or one of their own inside it."""

import logging
import shutil
from pathlib import Path

from cachetools import LRUCache

from foldline._base import forking, people
from foldline._base.errors import Unavailable
from foldline.memory._files import USERS, MemoryFiles
from foldline.memory._memory import Memory, UserMemory

log = logging.getLogger("foldline")

_OWNER = "owner"


class Memories:
    """Among requests without a user, the first system prompt to write claims the main folder.

    So one assistant with one prompt needs no setting, and a second prompt cannot read its notes.
    """

    def __init__(self, main: Memory) -> None:
        self.main = main
        self._claim = main.folder / USERS / "main"
        self._lock = forking.lock()
        self._open: LRUCache[str, Memory] = LRUCache(256)
        self._files: LRUCache[Path, MemoryFiles] = LRUCache(256)
        self._warned = False

    def of(self, person: str, *, writing: bool = False) -> Memory:
        try:
            if not self._has_main(person, writing):
                if writing:
                    _make_private(self._claim.parent)
                return self._own(person)
        except OSError as error:
            raise Unavailable(f"Cannot use the memory in {self.main.folder}: {error}.") from None
        return self.main

    def files_of(self, person: str, *, writing: bool = False) -> MemoryFiles:
        """The internal interface to the folder that `of` chooses."""
        folder = self.of(person, writing=writing).folder
        with self._lock:
            if folder not in self._files:
                self._files[folder] = MemoryFiles(folder)
            return self._files[folder]

    def erase(self, person: str) -> bool:
        """Delete a person's folder with its git history. False if they have none."""
        with self._lock:
            self._open.pop(person, None)
            self._files.pop(self.main.folder / USERS / person, None)
        try:
            shutil.rmtree(self.main.folder / USERS / person)
        except FileNotFoundError:
            return False
        except OSError as error:
            raise Unavailable(f"Cannot erase the user's memory: {error}.") from None
        return True

    def _has_main(self, person: str, writing: bool) -> bool:
        if person.startswith(people.USER):
            return False
        if not person.startswith(people.PROMPT):
            # The owner's notes must not reach a prompt that held the folder before.
            if writing and self._holder() != _OWNER:
                self._take(_OWNER, "w")
            return True
        if writing and self._holder() is None:
            self._take(person, "x")
        if self._holder() in (None, person):
            return True
        if not self._warned:
            self._warned = True
            log.warning(
                "memory: a request that names no user has another system prompt, so it gets a "
                "memory of its own, in %s. If all requests are yours, set single_user = true",
                self.main.folder / USERS / person,
            )
        return False

    def _holder(self) -> str | None:
        return self._claim.read_text("utf-8").strip() if self._claim.exists() else None

    def _take(self, holder: str, mode: str) -> None:
        _make_private(self._claim.parent)
        try:
            with self._claim.open(mode, encoding="utf-8") as file:
                file.write(holder)
        except FileExistsError:
            pass  # Another process was first.

    def _own(self, person: str) -> Memory:
        with self._lock:
            if person not in self._open:
                self._open[person] = UserMemory(self.main, person)
            memory = self._open[person]
        memory.file_tokens, memory.total_tokens = self.main.file_tokens, self.main.total_tokens
        return memory


def _make_private(users: Path) -> None:
    for folder in (users.parent, users):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    (users / ".gitignore").write_text("*\n", "utf-8")
