"""Threads: summaries from different conversations that are about the same work."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from foldline._base import jsonutil
from foldline._store.codec import to_name, to_text
from foldline._store.histories import is_stored
from foldline._store.store import Store


class ThreadPart(NamedTuple):
    """What matching needs of one summary in a thread."""

    id: int
    thread: int
    conversation: str
    point: str
    start: int
    # The search terms of its questions, a line for each question.
    terms: str


class NewPart(NamedTuple):
    point: str
    start: int
    # The hash of the memory folder's path.
    folder: str
    time: float
    questions: Sequence[str]
    terms: str
    summary: str
    # The embeddings model, and its mean vector for the questions.
    model: str
    vector: bytes | None


def add(store: Store, part: NewPart, thread: int | None, replaces: Sequence[int]) -> None:
    """Without `thread`, start a new one. Nothing is saved at a point that has been forgotten."""
    with store.db.writing() as db:
        if not is_stored(db, part.point):
            return
        if thread is None:
            query = "SELECT coalesce(max(thread), 0) + 1 FROM thread_parts"
            (thread,) = db.execute(query).fetchone()
        db.execute("DELETE FROM thread_parts WHERE id = ANY(?)", (list(replaces),))
        texts = to_text(part.questions), part.terms, to_text(part.summary), to_name(part.model)
        db.execute(
            "INSERT INTO thread_parts"
            " (thread, point, start, folder, time, questions, terms, summary, model, vector)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            (thread, part.point, part.start, part.folder, part.time, *texts, part.vector),
        )


def parts(store: Store, folders: Sequence[str], most: int) -> list[ThreadPart]:
    """The newest first. The conversation is joined in, since a fork may inherit a point."""
    rows = store.rows(
        "SELECT t.id, thread, conversation, point, start, terms FROM thread_parts t"
        " JOIN points p ON p.id = point WHERE folder = ANY(?) ORDER BY t.id DESC LIMIT ?",
        (list(folders), most),
    )
    return list(map(ThreadPart._make, rows))


def first_questions(store: Store, conversation: str) -> list[str]:
    """The question that heads each of a conversation's parts, where a view shows them."""
    query = "SELECT questions FROM thread_parts JOIN points p ON p.id = point"
    query += " WHERE conversation = ?"
    return [jsonutil.loads(asked)[0] for (asked,) in store.rows(query, (conversation,))]


def summaries(store: Store, ids: Sequence[int], most: int) -> list[tuple[float, str, str]]:
    """The time, the first question and the summary of these parts, the newest first."""
    rows = store.rows(
        "SELECT time, questions, summary FROM thread_parts WHERE id = ANY(?)"
        " ORDER BY time DESC, id DESC LIMIT ?",
        (list(ids), most),
    )
    return [(time, jsonutil.loads(asked)[0], jsonutil.loads(text)) for time, asked, text in rows]


def vectors(store: Store, ids: Sequence[int], model: str) -> dict[int, list[bytes]]:
    """The vectors of these parts, by thread."""
    groups = defaultdict[int, list[bytes]](list)
    for thread, vector in store.rows(
        "SELECT thread, vector FROM thread_parts"
        " WHERE id = ANY(?) AND model = ? AND vector IS NOT NULL",
        (list(ids), to_name(model)),
    ):
        groups[thread].append(bytes(vector))
    return groups
