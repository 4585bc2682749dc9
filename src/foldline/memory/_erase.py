"""Take what the flush and reflection wrote from one conversation out of a memory."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from foldline._base.errors import FoldlineError
from foldline.memory import _folder, _text
from foldline.memory._files import MemoryFiles
from foldline.memory._records import Change, Commit, Source

_AUTOMATIC = ("flush", "reflection")


class Erased(NamedTuple):
    # The lines, and the topics and names of files, that the conversation had added.
    lines: list[str]
    topics: list[str]
    # Git's history is also the user's, so it was left alone and still holds them.
    in_history: bool = False


def erase(files: MemoryFiles, conversation: str) -> Erased:
    def is_its(commit: Commit) -> bool:
        return commit.source.conversation == conversation and commit.source.by in _AUTOMATIC

    with files.reading() as git:
        if not git:
            return Erased([], [])
        # Even without a commit, a change that the user declined may have left objects to prune.
        cited = (is_its(git.describe(each)) for each in (*git.history(), *git.waiting()))
        if not git.is_only_foldlines() and not any(cited):
            return Erased([], [])
    with files.writing() as git:
        for commit in git.waiting():
            if is_its(git.describe(commit)):
                git.drop(commit)
        own = {
            commit.id: _folder.decoded(git.changes(commit))
            for commit in git.history()
            if is_its(git.describe(commit))
        }
        changes = [change for each in own.values() for change in each]
        undoing = []
        for name in dict.fromkeys(change.name for change in changes):
            now = files.folder.text(name)
            undoing.append(Change(name, now, _without(now, name, changes)))
        git.commit_edits({change.name: files.folder.data(change.name) for change in undoing})
        files.commit(git, undoing, "Forget a conversation", Source(by="user"))

        def cleaned(name: str, data: bytes | None, after: Sequence[bytes]) -> bytes | None:
            earlier = [change for id, each in own.items() if id in after for change in each]
            with suppress(FoldlineError):  # Foldline writes only text, so no other file holds any.
                text = None if data is None else _folder.decode(name, data)
                if (left := _without(text, name, earlier)) != text:
                    return None if left is None else _folder.encode(left, like=data)
            return data

        if rewritable := git.is_only_foldlines():
            git.rewrite(own.keys(), cleaned)
    lines = [line for change in changes for line in _added_lines(change)]
    topics = [topic for change in changes for topic in _added_topics(change)]
    gone = [change.name for change in undoing if change.after is None]
    return Erased(lines, topics + gone, not rewritable)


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
