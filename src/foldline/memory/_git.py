"""Read the folder's history, from a repository that the user's own git can work in too."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
from dulwich import objects
from dulwich.diff_tree import tree_changes
from dulwich.errors import ChecksumMismatch, FileFormatException, NotGitRepository, NotTreeError
from dulwich.file import FileLocked
from dulwich.object_store import tree_lookup_path
from dulwich.objects import ObjectID
from dulwich.patch import write_tree_diff
from dulwich.refs import HEADREF, Ref
from dulwich.repo import Repo, UnsupportedExtension, UnsupportedVersion

from foldline._base.errors import Busy, FoldlineError, NotFound, Unavailable
from foldline.memory._folder import Folder, decode
from foldline.memory._records import Change, Commit, Source

WAITING = b"refs/foldline/waiting/"
_ID_LENGTH = 10
_TRAILER = re.compile(r"^(Conversation|Evidence|Job): (.*)$", re.MULTILINE)
_FAILURES = (
    *(OSError, FileFormatException, ChecksumMismatch, NotGitRepository, KeyError),
    *(UnsupportedExtension, UnsupportedVersion),
)


class Repository:
    def __init__(self, folder: Folder, repo: Repo) -> None:
        self.folder, self.repo, self.git_dir = folder, repo, Path(repo.controldir())

    @property
    def head(self) -> ObjectID | None:
        return self.repo.refs.follow(HEADREF)[1]

    def history(self, name: str | None = None) -> Iterator[objects.Commit]:
        if head := self.head:
            paths = [name.encode()] if name else None
            yield from (entry.commit for entry in self.repo.get_walker([head], paths=paths))

    def waiting(self) -> dict[Ref, objects.Commit]:
        """The changes that wait for consent, the oldest first."""
        found = sorted(self.repo.refs.as_dict(Ref(WAITING)).items())
        return {Ref(WAITING + name): self.get(id) for name, id in found}

    def find(self, id: str) -> tuple[objects.Commit, bool]:
        """The commit with this id prefix, and whether it is waiting."""
        start = id.strip().lower().encode(errors="replace")
        found = [(each, True) for each in self.waiting().values() if each.id.startswith(start)]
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
        return Commit(id, commit.commit_time, subject, source_of(commit), names, waiting)

    def changes(self, commit: objects.Commit) -> list[tuple[str, bytes | None, bytes | None]]:
        return [(name, self._data(a), self._data(b)) for name, a, b in self._changed(commit)]

    def text_changes(self, commit: objects.Commit) -> list[Change]:
        return [Change(n, decode(n, a), decode(n, b)) for n, a, b in self.changes(commit)]

    def diff(self, commit: objects.Commit) -> str:
        out = io.BytesIO()
        write_tree_diff(out, self.repo.object_store, self._tree_before(commit), commit.tree)
        return out.getvalue().decode(errors="replace").replace("\r\n", "\n")

    def get(self, id: ObjectID) -> objects.Commit:
        found = self.repo.object_store[id]
        assert isinstance(found, objects.Commit)
        return found

    def committed(self, name: str) -> bytes | None:
        return self._data(entry[1]) if (entry := self.entry(name, self.head)) else None

    def entry(self, name: str, commit: ObjectID | None) -> tuple[int, ObjectID] | None:
        """The mode and the id of what a commit holds at a path."""
        if commit:
            with suppress(KeyError, NotTreeError):
                return tree_lookup_path(self.repo.get_object, self.get(commit).tree, name.encode())
        return None

    def _changed(
        self, commit: objects.Commit
    ) -> Iterator[tuple[str, ObjectID | None, ObjectID | None]]:
        for change in tree_changes(self.repo.object_store, self._tree_before(commit), commit.tree):
            old, new = change.old, change.new
            if entry := new or old:
                name = entry.path.decode(errors="replace")
                yield name, old.sha if old else None, new.sha if new else None

    def _tree_before(self, commit: objects.Commit) -> ObjectID | None:
        parents = self.repo.get_parents(commit.id, commit)  # A shallow clone's first has none.
        return self.get(parents[0]).tree if parents else None

    def _data(self, id: ObjectID | None) -> bytes | None:
        return self.repo.object_store[id].as_raw_string() if id else None


def trailers(commit: objects.Commit) -> dict[str, str]:
    return dict(_TRAILER.findall(commit.message.decode(errors="replace").partition("\n")[2]))


def source_of(commit: objects.Commit) -> Source:
    fields, by = trailers(commit), commit.author.decode(errors="replace").partition(" <")[0]
    return Source(fields.get("Conversation", ""), tuple(fields.get("Evidence", "").split()), by)


@contextmanager
def reading(folder: Folder) -> Iterator[Repository]:
    with as_foldline_errors(folder), Repo(folder.path) as repo:
        yield Repository(folder, repo)


@contextmanager
def as_foldline_errors(folder: Folder) -> Iterator[None]:
    try:
        yield
    except filelock.Timeout:
        raise Busy(f"Another process is writing to the memory in {folder.path}.") from None
    except FileLocked as error:
        lock = os.fsdecode(error.lockfilename)
        raise Busy(f"Git is at work in the memory. If it is not, remove {lock}.") from None
    except _FAILURES as error:
        raise Unavailable(f"Cannot use the memory in {folder.path}: {error}.") from error
