"""The folder's history, in a repository that the user's own git can work in too.

A write stores its commit, names it in a journal, and only then changes the files and the branch.
Whoever takes the lock next finishes the write of a process that was killed.
"""

import io
import os
import re
import stat
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

import filelock
from dulwich import objects
from dulwich.diff_tree import tree_changes
from dulwich.errors import ChecksumMismatch, FileFormatException, NotGitRepository, NotTreeError
from dulwich.file import FileLocked
from dulwich.gc import find_unreachable_objects
from dulwich.index import index_entry_from_stat
from dulwich.object_store import commit_tree_changes, tree_lookup_path
from dulwich.objects import Blob, ObjectID, Tree
from dulwich.patch import write_tree_diff
from dulwich.refs import HEADREF, Ref
from dulwich.repo import Repo, UnsupportedExtension, UnsupportedVersion

from foldline._base import forking
from foldline._base.errors import Busy, FoldlineError, NotFound, Unavailable
from foldline._base.gitignore import Ignores
from foldline._base.markup import one_line
from foldline.memory._folder import WRITER_LOCK, Folder
from foldline.memory._records import Commit, Source

_WAITING = b"refs/foldline/waiting/"
_ID_LENGTH = 10
_JOBS_KEPT = 2000
_MODE = 0o100644
_COMMITTER = b"Foldline <foldline@localhost>"
_LOCK_SECONDS = 10
_TRAILER = re.compile(r"^(Conversation|Evidence|Job): (.*)$", re.MULTILINE)
_FAILURES = (
    *(OSError, FileFormatException, ChecksumMismatch, NotGitRepository, KeyError),
    *(UnsupportedExtension, UnsupportedVersion),
)
# Files in .git that mark an unfinished command.
_UNDER_WAY = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}


class Repository:
    def __init__(self, folder: Folder, repo: Repo) -> None:
        self._folder, self._repo, self._objects = folder, repo, repo.object_store
        self._done = Path(repo.controldir(), "foldline-jobs")

    def history(self, name: str | None = None) -> Iterator[objects.Commit]:
        if head := self._head:
            paths = [name.encode()] if name else None
            yield from (entry.commit for entry in self._repo.get_walker([head], paths=paths))

    def waiting(self) -> list[objects.Commit]:
        """The oldest first."""
        found = sorted(self._repo.refs.as_dict(Ref(_WAITING)).items())
        return [self._commit(id) for _, id in found]

    def find(self, id: str) -> tuple[objects.Commit, bool]:
        """The commit with this id prefix, and whether it is waiting."""
        start = id.strip().lower().encode(errors="replace")
        found = [(each, True) for each in self.waiting() if each.id.startswith(start)]
        found += [(each, False) for each in self.history() if each.id.startswith(start)]
        if len(start) < 4 or not found:
            raise NotFound(f"No memory commit has the id {id[:40]!r}. See `foldline memory log`.")
        if len(found) > 1:
            raise FoldlineError(f"Several memory commits start with {id}. Give more of the id.")
        return found[0]

    def describe(self, commit: objects.Commit, waiting: bool = False) -> Commit:
        subject = commit.message.decode(errors="replace").partition("\n")[0]
        names = tuple(name for name, _, _ in self._changed(commit))
        id = commit.id.decode()[:_ID_LENGTH]
        return Commit(id, commit.commit_time, subject, _source(commit), names, waiting)

    def changes(self, commit: objects.Commit) -> list[tuple[str, bytes | None, bytes | None]]:
        return [(name, self._data(a), self._data(b)) for name, a, b in self._changed(commit)]

    def diff(self, commit: objects.Commit) -> str:
        out = io.BytesIO()
        write_tree_diff(out, self._objects, self._tree_before(commit), commit.tree)
        return out.getvalue().decode(errors="replace").replace("\r\n", "\n")

    def obstacle(self, name: str) -> str | None:
        """Why a file of this name cannot be committed."""
        for parent in map(str, PurePosixPath(name).parents[:-1]):
            if (above := self._entry(parent, self._head)) and not stat.S_ISDIR(above[0]):
                return f"is under {parent}, which git tracks as a file"
        if own := self._entry(name, self._head):
            return "is a folder in git's last commit" if stat.S_ISDIR(own[0]) else None
        # A commit would publish what the user keeps out of git.
        return "is in .gitignore" if Ignores(self._folder.path).is_ignored(name) else None

    def as_stored(self, files: Mapping[str, bytes | None]) -> dict[str, bytes | None]:
        """Under `core.autocrlf`, git stores LF unless it already holds the file with CRLF."""
        try:
            setting = self._repo.get_config_stack().get(b"core", b"autocrlf").lower()
        except KeyError:
            return dict(files)
        converts = setting in (b"true", b"yes", b"on", b"1", b"input")
        return {
            name: _with_lf(data)
            if converts and b"\r\n" not in (self._committed(name) or b"")
            else data
            for name, data in files.items()
        }

    def check_writable(self) -> None:
        """A commit made now would hold conflict markers, or be dropped when the user goes on."""
        git, where = Path(self._repo.controldir()), f"the memory in {self._folder.path}"
        if self._repo.object_format.name != "sha1" or any(git.glob("sharedindex.*")):
            raise Unavailable(f"Cannot write to {where}: its git uses SHA-256 or a split index.")
        if command := next((v for name, v in _UNDER_WAY.items() if (git / name).exists()), None):
            raise Busy(f"Finish or abort the git {command} of {where}.")
        if self._repo.open_index().has_conflicts():
            raise Busy(f"Resolve the git conflicts of {where}.")
        if self._repo.refs.follow(HEADREF)[0] == [HEADREF]:
            raise Busy(f"Check out a git branch for {where}: its HEAD is detached.")

    def commit(
        self,
        before: Mapping[str, bytes | None],
        after: Mapping[str, bytes | None],
        subject: str,
        source: Source,
        *,
        wait: bool,
        job: str,
    ) -> objects.Commit:
        """The user's uncommitted edits to these files get their own commit first."""
        self.commit_edits(before)
        commit = self._store(self.as_stored(after), subject, source, job)
        if wait:
            self._repo.refs[Ref(_WAITING + b"%d" % time.time_ns())] = commit.id
        else:
            self._land(commit)
        return commit

    def commit_edits(self, files: Mapping[str, bytes | None]) -> None:
        """Commit as the user's whichever of these contents git does not hold yet."""
        files = self.as_stored(files)
        if edits := {name: data for name, data in files.items() if data != self._committed(name)}:
            self._land(self._store(edits, f"Edit {', '.join(edits)}", Source(by="user")))

    def drop(self, commit: objects.Commit) -> None:
        for name, id in self._repo.refs.as_dict(Ref(_WAITING)).items():
            if id == commit.id:
                del self._repo.refs[Ref(_WAITING + name)]

    def is_only_foldlines(self) -> bool:
        """Whether nobody else has committed, branched, tagged, stashed, pushed or packed here."""
        ours = self._repo.refs.follow(HEADREF)[0]
        refs = (ref for ref in self._repo.refs.allkeys() if not ref.startswith(_WAITING))
        return (
            set(refs) <= set(ours)
            and not self._objects.packs
            and not Path(self._repo.controldir(), "worktrees").exists()
            and all(commit.committer == _COMMITTER for commit in self.history())
        )

    def rewrite(
        self,
        dropped: Collection[bytes],
        cleaned: Callable[[str, bytes | None, Sequence[bytes]], bytes | None],
    ) -> None:
        """Replay a linear history without some commits, and delete every object left over.

        `cleaned` gives a file's content without what the commits dropped so far had put in it.
        """
        old, waiting = self._head, self._repo.refs.as_dict(Ref(_WAITING))
        last: ObjectID | None = None
        passed: list[bytes] = []
        moved: dict[ObjectID, ObjectID | None] = {}
        for commit in reversed(list(self.history())):
            if commit.id in dropped:
                passed.append(commit.id)
            elif not passed:
                last = commit.id
            elif commit.id == old:  # The last commit's files are clean, and match the index.
                last = self._copy(commit, last, commit.tree)
            else:
                files = {n: cleaned(n, data, passed) for n, _, data in self.changes(commit)}
                last = self._copy(commit, last, self._tree(last, files))
            moved[commit.id] = last
        for name, id in waiting.items():
            commit = self._commit(id)
            parent = moved.get(commit.parents[0]) if commit.parents else None
            files = {n: cleaned(n, data, passed) for n, _, data in self.changes(commit)}
            if (copy := self._copy(commit, parent, self._tree(parent, files))) and copy != parent:
                self._repo.refs[Ref(_WAITING + name)] = copy
            else:
                del self._repo.refs[Ref(_WAITING + name)]
        if last:
            self._repo.refs.set_if_equals(HEADREF, old, last)
        elif old:
            del self._repo.refs[self._repo.refs.follow(HEADREF)[0][-1]]
        self._prune()

    def jobs_done(self) -> list[str]:
        """The latest finished jobs, including those that committed nothing."""
        return self._done.read_text("utf-8").splitlines() if self._done.exists() else []

    def note_done(self, job: str) -> None:
        if job not in (jobs := self.jobs_done()):
            fresh = self._done.with_suffix(".new")
            fresh.write_text("\n".join([*jobs[-_JOBS_KEPT:], job]), "utf-8")
            fresh.replace(self._done)

    def recover(self) -> None:
        journal = _journal(self._repo)
        if not journal.exists():
            return
        # Git's lock files outlive a killed process. Remove only those as old as the journal.
        for lock in Path(self._repo.controldir()).rglob("*.lock"):
            if 0 <= lock.stat().st_mtime - journal.stat().st_mtime < _LOCK_SECONDS:
                lock.unlink()
        id = journal.read_bytes()
        try:
            if id:
                self._land(self._commit(ObjectID(id)))
        finally:
            journal.unlink()

    def _copy(
        self, commit: objects.Commit, parent: ObjectID | None, tree: ObjectID
    ) -> ObjectID | None:
        """The commit on another parent, or that parent if nothing is left of it."""
        if tree == (self._commit(parent).tree if parent else Tree().id):
            return parent
        copy = commit.copy()
        assert isinstance(copy, objects.Commit)
        copy.tree, copy.parents = tree, [parent] if parent else []
        self._objects.add_object(copy)
        return copy.id

    def _prune(self) -> None:
        staged = {sha for _, sha, _ in self._repo.open_index().iterobjects()}
        for id in find_unreachable_objects(self._objects, self._repo.refs) - staged:
            self._objects.delete_loose_object(id)

    def _tree(self, parent: ObjectID | None, files: Mapping[str, bytes | None]) -> ObjectID:
        tree = self._commit(parent).tree if parent else Tree()
        entries: list[tuple[bytes, int | None, ObjectID | None]] = []
        for name, data in files.items():
            if data is None:
                entries += [(name.encode(), None, None)] * bool(self._entry(name, parent))
            else:
                self._objects.add_object(blob := Blob.from_string(data))
                entries.append((name.encode(), _MODE, blob.id))
        return commit_tree_changes(self._objects, tree, entries)

    def _store(
        self, files: Mapping[str, bytes | None], subject: str, by: Source, job: str = ""
    ) -> objects.Commit:
        head, commit = self._head, objects.Commit()
        commit.tree = self._tree(head, files)
        commit.parents = [head] if head else []
        author = re.sub(r"[^\w -]", "", by.by).strip() or "model"
        commit.author = f"{author} <foldline@localhost>".encode()
        commit.committer = _COMMITTER
        commit.author_time = commit.commit_time = int(time.time())
        commit.author_timezone = commit.commit_timezone = time.localtime().tm_gmtoff // 60 * 60
        fields = {"Conversation": by.conversation, "Evidence": " ".join(by.handles), "Job": job}
        trailers = "".join(f"{key}: {' '.join(v.split())}\n" for key, v in fields.items() if v)
        message = f"{one_line(subject, 72)}\n\n{trailers}".replace("\0", "").strip() + "\n"
        commit.message = message.encode(errors="replace")
        self._objects.add_object(commit)
        return commit

    def _land(self, commit: objects.Commit) -> None:
        _journal(self._repo).write_bytes(commit.id)
        for name, before, after in self.changes(commit):
            if (now := self._folder.data(name)) == before:
                self._folder.put(name, after)
            elif _with_lf(now) == before:  # It is checked out with CRLF, and stays so.
                self._folder.put(name, after and re.sub(rb"\r?\n", b"\r\n", after))
        if job := _trailers(commit).get("Job"):
            self.note_done(job)
        parent = commit.parents[0] if commit.parents else None
        if self._head == parent:
            self._repo.refs.set_if_equals(HEADREF, parent, commit.id)
        if self._head != commit.id:
            return  # The user committed concurrently. The files stay as uncommitted edits.
        index = self._repo.open_index()
        for name, _, blob in self._changed(commit):
            if blob:
                # With no size or time to trust, git compares the content.
                index[name.encode()] = index_entry_from_stat(os.stat_result([0] * 10), blob, _MODE)
            elif name.encode() in index:
                del index[name.encode()]
        index.write()

    def _changed(
        self, commit: objects.Commit
    ) -> Iterator[tuple[str, ObjectID | None, ObjectID | None]]:
        for change in tree_changes(self._objects, self._tree_before(commit), commit.tree):
            old, new = change.old, change.new
            if entry := new or old:
                name = entry.path.decode(errors="replace")
                yield name, old.sha if old else None, new.sha if new else None

    def _committed(self, name: str) -> bytes | None:
        return self._data(entry[1]) if (entry := self._entry(name, self._head)) else None

    def _entry(self, name: str, commit: ObjectID | None) -> tuple[int, ObjectID] | None:
        """The mode and the id of what a commit holds at a path."""
        if commit:
            with suppress(KeyError, NotTreeError):
                tree = self._commit(commit).tree
                return tree_lookup_path(self._repo.get_object, tree, name.encode())
        return None

    def _tree_before(self, commit: objects.Commit) -> ObjectID | None:
        parents = self._repo.get_parents(commit.id, commit)  # A shallow clone's first has none.
        return self._commit(parents[0]).tree if parents else None

    def _data(self, id: ObjectID | None) -> bytes | None:
        return self._objects[id].as_raw_string() if id else None

    def _commit(self, id: ObjectID) -> objects.Commit:
        found = self._objects[id]
        assert isinstance(found, objects.Commit)
        return found

    @property
    def _head(self) -> ObjectID | None:
        return self._repo.refs.follow(HEADREF)[1]


def _with_lf(data: bytes | None) -> bytes | None:
    return data and data.replace(b"\r\n", b"\n")


def _trailers(commit: objects.Commit) -> dict[str, str]:
    return dict(_TRAILER.findall(commit.message.decode(errors="replace").partition("\n")[2]))


def _source(commit: objects.Commit) -> Source:
    fields = _trailers(commit)
    return Source(
        fields.get("Conversation", ""),
        tuple(fields.get("Evidence", "").split()),
        commit.author.decode(errors="replace").partition(" <")[0],
    )


@contextmanager
def reading(folder: Folder) -> Iterator[Repository | None]:
    """None if nothing was ever committed."""
    if not (folder.path / ".git").exists():
        yield None
        return
    with _as_foldline_errors(folder), Repo(folder.path) as repo:
        yield Repository(folder, repo)


@contextmanager
def writing(folder: Folder) -> Iterator[Repository]:
    """One writer at a time, among all threads and processes."""
    with forking.lock(), _as_foldline_errors(folder):
        if not (folder.path / ".git").exists():
            _create(folder.path)
        folder.make_private()
        with Repo(folder.path) as repo:
            journal = _journal(repo)
            with filelock.FileLock(journal.with_name(WRITER_LOCK), timeout=_LOCK_SECONDS):
                repository = Repository(folder, repo)
                repository.check_writable()
                repository.recover()
                if os.path.exists(lock := f"{repo.index_path()}.lock"):
                    raise FileLocked(repo.index_path(), lock)
                journal.touch()
                try:
                    yield repository
                except Exception:
                    journal.unlink()
                    raise
                journal.unlink()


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


def _journal(repo: Repo) -> Path:
    return Path(repo.controldir(), "foldline-journal")


@contextmanager
def _as_foldline_errors(folder: Folder) -> Iterator[None]:
    try:
        yield
    except filelock.Timeout:
        raise Busy(f"Another process is writing to the memory in {folder.path}.") from None
    except FileLocked as error:
        lock = os.fsdecode(error.lockfilename)
        raise Busy(f"Git is at work in the memory. If it is not, remove {lock}.") from None
    except _FAILURES as error:
        raise Unavailable(f"Cannot use the memory in {folder.path}: {error}.") from error
