"""A memory folder. The files on disk are the source of truth, and git is their history."""

import difflib
import os
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from foldline._base import people
from foldline._base.credentials import has_secret
from foldline._base.errors import FoldlineError, NotFound, TooLarge
from foldline._base.warn import WarnOnce
from foldline._fold.search import page
from foldline.memory import _pinned, _search, _text, _tools
from foldline.memory._files import LoadedFile, MemoryFiles
from foldline.memory._records import Change, Commit, File, Pinned, Source

if TYPE_CHECKING:
    from foldline._base.settings import Settings

# Holds one folder for each end user. A memory never looks into a dot folder.
USERS = ".users"
_LONGEST_WRITE = 20_000
_MODEL = Source()


class Memory:
    """Any number of threads and processes may share a folder, which the first write creates."""

    TOOLS: ClassVar = _tools.TOOLS

    def __init__(
        self, folder: str | os.PathLike[str], *, file_tokens: int = 1000, total_tokens: int = 3000
    ) -> None:
        self.folder = Path(folder).expanduser().resolve()
        if self.folder.exists() and not self.folder.is_dir():
            raise FoldlineError(f"The memory must be a folder, and {self.folder} is a file.")
        self.file_tokens, self.total_tokens = file_tokens, total_tokens
        self._files = MemoryFiles(self.folder)
        self._pinned: tuple[object, Pinned] = None, Pinned("")
        self._warn_once = WarnOnce()
        # For an end user's memory: the operator's, whose pinned files it shows too.
        self._operator: Memory | None = None

    def for_user(self, user: str | int) -> "Memory":
        """An end user's own memory. Of this one, it shows only the files under `system/`."""
        return ScopedMemory(self._operator or self, people.named(user))

    def files(self) -> list[File]:
        return [each.file for each in self._files.current().values()]

    def read(self, name: str) -> str:
        name = self._files.folder.name(name)
        if (text := self._files.folder.text(name)) is None:
            if shared := self._shared().get(name):
                return shared.text
            near = difflib.get_close_matches(name, self._files.current(), n=1)
            hint = f" The nearest is {near[0]}." if near else ""
            raise NotFound(f"The memory has no file {name}.{hint}")
        return text

    def search(self, query: str, max_tokens: int = 2000) -> str:
        """The passages that match best, each with its file's name."""
        if not query.strip():
            raise FoldlineError("Give a query.")
        return _search.search(self._files.passages(), query, max_tokens)

    def pinned(self, tools: bool = True, max_tokens: int | None = None) -> Pinned:
        """The text for the prompt, and what was cut from it. `max_tokens` lowers the total."""
        read = self._shared()
        for name, each in self._files.current().items():
            read[f"{name} (this user's)" if name in read else name] = each
        total = _pinned.Limit(self.total_tokens, "memory_total_tokens")
        if max_tokens is not None and max_tokens < self.total_tokens:
            total = _pinned.Limit(max_tokens, "the window is small")
        key = list(read.values()), self.file_tokens, total, tools
        made_for, pinned = self._pinned
        if made_for != key:
            files = [each.file._replace(name=name) for name, each in read.items()]
            bodies = {name: _text.body(each.text) for name, each in read.items()}
            pinned = _pinned.pinned(files, bodies, self.file_tokens, total, tools)
            self._pinned = key, pinned
        return pinned

    def pinned_text(self, tools: bool = True, max_tokens: int | None = None) -> str:
        """Each cut is logged once."""
        text, cuts = self.pinned(tools, max_tokens)
        for cut in cuts:
            self._warn_once(f"memory: {cut}")
        return text

    def write(
        self, name: str, text: str, *, old: str = "", description: str = "", source: Source = _MODEL
    ) -> Commit | None:
        """Add `text` at the end of a file, or put it in place of `old`. None if it is there."""
        if len(text) > _LONGEST_WRITE:
            raise TooLarge(f"One write holds at most {_LONGEST_WRITE:,} characters.")
        if source.by != "user" and has_secret(f"{text}\n{description}"):
            raise FoldlineError(
                "That looks like a key or a password. Save where it is kept instead."
            )
        name = self._files.folder.name(name)
        with self._files.writing() as git:
            before = self._files.folder.text(name)
            after = _text.edited(name, before, text, old, description)
            verb = "Correct" if old else "Add to" if before else "Add"
            return git.commit([Change(name, before, after)], f"{verb} {name}", source)

    def call(
        self,
        name: str,
        arguments: Mapping[str, Any],
        source: Source = _MODEL,
        max_tokens: int = 2000,
    ) -> str:
        """Answer a call to one of `TOOLS`. An error's text tells the model what to do instead."""
        given = _tools.checked(name, arguments)
        if name == "memory_read":
            return page(self.read(given["name"]), given.get("offset", 0), max_tokens)
        if name == "memory_search":
            return self.search(given["query"], max_tokens)
        # A model's write is never the user's, whatever its caller says.
        commit = self.write(**given, source=source._replace(by=_MODEL.by))
        if not commit:
            return "The memory already says so."
        if commit.waiting:
            return (
                f"Not saved yet: a change to {commit.names[0]} needs the user's consent. "
                f"They can give it with `foldline memory accept {commit.id}`."
            )
        return f"Saved to {commit.names[0]}."

    def log(self, name: str | None = None, limit: int | None = 50) -> list[Commit]:
        """The newest first."""
        name = self._files.folder.name(name) if name else None
        if not self._files.folder.has_history:
            return []
        with self._files.reading() as git:
            return [git.describe(each) for each in islice(git.history(name), limit)]

    def waiting(self) -> list[Commit]:
        """The changes to `system/` that wait for the user's consent, oldest first."""
        if not self._files.folder.has_history:
            return []
        with self._files.reading() as git:
            return [git.describe(each, True) for each in git.waiting().values()]

    def citing(self, conversation: str) -> list[Commit]:
        found = self.waiting() + self.log(limit=None)
        return [commit for commit in found if commit.source.conversation == conversation != ""]

    def diff(self, id: str) -> str:
        with self._files.reading() as git:
            return git.diff(git.find(id)[0])

    def accept(self, id: str) -> Commit | None:
        """Give consent to a waiting change. None if the files already say the same."""
        with self._files.writing(create=False) as git:
            commit, waiting = git.find(id)
            if not waiting:
                raise FoldlineError(f"{id} is not waiting: it is in the memory already.")
            about = git.describe(commit)
            made = git.commit(git.text_changes(commit), about.subject, about.source, consent=True)
            git.drop(commit)
            return made

    def revert(self, id: str) -> Commit | None:
        """Undo a commit by a new one, which is returned; or decline a waiting change."""
        with self._files.writing(create=False) as git:
            commit, waiting = git.find(id)
            if waiting:
                git.drop(commit)
                return None
            about = git.describe(commit)
            changes = [Change(name, b, a) for name, a, b in git.text_changes(commit)]
            made = git.commit(changes, f"Revert {about.id}", Source(by="user"))
            if not made:
                raise FoldlineError(f"Nothing is left of {about.id} to revert.")
            return made

    def _shared(self) -> dict[str, LoadedFile]:
        files = self._operator._files.current() if self._operator else {}  # noqa: SLF001
        return {name: each for name, each in files.items() if each.file.pinned}


class ScopedMemory(Memory):
    """The operator's folder or a person's own inside it, as seen from one project or from all."""

    def __init__(self, operator: Memory, person: str | None, project: str | None = None) -> None:
        each, total = operator.file_tokens, operator.total_tokens
        folder = operator.folder / USERS / person if person else operator.folder
        super().__init__(folder, file_tokens=each, total_tokens=total)
        self._operator = operator if person else None
        self._files = self.shown = MemoryFiles(self.folder, project)


def configured(folder: str, settings: "Settings") -> Memory:
    each, total = settings.memory_file_tokens, settings.memory_total_tokens
    return Memory(folder, file_tokens=each, total_tokens=total)
