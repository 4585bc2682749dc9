"""Take what the flush and reflection wrote from one conversation out of a memory."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from dulwich.gc import find_unreachable_objects
from dulwich.objects import Commit, ObjectID, Tree
from dulwich.refs import HEADREF

from foldline._base.errors import FoldlineError
from foldline.memory import _folder, _text
from foldline.memory._files import MemoryFiles
from foldline.memory._git import WAITING, Repository, source_of
from foldline.memory._records import Change, Source
from foldline.memory._writer import COMMITTER, Writer

_AUTOMATIC = ("flush", "reflection")


class Erased(NamedTuple):
    # The lines, and the topics and names of files, that the conversation had added.
    lines: list[str]
    topics: list[str]
    # Git's history is also the user's, so it was left alone and still holds them.
    in_history: bool = False


def erase(files: MemoryFiles, conversation: str) -> Erased:
    def is_its(commit: Commit) -> bool:
        source = source_of(commit)
        return source.conversation == conversation and source.by in _AUTOMATIC

    if not files.folder.has_history:
        return Erased([], [])
    with files.reading() as git:
        # Even without a commit, a change that the user declined may have left objects to prune.
        cited = map(is_its, (*git.history(), *git.waiting().values()))
        if not _is_only_foldlines(git) and not any(cited):
            return Erased([], [])
    with files.writing() as git:
        for commit in filter(is_its, git.waiting().values()):
            git.drop(commit)
        own = {commit.id: git.text_changes(commit) for commit in filter(is_its, git.history())}
        changes = [change for each in own.values() for change in each]
        undoing = []
        for name in dict.fromkeys(change.name for change in changes):
            now = files.folder.text(name)
            undoing.append(Change(name, now, _without(now, name, changes)))
        git.commit_edits({change.name: files.folder.data(change.name) for change in undoing})
        git.commit(undoing, "Forget a conversation", Source(by="user"))
        if rewritable := _is_only_foldlines(git):
            _rewrite(git, own)
    lines = [line for change in changes for line in _added_lines(change)]
    topics = [topic for change in changes for topic in _added_topics(change)]
    gone = [change.name for change in undoing if change.after is None]
    return Erased(lines, topics + gone, not rewritable)


def _is_only_foldlines(git: Repository) -> bool:
    """Whether nobody else has committed, branched, tagged, stashed, pushed or packed here."""
    refs = {ref for ref in git.repo.refs.allkeys() if not ref.startswith(WAITING)}
    return (
        refs <= set(git.repo.refs.follow(HEADREF)[0])
        and not git.repo.object_store.packs
        and not (git.git_dir / "worktrees").exists()
        and all(commit.committer == COMMITTER for commit in git.history())
    )


def _rewrite(git: Writer, dropped: Mapping[ObjectID, list[Change]]) -> None:
    """Replay a linear history without some commits, and delete every object left over."""
    refs, objects, old = git.repo.refs, git.repo.object_store, git.head
    undone: list[Change] = []

    def replayed(commit: Commit, parent: ObjectID | None) -> ObjectID | None:
        """The commit on another parent, or that parent if nothing is left of it."""
        copy = commit.copy()
        assert isinstance(copy, Commit)
        copy.parents = [parent] if parent else []
        if commit.id != old:  # The last commit's files are clean, and match the index.
            files = {name: _cleaned(data, name, undone) for name, _, data in git.changes(commit)}
            copy.tree = git.tree_with(files, parent)
        if copy.tree == (git.get(parent).tree if parent else Tree().id):
            return parent
        objects.add_object(copy)
        return copy.id

    last: ObjectID | None = None
    moved: dict[ObjectID, ObjectID | None] = {}
    for commit in reversed(list(git.history())):
        if commit.id in dropped:
            undone[:0] = dropped[commit.id]
        else:
            last = replayed(commit, last) if undone else commit.id
        moved[commit.id] = last
    for ref, commit in git.waiting().items():
        parent = moved.get(commit.parents[0]) if commit.parents else None
        if (copy := replayed(commit, parent)) and copy != parent:
            refs[ref] = copy
        else:
            del refs[ref]
    if last:
        refs.set_if_equals(HEADREF, old, last)
    elif old:
        del refs[refs.follow(HEADREF)[0][-1]]
    staged = {sha for _, sha, _ in git.repo.open_index().iterobjects()}
    for id in find_unreachable_objects(objects, refs) - staged:
        objects.delete_loose_object(id)


def _cleaned(data: bytes | None, name: str, changes: Sequence[Change]) -> bytes | None:
    with suppress(FoldlineError):  # Foldline writes only text, so no other file holds any.
        text = _folder.decode(name, data)
        if (left := _without(text, name, changes)) != text:
            return _folder.encode(left, like=data)
    return data


def _without(text: str | None, name: str, changes: Sequence[Change]) -> str | None:
    """A file with these changes undone. They come newest first."""
    for change in changes:
        if text is not None and change.name == name:
            text = _undone(text, change)
    return text


def _undone(text: str, change: Change) -> str | None:
    """Where later edits touch the same lines, those that are still the change's own are removed."""
    content, front = _text.split_front(text)
    before, after = (_text.split_front(each)[0] for each in (change.before, change.after))
    lines = content.split("\n")
    for line in _added_lines(change):
        with suppress(ValueError):
            lines.remove(line)
    # Only a merge can put back what the change replaced.
    if set(before.split("\n")) - set(after.split("\n")) - {""}:
        merged = _text.merged(after, before, content)
        lines = lines if merged is None else merged.split("\n")
    if not (content := "\n".join(lines)).strip():
        return None
    if content.strip() == before.strip():
        content = before
    if not front or not (added := _added_topics(change)):
        return front + content
    topics = _text.description(front).split("; ")
    kept = [each for each in topics if not any(t.startswith(each.rstrip("…")) for t in added)]
    if kept == topics:
        return front + content
    earlier = _text.description(_text.split_front(change.before)[1])
    return _text.described(front + content, "; ".join(kept) or earlier)


def _added_lines(change: Change) -> list[str]:
    before, after = (Counter(_text.split_front(each)[0].split("\n")) for each in change[1:])
    return [line for line in (after - before).elements() if line.strip()]


def _added_topics(change: Change) -> list[str]:
    before, after = (_text.description(_text.split_front(each)[1]) for each in change[1:])
    # A description that grows too long cuts its oldest topic short.
    return [topic for topic in after.split("; ") if topic.rstrip("…") not in before]
