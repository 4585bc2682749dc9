"""Erase a conversation or an end user, from the store and from each memory that they wrote to."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from foldline._base.errors import FoldlineError, NotFound
from foldline._base.markup import one_line
from foldline._base.people import USER
from foldline._store import Store, erase, family, jobs, remembered, threads
from foldline._store.remembered import Written

# A view may hold a line or a topic cut short, so only this many of its first letters must match.
_LINE_LETTERS, _TOPIC_LETTERS = 32, 12
_NO_LETTER = re.compile(r"\W+")


class Forgotten(NamedTuple):
    id: str
    # Its branches and subagents, which went with it.
    relatives: list[str]
    messages: int
    # The conversations that still hold its start.
    sharers: list[str]
    # The memory folders that it wrote to, and those whose git history still holds its notes.
    folders: list[Path]
    in_history: list[Path]
    # It wrote to a memory whose folder is not known, or not there.
    missed: bool

    @property
    def warnings(self) -> list[str]:
        lost = "It wrote to a memory that was not found. Forget it again with --memory FOLDER."
        return [lost] * self.missed + [
            f"Its notes have left the files in {folder}, but you use git there, so the history "
            "is unchanged. The manual's page on memory says how to purge it."
            for folder in self.in_history
        ]


class _Traces(NamedTuple):
    """What a conversation left outside itself: memories written to, and its threads' questions."""

    written: Sequence[Written]
    asked: Sequence[str]


def forget(store: Store, memory: str | None, name: str) -> Forgotten:
    """`memory` is the folder in use, if any. After a failure, the same id finishes the work."""
    try:
        id = store.resolve(name)
    except NotFound:
        # `gc` removes a conversation and leaves its notes.
        if not (notes := remembered.of_conversation(store, id := name.strip().lower())):
            raise
        traces, removed, sharers = {id: _Traces(notes, [])}, 0, list[str]()
    else:
        traces = {each: _traces(store, each) for each in family.of(store, id)}
        _, removed, sharers = erase.forget(store, id, list(traces))
    folders: list[Path] = []
    in_history: list[Path] = []
    missed = False
    for conversation, (written, asked) in traces.items():
        moved = [each._replace(folder=memory) for each in written] if memory else []
        found = [each for each in (*moved, *written) if os.path.isdir(each.folder)]
        erased = _erase_notes(store, conversation, found, asked) if written else ([], [])
        folders, in_history = folders + erased[0], in_history + erased[1]
        if not memory and len(found) < len(written):
            missed = True
        else:
            remembered.drop_conversation(store, conversation)
    relatives = [each for each in traces if each != id]
    folders, in_history = list(dict.fromkeys(folders)), list(dict.fromkeys(in_history))
    return Forgotten(id, relatives, removed, sharers, folders, in_history, missed)


def _traces(store: Store, id: str) -> _Traces:
    written, people = remembered.of_conversation(store, id), jobs.remembered_by(store, id)
    # The first release recorded no folder.
    if people and not written:
        remembered.add_unrecorded(store, id, people)
        written = remembered.of_conversation(store, id)
    return _Traces(written, threads.first_questions(store, id))


def forget_user(store: Store, memory: str | None, person: str) -> tuple[int, bool]:
    """Returns how many conversations they had, and whether they had a memory."""
    from foldline.memory import Memory
    from foldline.memory._people import Memories

    folders = {each.folder for each in remembered.of_person(store, person) if each.folder}
    if not memory and (missing := sorted(each for each in folders if not os.path.isdir(each))):
        raise FoldlineError(
            f"Nothing was erased: that user has a memory in {missing[0]}, which is not there. "
            "Name the folder with --memory, or the setting `memory`."
        )
    conversations = store.conversations_of(person)
    erase.forget_all(store, conversations)
    folders |= {memory} if memory else set()
    erased = [Memories(Memory(folder)).erase(person) for folder in folders]
    remembered.drop_person(store, person)
    return len(conversations), any(erased)


def _erase_notes(
    store: Store, conversation: str, written: Sequence[Written], asked: Sequence[str]
) -> tuple[list[Path], list[Path]]:
    """Also drop what other conversations' views hold of its notes and threads."""
    from foldline.memory import Memory
    from foldline.memory._erase import erase as erase_notes
    from foldline.memory._people import Memories

    files = [Memories(Memory(each.folder)).of(each.person).shown for each in written]
    erased = {
        path: erase_notes(each, conversation)
        for path, each in {each.folder.path: each for each in files}.items()
    }
    lines = [f"Asked: {one_line(question, 160)}" for question in asked]
    lines += [line for each in erased.values() for line in each.lines]
    topics = [topic for each in erased.values() for topic in each.topics]
    if lines or topics:
        user = next((each.person for each in written if each.person.startswith(USER)), "")
        since = min((each.since for each in written), default=0)
        remembered.drop_quoting(store, user, since, _quoting(lines, topics))
    return list(erased), [path for path, each in erased.items() if each.in_history]


def _quoting(lines: Sequence[str], topics: Sequence[str]) -> Callable[[str], bool]:
    """A false match only makes a view anew."""
    starts = {_NO_LETTER.sub("", line)[:_LINE_LETTERS] for line in lines}
    starts |= {_NO_LETTER.sub("", topic)[:_TOPIC_LETTERS] for topic in topics}

    def quotes(text: str) -> bool:
        letters = _NO_LETTER.sub("", text)
        return any(start in letters for start in starts if start)

    return quotes
