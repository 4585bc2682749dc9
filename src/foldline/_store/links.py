"""The look-ups that link a history to a stored one. None takes longer in a larger store."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from foldline._base import jsonutil
from foldline._base.errors import Unavailable
from foldline._base.history import History
from foldline._base.lineage import Lineage, Link
from foldline._fold.lineage.evidence import MOST_PLACES, Place
from foldline._fold.lineage.handover import Fingerprint
from foldline._store import histories
from foldline._store.codec import to_text
from foldline._store.database import Connection

if TYPE_CHECKING:
    from foldline._store.store import Store

_MOST_ROWS = 32
_SERVED = (
    "(EXISTS (SELECT 1 FROM plans WHERE point = p.id AND person = ?1)"
    " OR EXISTS (SELECT 1 FROM plans WHERE anchor = p.id AND person = ?1))"
)


class Erased(Unavailable):
    """No view may be sent, since it would hold erased text."""


class LinkReader:
    """One snapshot of the store, as far as it belongs to an end user and a person."""

    def __init__(self, db: Connection, user: str, person: str) -> None:
        self._db, self._user, self._person = db, user, person

    def known_length(self, history: History) -> int:
        return histories.known_length(self._db, history)

    def places(self, keys: Sequence[str]) -> dict[str, list[Place]]:
        """Where each message is stored. Common messages are left out."""
        found: dict[str, list[Place]] = {key: [] for key in keys}
        if not found:
            return found
        each = "SELECT * FROM (SELECT id, message, conversation FROM points WHERE message = ?{0}"
        each += f" LIMIT {MOST_PLACES + 1}) AS k{{0}}"
        union = " UNION ALL ".join(each.format(n + 2) for n in range(len(found)))
        rows = self._db.execute(
            f"SELECT message, conversation, end_user, {_SERVED} FROM ({union}) AS p"
            " JOIN conversations c ON c.id = conversation",
            (self._person, *found),
        )
        counts = dict.fromkeys(found, 0)
        for key, conversation, user, served in rows:
            counts[key] += 1
            if user == self._user:
                found[key].append(Place(conversation, bool(served)))
        return {key: found[key] for key in found if counts[key] <= MOST_PLACES}

    def head(self, conversation: str) -> str:
        return histories.resolve(self._db, conversation)[1]

    def is_head(self, point: str) -> bool:
        query = "SELECT 1 FROM conversations WHERE head = ? LIMIT 1"
        return bool(self._db.execute(query, (point,)).fetchone())

    def trims(self, conversation: str) -> bool:
        query = "SELECT 1 FROM trimmed WHERE conversation = ?"
        return bool(self._db.execute(query, (conversation,)).fetchone())

    def served(self, points: Sequence[str]) -> bool:
        """Whether this person has sent a history that held one of these points."""
        query = f"SELECT 1 FROM points p WHERE id = ANY(?2) AND {_SERVED} LIMIT 1"
        return bool(self._db.execute(query, (self._person, list(points))).fetchone())

    def forks(self, points: Sequence[str]) -> bool:
        """Whether histories go on in more than one way from any of these points."""
        query = "SELECT 1 FROM points p WHERE id = ANY(?)"
        query += " AND EXISTS (SELECT 1 FROM points WHERE parent = p.id LIMIT 1 OFFSET 1)"
        return bool(points and self._db.execute(query, (list(points),)).fetchone())

    def first_request(self, points: Sequence[str]) -> int | None:
        """The length of the shortest request that ended at one of a history's first points."""
        query = "SELECT id FROM points p WHERE id = ANY(?)"
        query += " AND EXISTS (SELECT 1 FROM plans WHERE point = p.id)"
        ends = {id for (id,) in self._db.execute(query, (list(points),))}
        return next((i + 1 for i, point in enumerate(points) if point in ends), None)

    def ancestors(self, point: str, most: int) -> list[tuple[str, Any]]:
        """The last points of a history, each with its message, oldest first."""
        rows = self._db.execute(
            "WITH RECURSIVE chain (id, parent, message, back) AS ("
            " SELECT id, parent, message, 1 FROM points WHERE id = ? UNION ALL"
            " SELECT p.id, p.parent, p.message, back + 1"
            " FROM points p JOIN chain ON p.id = chain.parent WHERE back < ?)"
            " SELECT id, body FROM chain JOIN messages ON key = message ORDER BY back DESC",
            (point, most),
        )
        return [(id, body) for id, body in rows]

    def links(self, summary: str) -> list[Link]:
        query = "SELECT summary, through, base FROM links WHERE summary = ? AND person = ? LIMIT ?"
        return [Link(*row) for row in self._db.execute(query, (summary, self._person, _MOST_ROWS))]

    def summaries(self, hashes: Collection[str]) -> list[str]:
        """The points of the requests whose summaries are made of these sentences."""
        rows = self._db.execute(
            "SELECT point, sentences FROM handovers WHERE mark = ANY(?) LIMIT ?",
            ([self._user + each for each in hashes], _MOST_ROWS + 1),
        ).fetchall()
        if len(rows) > _MOST_ROWS:
            return []
        return sorted({at for at, each in rows if Fingerprint(jsonutil.loads(each)).is_in(hashes)})


@contextmanager
def reading(store: "Store", user: str, person: str) -> Iterator[LinkReader]:
    with store.db.reading() as db:
        yield LinkReader(db, user, person)


def save_summary(store: "Store", history: History, summary: Fingerprint) -> None:
    point, sentences = history.points[-1], to_text(summary.sentences)
    with store.db.writing(durable=True) as db:
        if histories.is_stored(db, point):
            db.executemany(
                "INSERT INTO handovers VALUES (?, ?, ?)"
                " ON CONFLICT (mark, point) DO UPDATE SET sentences = excluded.sentences",
                [(history.user + mark, point, sentences) for mark in summary.marks],
            )


def check(db: Connection, history: History, lineage: Lineage) -> None:
    """Refuse to store again what was restored from a conversation that is now erased."""
    # The last one is left out: it may be a summariser's request, stored with its instruction.
    last = max(lineage.restored, default=0) - bool(lineage.link)
    if lineage.restored and not histories.is_stored(db, history.points[max(last, 0)]):
        raise Erased("The conversation was erased during this request. Send it again.")


def save(db: Connection, lineage: Lineage, conversation: str, person: str) -> None:
    if lineage.cut and lineage.cut.cause != "compacted":
        db.execute("INSERT INTO trimmed VALUES (?) ON CONFLICT DO NOTHING", (conversation,))
    if link := lineage.link:
        db.execute(
            "INSERT INTO links VALUES (?, ?, ?, ?)"
            " ON CONFLICT (summary, person, through) DO UPDATE SET base = excluded.base",
            (link.summary, person, link.through, link.base),
        )
        # The summariser's request holds the conversation as text, so it must be erased with it.
        db.execute(
            "UPDATE labels SET launcher = ?1 WHERE launcher IS NULL AND conversation IN"
            " (SELECT c.id FROM points p JOIN conversations c ON c.id = p.conversation"
            "  WHERE p.id = ANY(?2)"
            "  AND started > (SELECT started FROM conversations WHERE id = ?1))",
            (conversation, list(link.written_at)),
        )
