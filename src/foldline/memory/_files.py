"""One memory folder as `Memory` and background jobs use it: cached reads, and its repository."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from foldline._base import forking, tokenizer
from foldline._base.errors import FoldlineError, NotFound, Unavailable
from foldline.memory import _folder, _search, _text
from foldline.memory._folder import Folder, Stamp
from foldline.memory._records import Change, Commit, File, Source

if TYPE_CHECKING:
    from foldline.memory._git import Repository
    from foldline.memory._writer import Writer


class LoadedFile:
    """A file as it was last read."""

    def __init__(self, folder: Folder, name: str, stamp: Stamp) -> None:
        self.stamp, self.text, problem = stamp, "", ""
        try:
            self.text = folder.text(name) or ""
        except FoldlineError as error:
            problem = str(error)
        about, tokens = _text.description(self.text), tokenizer.count(_text.body(self.text))
        self.file = File(name, about, tokens, _folder.is_pinned(name), problem)

    @forking.cached_property
    def passages(self) -> list[_search.MemoryPassage]:
        return _search.split(self.file.name, self.text)


class MemoryFiles:
    """Each read checks the files' stamps, so several instances may share a folder."""

    def __init__(self, path: Path, project: str | None = None) -> None:
        self.folder = Folder(path, project)
        self._loaded: dict[str, LoadedFile] = {}

    def apply(
        self, changes: Sequence[Change], subject: str, source: Source, job: str = ""
    ) -> Commit | None:
        """Commit a background job's changes, and record `job` as done so that it runs once."""
        with self.writing() as git:
            commit = git.commit(changes, subject, source, job=job)
            git.note_done(job)
            return commit

    def jobs_done(self) -> set[str]:
        if not self.folder.has_history:
            return set()
        # Taking the lock completes a write that a killed process left unfinished.
        with self.writing() as git:
            return set(git.jobs_done())

    def passages(self) -> dict[str, list[_search.MemoryPassage]]:
        return {name: each.passages for name, each in self.current().items()}

    def related(self, question: str, max_tokens: int, shown: str) -> str:
        files = {n: each.passages for n, each in self.current().items() if not each.file.pinned}
        return _search.related(files, question, max_tokens, shown)

    def current(self) -> dict[str, LoadedFile]:
        try:
            stamps, known = self.folder.stamps(), self._loaded
        except OSError as error:
            raise Unavailable(f"Cannot read the memory in {self.folder.path}: {error}.") from None
        self._loaded = read = {
            name: known[name]
            if name in known and known[name].stamp == stamp
            else LoadedFile(self.folder, name, stamp)
            for name, stamp in stamps.items()
        }
        return read

    # Importing dulwich takes longer than all the rest, and reading files does not need it.

    def reading(self) -> AbstractContextManager["Repository"]:
        from foldline.memory import _git

        return _git.reading(self._committed())

    def writing(self, create: bool = True) -> AbstractContextManager["Writer"]:
        from foldline.memory import _writer

        return _writer.writing(self.folder if create else self._committed())

    def _committed(self) -> Folder:
        if not self.folder.has_history:
            raise NotFound(f"The memory in {self.folder.path} has no commits yet.")
        return self.folder
