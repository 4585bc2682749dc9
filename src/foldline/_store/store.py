"""Open or copy a store, and the transactions that a request needs."""

import functools
import os
from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import islice
from types import ModuleType
from typing import Any, NamedTuple, ParamSpec, TypeVar

from foldline._base import cache, jsonutil
from foldline._base.errors import FoldlineError, Unavailable
from foldline._base.extras import missing_extra
from foldline._base.history import History
from foldline._base.lineage import WHOLE, Lineage
from foldline._base.plan import Edit, Hidden, Plan
from foldline._store import codec, histories, links, outputs, plans, replies
from foldline._store.database import Connection, Database, Interrupted, Url, is_postgres, tables
from foldline._store.plans import Recorded, Stamp
from foldline._store.sqlite import Sqlite

P = ParamSpec("P")
T = TypeVar("T")

_BATCH_ROWS = 100
_CHECKPOINT = 128


class Conversation(NamedTuple):
    id: str
    parent: str | None
    wire: str
    model: str
    messages: int
    calls: int
    folds: int
    updated: float
    # Its first user message, as the client sent it.
    opening: Any


def _retried(method: Callable[P, T]) -> Callable[P, T]:
    """Retry once if the connection breaks. Only for idempotent methods."""

    @functools.wraps(method)
    def retried(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return method(*args, **kwargs)
        except Interrupted:
            return method(*args, **kwargs)

    return retried


class Store:
    """Only this package may write SQL. Its other modules hold the queries of further tables."""

    def __init__(self, address: str) -> None:
        postgres = is_postgres(address)
        self.db: Database = _postgres().Postgres(address) if postgres else Sqlite(address)
        self.path = self.db.path
        # By conversation: a title to show in place of its first words. It is not stored.
        self.given_titles: dict[str, str] = {}
        # Stands for this store in the shared cache.
        self._token = object()

    @staticmethod
    def exists(address: str) -> bool:
        """Whether there is a store to read. Opening a store creates it."""
        return _postgres().exists(address) if is_postgres(address) else os.path.exists(address)

    @staticmethod
    def shown(address: str) -> str:
        """An address without its password."""
        return _postgres().shown(Url.parse(address)) if is_postgres(address) else address

    def close(self) -> None:
        self.db.close()

    @_retried
    def rows(self, query: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """The result of one query, in a transaction of its own."""
        with self.db.reading() as db:
            return db.execute(query, parameters).fetchall()

    def row(self, query: str, parameters: Sequence[Any] = ()) -> Any:
        return next(iter(self.rows(query, parameters)), None)

    @_retried
    def last_plan(self, history: History, now: Stamp | None = None) -> Recorded | None:
        with self.db.reading() as db:
            return plans.last(db, history, now)

    @_retried
    def record(
        self,
        history: History,
        plan: Plan,
        stamp: Stamp,
        *,
        wire: str,
        model: str,
        again: bool,
        lineage: Lineage = WHOLE,
    ) -> histories.Grown | None:
        """Store a history and its plan. None means that another writer planned it first.

        With `again`, the plan replaces the one recorded for the same request.
        """
        # A note hides nothing, so a power cut that loses one costs only a cache miss.
        edits = (e for e in plan.edits.values() if e.id is None and e != Edit(e.size, note=e.note))
        hides = any(edits) or (plan.fold is not None and plan.fold.id is None)
        with self.db.writing(durable=hides) as db:
            if not again and plans.exists(db, history, stamp):
                return None
            grown = grow(db, history, lineage, wire, model, stamp.time, stamp.person)
            plans.save(db, history, plan, stamp, grown.conversation)
            return grown

    @_retried
    def times(self, history: History, now: float) -> list[float]:
        """When each message was first seen."""
        with self.db.reading() as db:
            known = histories.known_length(db, history)
            # A chat asks at every turn, so the times up to a checkpoint are cached. Its own time
            # is in the key: that changes if the history is erased and sent again.
            start = max(known - 1, 0) // _CHECKPOINT * _CHECKPOINT
            points = list(history.points[start:known])
            query = "SELECT id, time FROM points WHERE id = ANY(?)"
            found = dict(db.execute(query, (points,)).fetchall())
            times = [found.get(point, now) for point in points]
            if start:
                key = self._token, points[0], times[0]
                times[:1] = cache.get(key, 32 * start, histories.times_to, db, points[0])
            return times + [now] * (len(history) - len(times))

    @_retried
    def originals(self, name: str) -> tuple[str, list[Any], list[float]]:
        """The wire, the messages and their times, up to a point or a conversation's head."""
        with self.db.reading() as db:
            wire = _column(db, "wire", name)
            rows = db.execute(
                histories.ANCESTORS
                + "SELECT body, time FROM chain JOIN messages ON key = message ORDER BY back DESC",
                (histories.resolve(db, name)[1],),
            ).fetchall()
        return wire, [jsonutil.loads(body) for body, _ in rows], [time for _, time in rows]

    @_retried
    def end_user(self, name: str) -> str:
        with self.db.reading() as db:
            return _column(db, "end_user", name)

    def model_of(self, name: str) -> str:
        with self.db.reading() as db:
            return _column(db, "model", name)

    def holds(self, point: str) -> bool:
        with self.db.reading() as db:
            return histories.is_stored(db, point)

    def conversation_of(self, history: History) -> str:
        """The conversation that a history continues. Empty for an opening, which many may share."""
        with self.db.reading() as db:
            known = histories.known_length(db, history)
            replied = any(each.role == "assistant" for each in history.messages[: known + 1])
            return histories.resolve(db, history.points[known - 1])[0] if known and replied else ""

    def conversations_of(self, user: str) -> list[str]:
        query = "SELECT id FROM conversations WHERE end_user = ? ORDER BY started DESC"
        return [id for (id,) in self.rows(query, (user,))]

    @_retried
    def save_hidden(self, point: str, reply: str, conversation: str, hidden: Hidden) -> None:
        with self.db.writing(durable=True) as db:
            db.execute(
                "INSERT INTO hidden VALUES (?, ?, ?, ?) ON CONFLICT (point, reply)"
                " DO UPDATE SET conversation = excluded.conversation, body = excluded.body",
                (point, reply, conversation, codec.encode(hidden)),
            )

    def hidden_at(self, points: Sequence[str]) -> dict[tuple[str, str], Hidden]:
        """The hidden rounds of replies to these points, by point and reply."""
        query = "SELECT point, reply, body FROM hidden WHERE point = ANY(?)"
        rows = self.rows(query, (list(points),))
        return {(point, reply): codec.decode_hidden(body) for point, reply, body in rows}

    @_retried
    def save_reply(
        self,
        id: str,
        reply: replies.Reply,
        place: replies.Place,
        items: Sequence[Any],
        keys: Sequence[str],
    ) -> None:
        with self.db.writing(durable=True) as db:
            replies.save(db, id, reply, place, items, keys)

    @_retried
    def reply(self, id: str) -> tuple[replies.Reply, list[Any]] | None:
        with self.db.reading() as db:
            return replies.load(db, id)

    def scale(self, model: str) -> float:
        query = "SELECT scale FROM models WHERE name = ?"
        row = self.row(query, (codec.to_name(model),))
        return float(row[0]) if row else 1.0

    def save_scale(self, model: str, scale: float) -> None:
        with self.db.writing() as db:
            db.execute(
                "INSERT INTO models VALUES (?, ?)"
                " ON CONFLICT (name) DO UPDATE SET scale = excluded.scale",
                (codec.to_name(model), scale),
            )

    def conversations(self) -> list[Conversation]:
        """The newest first."""
        rows = self.rows(
            "SELECT c.id, c.parent, wire, model, length, calls,"
            " (SELECT count(*) FROM points p JOIN decisions d ON d.point = p.id"
            "  WHERE p.conversation = c.id AND kind = 'fold'), updated, body"
            " FROM conversations c JOIN messages ON key = opening ORDER BY updated DESC"
        )
        return [
            row._replace(opening=jsonutil.loads(row.opening))
            for row in map(Conversation._make, rows)
        ]

    def head(self, conversation: str) -> str:
        """The point of a conversation's latest request."""
        with self.db.reading() as db:
            return histories.resolve(db, conversation)[1]

    def resolve(self, name: str) -> str:
        """The conversation that an id or a point stands for."""
        with self.db.reading() as db:
            return histories.resolve(db, name)[0]


def grow(
    db: Connection, history: History, lineage: Lineage, wire: str, model: str, now: float, who: str
) -> histories.Grown:
    """Store a history, with its links and the outputs that it names."""
    links.check(db, history, lineage)
    named = outputs.newly_named(db, history)
    grown = histories.grow(db, history, wire, model, now, who)
    outputs.adopt(db, named, grown.conversation)
    links.save(db, lineage, grown.conversation, who)
    return grown


def copy(source: Store, target: Store) -> int:
    """Copy one snapshot atomically, keeping every id. Returns the count of conversations."""
    with source.db.reading() as old, target.db.writing(durable=True) as new:
        if any(new.execute(f"SELECT 1 FROM {table} LIMIT 1").fetchone() for table in tables()):
            raise FoldlineError(
                f"{target.path} is not empty, and a store is copied only to a new one."
            )
        for table in tables():
            with closing(old.stream(f"SELECT * FROM {table}")) as rows:
                while batch := list(islice(rows, _BATCH_ROWS)):
                    places = ", ".join("?" * len(batch[0]))
                    new.executemany(f"INSERT INTO {table} VALUES ({places})", batch)
        new.resume_ids()
        return int(new.execute("SELECT count(*) FROM conversations").fetchone()[0])


def _postgres() -> ModuleType:
    try:
        from foldline._store import postgres
    except ImportError:
        raise Unavailable(missing_extra("A PostgreSQL store", "postgres")) from None
    return postgres


def _column(db: Connection, column: str, name: str) -> str:
    """A column of the conversation that an id or a point stands for."""
    query = f"SELECT {column} FROM conversations WHERE id = ?"
    return str(db.execute(query, (histories.resolve(db, name)[0],)).fetchone()[0])
