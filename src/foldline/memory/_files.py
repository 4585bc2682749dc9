"""Cached reads and checked commits of one memory folder, behind `Memory` and background jobs."""

import logging
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from foldline._base import forking, tokenizer
from foldline._base.errors import FoldlineError, NotFound, TooLarge, Unavailable
from foldline.memory import _folder, _search, _text
from foldline.memory._folder import Folder, Stamp
from foldline.memory._records import Change, Commit, File, Source

if TYPE_CHECKING:
    from foldline.memory._git import Repository

log = logging.getLogger("foldline")

# Holds one folder for each end user. A memory never looks into a dot folder.
USERS = ".users"
_MOST_WAITING = 100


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
    def passages(self) -> list[_search.Passage]:
        return _search.split(self.file.name, self.text)


class MemoryFiles:
    """Each read checks the files' stamps, so several instances may share a folder."""

    def __init__(self, path: Path, project: str | None = None) -> None:
        self.folder = Folder(path, project)
        self._loaded: dict[str, LoadedFile] = {}

    def commit(
        self,
        git: "Repository",
        changes: Sequence[Change],
        subject: str,
        source: Source,
        consent: bool = False,
        job: str = "",
    ) -> Commit | None:
        """Every write comes through here. It is merged with any edit made since the read."""
        before, after = {}, {}
        for change in changes:
            data = self.folder.data(change.name)
            now = None if data is None else _folder.decode(change.name, data)
            if (text := _text.applied(change, now)) != now:
                if why := git.obstacle(change.name):
                    raise _text.Refused(change.name, why)
                before[change.name] = data
                after[change.name] = None if text is None else _folder.encode(text, like=data)
                if len(after[change.name] or b"") > _folder.MOST_BYTES:
                    raise TooLarge(f"{change.name} would be larger than 1 MiB. Use another file.")
        if not after:
            return None
        wait = not consent and source.by != "user" and any(map(_folder.is_pinned, after))
        if wait:
            waiting, stored = git.waiting(), git.as_stored(after)
            for each in waiting:
                if {name: data for name, _, data in git.changes(each)} == stored:
                    return git.describe(each, True)
            if len(waiting) >= _MOST_WAITING:
                raise TooLarge(f"{_MOST_WAITING} changes already wait for the user's consent.")
        commit = git.describe(git.commit(before, after, subject, source, wait=wait, job=job), wait)
        if wait:
            log.info(
                "memory: a change to %s waits for you; see `foldline memory show %s%s`",
                ", ".join(after),
                commit.id,
                f" --memory {self.folder.path}" if self.folder.path.parent.name == USERS else "",
            )
        return commit

    def apply(
        self, changes: Sequence[Change], subject: str, source: Source, job: str = ""
    ) -> Commit | None:
        """Commit a background job's changes, and record `job` as done so that it runs once."""
        with self.writing() as git:
            commit = self.commit(git, changes, subject, source, job=job)
            if job:
                git.note_done(job)
            return commit

    def jobs_done(self) -> set[str]:
        if not (self.folder.path / ".git").exists():
            return set()
        # Taking the lock completes a write that a killed process left unfinished.
        with self.writing() as git:
            return set(git.jobs_done())

    def passages(self) -> dict[str, list[_search.Passage]]:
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

    def reading(self) -> AbstractContextManager["Repository | None"]:
        from foldline.memory import _git

        return _git.reading(self.folder)

    def writing(self, existing: bool = False) -> AbstractContextManager["Repository"]:
        from foldline.memory import _git

        if existing and not (self.folder.path / ".git").exists():
            raise self.no_commits()
        return _git.writing(self.folder)

    def no_commits(self) -> NotFound:
        return NotFound(f"The memory in {self.folder.path} has no commits yet.")
