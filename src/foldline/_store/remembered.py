"""Which memory folders each conversation wrote to, and the views that quote what it wrote."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from foldline._base import jsonutil
from foldline._base.plan import Fold
from foldline._store import codec
from foldline._store.store import Store

_BATCH_DECISIONS = 50


class Written(NamedTuple):
    person: str
    # The folder that the setting `memory` named.
    folder: str
    # No decision up to this id can quote it.
    since: int


def add(store: Store, conversation: str, person: str, folder: str) -> None:
    with store.db.writing() as db:
        db.execute(
            "INSERT INTO remembered VALUES (?, ?, ?, (SELECT coalesce(max(id), 0) FROM decisions))"
            " ON CONFLICT DO NOTHING",
            (conversation, person, codec.to_text(folder)),
        )


def add_unrecorded(store: Store, conversation: str, people: Iterable[str]) -> None:
    """Note that a conversation wrote to some folder, at some time."""
    with store.db.writing() as db:
        query = """INSERT INTO remembered VALUES (?, ?, '""', 0) ON CONFLICT DO NOTHING"""
        db.executemany(query, ((conversation, person) for person in people))


def of_conversation(store: Store, conversation: str) -> list[Written]:
    return _rows(store, "conversation", conversation)


def of_person(store: Store, person: str) -> list[Written]:
    return _rows(store, "person", person)


def drop_conversation(store: Store, conversation: str) -> None:
    with store.db.writing() as db:
        db.execute("DELETE FROM remembered WHERE conversation = ?", (conversation,))


def drop_person(store: Store, person: str) -> None:
    with store.db.writing() as db:
        db.execute("DELETE FROM remembered WHERE person = ?", (person,))


def drop_quoting(store: Store, end_user: str, since: int, quotes: Callable[[str], bool]) -> None:
    """Delete the later folds, notes and hidden rounds whose text `quotes` accepts."""
    for id, kind, body in _decisions(store, end_user, since):
        made = codec.decode_fold(body, id) if kind == "fold" else codec.decode_edit(body, id)
        hidden = None if isinstance(made, Fold) else made.hidden
        texts = [*made.brief] * made.personal if isinstance(made, Fold) else [made.note]
        texts += jsonutil.strings([hidden.items, hidden.answers]) if hidden else []
        if quotes("\n".join(texts)):
            with store.db.writing(durable=True) as db:
                db.execute("DELETE FROM decisions WHERE id = ?", (id,))
    for point, reply, body in _hidden_rounds(store, end_user):
        if quotes("\n".join(jsonutil.strings(jsonutil.loads(body)))):
            with store.db.writing(durable=True) as db:
                db.execute("DELETE FROM hidden WHERE point = ? AND reply = ?", (point, reply))
    store.db.purge()


def _decisions(store: Store, end_user: str, since: int) -> Iterator[tuple[int, str, str]]:
    while True:
        with store.db.reading() as db:
            rows = db.execute(
                "SELECT d.id, kind, body FROM decisions d WHERE d.id > ? AND ? = ("
                " SELECT end_user FROM points p JOIN conversations c ON c.id = p.conversation"
                f" WHERE p.id = d.point) ORDER BY d.id LIMIT {_BATCH_DECISIONS}",
                (since, end_user),
            ).fetchall()
        if not rows:
            return
        yield from rows
        since = rows[-1][0]


def _hidden_rounds(store: Store, end_user: str) -> list[tuple[str, str, str]]:
    """Those that used the memory's tools."""
    with store.db.reading() as db:
        return db.execute(
            "SELECT point, reply, body FROM conversations c JOIN hidden ON conversation = c.id"
            " WHERE end_user = ? AND body LIKE ?",
            (end_user, '%"memory_%'),
        ).fetchall()


def _rows(store: Store, column: str, value: str) -> list[Written]:
    with store.db.reading() as db:
        query = f"SELECT person, folder, since FROM remembered WHERE {column} = ?"
        rows = db.execute(query, (value,)).fetchall()
    return [Written(person, jsonutil.loads(folder), since) for person, folder, since in rows]
