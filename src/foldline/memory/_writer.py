"""Write to the folder and its repository, one process at a time.

A write stores its commit, names it in a journal, and only then changes the files and the branch.
Whoever takes the lock next finishes the write of a process that was killed.
"""

import logging
import os
import re
import shlex
import stat
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

import filelock
from dulwich import objects
from dulwich.file import FileLocked
from dulwich.index import index_entry_from_stat
from dulwich.object_store import commit_tree_changes
from dulwich.objects import Blob, ObjectID, Tree
from dulwich.refs import HEADREF, Ref
from dulwich.repo import Repo

from foldline._base import forking
from foldline._base.errors import Busy, TooLarge, Unavailable
from foldline._base.gitignore import Ignores
from foldline._base.markup import one_line
from foldline.memory import _folder, _text
from foldline.memory._git import WAITING, Repository, as_foldline_errors, trailers
from foldline.memory._records import Change, Commit, Source

log = logging.getLogger("foldline")

COMMITTER = b"Foldline <foldline@localhost>"
_MODE = 0o100644
_MOST_WAITING = 100
_JOBS_KEPT = 2000
_LOCK_SECONDS = 10
# Files in .git that mark an unfinished command.
_UNDER_WAY = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}


@contextmanager
def writing(folder: _folder.Folder) -> Iterator["Writer"]:
    """One writer at a time, among all threads and processes."""
    with forking.lock(), as_foldline_errors(folder):
        if not folder.has_history:
            _create(folder.path)
        folder.make_private()
        with Repo(folder.path) as repo:
            writer = Writer(folder, repo)
            with filelock.FileLock(writer.git_dir / _folder.WRITER_LOCK, timeout=_LOCK_SECONDS):
                writer.begin()
                try:
                    yield writer
                except Exception:
                    writer.journal.unlink()
                    raise
                writer.journal.unlink()


class Writer(Repository):
    """A repository whose lock is held."""

    def __init__(self, folder: _folder.Folder, repo: Repo) -> None:
        super().__init__(folder, repo)
        self.journal, self._jobs = self.git_dir / "foldline-journal", self.git_dir / "foldline-jobs"

    def begin(self) -> None:
        self._check_writable()
        if self.journal.exists():
            self._recover()
        if os.path.exists(lock := f"{self.repo.index_path()}.lock"):
            raise FileLocked(self.repo.index_path(), lock)
        self.journal.touch()

    def commit(
        self,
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
            now = _folder.decode(change.name, data)
            if (text := _text.applied(change, now)) != now:
                if why := self._obstacle(change.name):
                    raise _text.Refused(change.name, why)
                before[change.name], after[change.name] = data, _folder.encode(text, like=data)
                if len(after[change.name] or b"") > _folder.MOST_BYTES:
                    raise TooLarge(f"{change.name} would be larger than 1 MiB. Use another file.")
        if not after:
            return None
        after = self._as_stored(after)
        if wait := not consent and source.by != "user" and any(map(_folder.is_pinned, after)):
            for each in (waiting := self.waiting().values()):
                if {name: data for name, _, data in self.changes(each)} == after:
                    return self.describe(each, True)
            if len(waiting) >= _MOST_WAITING:
                raise TooLarge(f"{_MOST_WAITING} changes already wait for the user's consent.")
        self.commit_edits(before)
        commit = self._store(after, subject, source, job)
        about = self.describe(commit, wait)
        if wait:
            self.repo.refs[Ref(WAITING + b"%d" % time.time_ns())] = commit.id
            show = f"foldline memory show {about.id} --memory {shlex.quote(str(self.folder.path))}"
            log.info("memory: a change to %s waits for you; see `%s`", ", ".join(after), show)
        else:
            self._land(commit)
        return about

    def commit_edits(self, files: Mapping[str, bytes | None]) -> None:
        """Commit as the user's whichever of these contents git does not hold yet."""
        files = self._as_stored(files)
        if edits := {name: data for name, data in files.items() if data != self.committed(name)}:
            self._land(self._store(edits, f"Edit {', '.join(edits)}", Source(by="user")))

    def drop(self, commit: objects.Commit) -> None:
        for ref, each in self.waiting().items():
            if each.id == commit.id:
                del self.repo.refs[ref]

    def tree_with(self, files: Mapping[str, bytes | None], parent: ObjectID | None) -> ObjectID:
        entries: list[tuple[bytes, int | None, ObjectID | None]] = []
        for name, data in files.items():
            if data is not None:
                self.repo.object_store.add_object(blob := Blob.from_string(data))
                entries.append((name.encode(), _MODE, blob.id))
            elif self.entry(name, parent):
                entries.append((name.encode(), None, None))
        tree = self.get(parent).tree if parent else Tree()
        return commit_tree_changes(self.repo.object_store, tree, entries)

    def jobs_done(self) -> list[str]:
        """The latest finished jobs, including those that committed nothing."""
        return self._jobs.read_text("utf-8").splitlines() if self._jobs.exists() else []

    def note_done(self, job: str) -> None:
        if job and job not in (jobs := self.jobs_done()):
            fresh = self._jobs.with_suffix(".new")
            fresh.write_text("\n".join([*jobs[-_JOBS_KEPT:], job]), "utf-8")
            fresh.replace(self._jobs)

    def _check_writable(self) -> None:
        """A commit made now would hold conflict markers, or be dropped when the user goes on."""
        git, where = self.git_dir, f"the memory in {self.folder.path}"
        if self.repo.object_format.name != "sha1" or any(git.glob("sharedindex.*")):
            raise Unavailable(f"Cannot write to {where}: its git uses SHA-256 or a split index.")
        if command := next((v for name, v in _UNDER_WAY.items() if (git / name).exists()), None):
            raise Busy(f"Finish or abort the git {command} of {where}.")
        if self.repo.open_index().has_conflicts():
            raise Busy(f"Resolve the git conflicts of {where}.")
        if self.repo.refs.follow(HEADREF)[0] == [HEADREF]:
            raise Busy(f"Check out a git branch for {where}: its HEAD is detached.")

    def _recover(self) -> None:
        # Git's lock files outlive a killed process. Remove only those as old as the journal.
        for lock in self.git_dir.rglob("*.lock"):
            if 0 <= lock.stat().st_mtime - self.journal.stat().st_mtime < _LOCK_SECONDS:
                lock.unlink()
        id = self.journal.read_bytes()
        try:
            if id:
                self._land(self.get(ObjectID(id)))
        finally:
            self.journal.unlink()

    def _obstacle(self, name: str) -> str | None:
        """Why a file of this name cannot be committed."""
        for parent in map(str, PurePosixPath(name).parents[:-1]):
            if (above := self.entry(parent, self.head)) and not stat.S_ISDIR(above[0]):
                return f"is under {parent}, which git tracks as a file"
        if own := self.entry(name, self.head):
            return "is a folder in git's last commit" if stat.S_ISDIR(own[0]) else None
        # A commit would publish what the user keeps out of git.
        return "is in .gitignore" if Ignores(self.folder.path).is_ignored(name) else None

    def _as_stored(self, files: Mapping[str, bytes | None]) -> dict[str, bytes | None]:
        """Under `core.autocrlf`, git stores LF unless it already holds the file with CRLF."""
        try:
            setting = self.repo.get_config_stack().get(b"core", b"autocrlf").lower()
        except KeyError:
            return dict(files)
        converts = setting in (b"true", b"yes", b"on", b"1", b"input")
        lf = [name for name in files if converts and b"\r\n" not in (self.committed(name) or b"")]
        return dict(files) | {name: _with_lf(files[name]) for name in lf}

    def _store(
        self, files: Mapping[str, bytes | None], subject: str, by: Source, job: str = ""
    ) -> objects.Commit:
        head, commit = self.head, objects.Commit()
        commit.tree = self.tree_with(files, head)
        commit.parents = [head] if head else []
        author = re.sub(r"[^\w -]", "", by.by).strip() or "model"
        commit.author = f"{author} <foldline@localhost>".encode()
        commit.committer = COMMITTER
        commit.author_time = commit.commit_time = int(time.time())
        commit.author_timezone = commit.commit_timezone = time.localtime().tm_gmtoff // 60 * 60
        fields = {"Conversation": by.conversation, "Evidence": " ".join(by.handles), "Job": job}
        lines = "".join(f"{key}: {' '.join(v.split())}\n" for key, v in fields.items() if v)
        message = f"{one_line(subject, 72)}\n\n{lines}".replace("\0", "").strip() + "\n"
        commit.message = message.encode(errors="replace")
        self.repo.object_store.add_object(commit)
        return commit

    def _land(self, commit: objects.Commit) -> None:
        self.journal.write_bytes(commit.id)
        for name, before, after in self.changes(commit):
            if (now := self.folder.data(name)) == before:
                self.folder.put(name, after)
            elif _with_lf(now) == before:  # It is checked out with CRLF, and stays so.
                self.folder.put(name, after and re.sub(rb"\r?\n", b"\r\n", after))
        self.note_done(trailers(commit).get("Job", ""))
        parent = commit.parents[0] if commit.parents else None
        if self.head == parent:
            self.repo.refs.set_if_equals(HEADREF, parent, commit.id)
        if self.head != commit.id:
            return  # The user committed concurrently. The files stay as uncommitted edits.
        index = self.repo.open_index()
        for name, _, blob in self._changed(commit):
            if blob:
                # With no size or time to trust, git compares the content.
                index[name.encode()] = index_entry_from_stat(os.stat_result([0] * 10), blob, _MODE)
            elif name.encode() in index:
                del index[name.encode()]
        index.write()


def _with_lf(data: bytes | None) -> bytes | None:
    return data and data.replace(b"\r\n", b"\n")


def _create(path: Path) -> None:
    """Create the repository atomically. If two processes race, one wins."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path, prefix=".") as scratch:
        Repo.init(scratch, default_branch=b"main").close()
        try:
            os.rename(Path(scratch, ".git"), path / ".git")
        except OSError:
            if not (path / ".git").exists():
                raise
