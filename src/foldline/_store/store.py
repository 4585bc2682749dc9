"""What the engine keeps: histories, plans, hidden rounds, vectors and models' scales."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from types import ModuleType
from typing import Any, NamedTuple, ParamSpec, TypeVar

from foldline._base import jsonutil
from foldline._base.errors import Unavailable
from foldline._base.history import History
from foldline._base.plan import Edit, Fold, Hidden, Plan
from foldline._store import codec, tree
from foldline._store.address import Url, is_postgres
from foldline._store.database import Connection, Database, Interrupted
from foldline._store.sqlite import Sqlite

P = ParamSpec("P")
T = TypeVar("T")


class Stamp(NamedTuple):
    """The conditions that a plan was made under."""

    # The hash of the model, the limits and the frame.
    setup: str
    reserve: int
    # The hash of the system prompt and the tools.
    frame: str
    scale: float
    time: float
    person: str
    # The hash of the memory folder's path, or empty.
    memory: str

    def same_person(self, stored: "Stamp") -> bool:
        """An equal setup has the same prompt and memory. A migrated plan's person is its frame."""
        same = (self.person, self.memory) == (stored.person, stored.memory)
        return same or self.setup == stored.setup or self.frame == stored.person


class Recorded(NamedTuple):
    """The last plan on a history's chain."""

    plan: Plan
    stamp: Stamp
    # How many of the history's messages it was made for.
    seen: int
    # It was made for this very request.
    repeat: bool
    # How many calls its conversation has made.
    calls: int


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


def _resumed(method: Callable[P, T]) -> Callable[P, T]:
    """Once more if the database restarts under it. Only for what may safely be done twice."""

    @functools.wraps(method)
    def resumed(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return method(*args, **kwargs)
        except Interrupted:
            return method(*args, **kwargs)

    return resumed


class Store:
    def __init__(self, address: str) -> None:
        postgres = is_postgres(address)
        self.db: Database = _postgres().Postgres(address) if postgres else Sqlite(address)
        self.path = self.db.path

    @staticmethod
    def exists(address: str) -> bool:
        """Whether there is a store to read. Opening one makes it."""
        return _postgres().exists(address) if is_postgres(address) else os.path.exists(address)

    @staticmethod
    def shown(address: str) -> str:
        """An address without its password."""
        return _postgres().shown(Url.parse(address)) if is_postgres(address) else address

    def close(self) -> None:
        self.db.close()

    @_resumed
    def last_plan(self, history: History, now: Stamp | None = None) -> Recorded | None:
        setup, reserve = (now.setup, now.reserve) if now else ("", 0)
        with self.db.reading() as db:
            found = _nearest_plans(db, history)
            if not found:
                return None
            # A side request to another model must not draw the main line onto its own fold.
            recent = _previous_anchor(history)
            seen, exact, stamp, ids = max(
                found,
                key=lambda each: (
                    each.seen > recent and each.stamp.setup == setup,
                    each.seen > recent and now is not None and now.same_person(each.stamp),
                    each.seen,
                    each.exact,
                    each.seen == len(history) and each.stamp.reserve == reserve,
                    each.stamp.time,
                ),
            )
            repeat = exact and (seen, stamp.setup, stamp.reserve) == (len(history), setup, reserve)
            calls = tree.calls_at(db, history.points[seen - 1])
            return Recorded(_load(db, history, ids), stamp, seen, repeat, calls)

    @_resumed
    def record(
        self, history: History, plan: Plan, stamp: Stamp, *, wire: str, model: str, again: bool
    ) -> tree.Grown | None:
        """Store a history and its plan. None means that another writer planned it first.

        With `again`, the plan replaces the one recorded for the same request.
        """
        point, fold = history.points[-1], plan.fold
        hides = any(each and each.id is None for each in (fold, *plan.edits.values()))
        with self.db.writing(durable=hides) as db:
            taken = db.execute(
                "SELECT 1 FROM plans WHERE point = ? AND setup = ? AND reserve = ?",
                (point, stamp.setup, stamp.reserve),
            ).fetchone()
            if taken and not again:
                return None
            grown = tree.grow(db, history, wire, model, stamp.time)
            ids = _save(db, history, plan, grown.conversation)
            last_reply = history.anchor
            reusable = last_reply >= (fold.reach if fold else 0)
            db.execute(
                "INSERT INTO plans"
                " (point, setup, reserve, frame, scale, time, person, memory, anchor, decisions)"
                " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
                " ON CONFLICT (point, setup, reserve) DO UPDATE SET frame = excluded.frame,"
                " scale = excluded.scale, time = excluded.time, anchor = excluded.anchor,"
                " decisions = excluded.decisions, person = excluded.person,"
                " memory = excluded.memory",
                (
                    point,
                    *stamp,
                    history.points[last_reply] if reusable else None,
                    codec.to_text(ids),
                ),
            )
            return grown

    @_resumed
    def times(self, history: History, now: float) -> list[float]:
        """When each message was first seen."""
        with self.db.reading() as db:
            known = tree.known_length(db, history)
            query = tree.ANCESTORS + "SELECT time FROM chain ORDER BY back DESC"
            rows = db.execute(query, (history.points[known - 1],)) if known else ()
            return [time for (time,) in rows] + [now] * (len(history) - known)

    @_resumed
    def originals(self, name: str) -> tuple[str, list[Any], list[float]]:
        """The wire, the messages and their times, up to a point or a conversation's head."""
        with self.db.reading() as db:
            conversation, point = tree.resolve(db, name)
            query = "SELECT wire FROM conversations WHERE id = ?"
            (wire,) = db.execute(query, (conversation,)).fetchone()
            rows = db.execute(
                tree.ANCESTORS
                + "SELECT body, time FROM chain JOIN messages ON key = message ORDER BY back DESC",
                (point,),
            ).fetchall()
        return wire, [jsonutil.loads(body) for body, _ in rows], [time for _, time in rows]

    @_resumed
    def end_user(self, name: str) -> str:
        with self.db.reading() as db:
            query = "SELECT end_user FROM conversations WHERE id = ?"
            return str(db.execute(query, (tree.resolve(db, name)[0],)).fetchone()[0])

    def conversations_of(self, user: str) -> list[str]:
        with self.db.reading() as db:
            query = "SELECT id FROM conversations WHERE end_user = ? ORDER BY started DESC"
            return [id for (id,) in db.execute(query, (user,))]

    @_resumed
    def save_hidden(self, point: str, reply: str, conversation: str, hidden: Hidden) -> None:
        with self.db.writing(durable=True) as db:
            db.execute(
                "INSERT INTO hidden VALUES (?, ?, ?, ?) ON CONFLICT (point, reply)"
                " DO UPDATE SET conversation = excluded.conversation, body = excluded.body",
                (point, reply, conversation, codec.encode(hidden)),
            )

    @_resumed
    def hidden_at(self, points: Sequence[str]) -> dict[tuple[str, str], Hidden]:
        """The hidden rounds of replies to these points, by point and reply."""
        with self.db.reading() as db:
            query = "SELECT point, reply, body FROM hidden WHERE point = ANY(?)"
            rows = db.execute(query, (list(points),))
            return {(point, reply): codec.decode_hidden(body) for point, reply, body in rows}

    def vectors(self, keys: Sequence[str], model: str) -> dict[str, bytes]:
        with self.db.reading() as db:
            rows = db.execute(
                "SELECT message, vector FROM vectors WHERE model = ? AND message = ANY(?)",
                (codec.to_name(model), list(keys)),
            )
            return dict(rows.fetchall())

    def lacking_vectors(self, keys: Sequence[str], model: str) -> list[str]:
        with self.db.reading() as db:
            rows = db.execute(
                "SELECT key FROM messages m WHERE key = ANY(?)"
                " AND NOT EXISTS (SELECT 1 FROM vectors WHERE message = m.key AND model = ?)",
                (list(keys), codec.to_name(model)),
            )
            lacking = {key for (key,) in rows}
        return [key for key in keys if key in lacking]

    def save_vectors(self, vectors: Mapping[str, bytes], model: str) -> None:
        """One whose message has been forgotten meanwhile is dropped."""
        with self.db.writing() as db:
            db.executemany(
                "INSERT INTO vectors SELECT key, ?, ? FROM messages WHERE key = ?"
                " ON CONFLICT (message, model) DO UPDATE SET vector = excluded.vector",
                ((codec.to_name(model), vector, key) for key, vector in vectors.items()),
            )

    def scale(self, model: str) -> float:
        with self.db.reading() as db:
            query = "SELECT scale FROM models WHERE name = ?"
            row = db.execute(query, (codec.to_name(model),)).fetchone()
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
        with self.db.reading() as db:
            rows = db.execute(
                "SELECT c.id, c.parent, wire, model, length, calls,"
                " (SELECT count(*) FROM points p JOIN decisions d ON d.point = p.id"
                "  WHERE p.conversation = c.id AND kind = 'fold'), updated, body"
                " FROM conversations c JOIN messages ON key = opening ORDER BY updated DESC"
            ).fetchall()
        return [
            row._replace(opening=jsonutil.loads(row.opening))
            for row in map(Conversation._make, rows)
        ]

    def resolve(self, name: str) -> str:
        """The conversation that an id or a point stands for."""
        with self.db.reading() as db:
            return tree.resolve(db, name)[0]


def _postgres() -> ModuleType:
    try:
        from foldline._store import postgres
    except ImportError:
        raise Unavailable("A PostgreSQL store needs: pip install 'foldline[postgres]'") from None
    return postgres


class _Found(NamedTuple):
    seen: int
    # The history holds the request's whole point, and not just its last reply.
    exact: bool
    stamp: Stamp
    decisions: str


def _previous_anchor(history: History) -> int:
    """The index of the reply before the last one, or -1."""
    replies = (
        i
        for i in reversed(range(history.anchor))
        if history.messages[i].role == "assistant" != history.messages[i + 1].role
    )
    return next(replies, -1)


def _nearest_plans(db: Connection, history: History) -> list[_Found]:
    """The plans of the last two calls or, failing those, the nearest ones further back."""
    recent = max(_previous_anchor(history), 0)
    if found := _plans_in(db, history, range(recent, len(history))):
        return found
    stop = tree.known_length(db, history)
    start = max(min(recent, stop - 1), 0)
    while stop and not (found := _plans_in(db, history, range(start, stop))):
        start, stop = max(start - 2 * (stop - start), 0), start
    return found


def _plans_in(db: Connection, history: History, span: range) -> list[_Found]:
    lengths = {history.points[i]: i + 1 for i in span}
    rows = db.execute(
        "SELECT point, anchor, decisions, setup, reserve, frame, scale, time, person, memory"
        " FROM plans WHERE point = ANY(?1) OR anchor = ANY(?1)",
        (list(lengths),),
    )
    return [
        _Found(lengths.get(point) or lengths[anchor], point in lengths, Stamp(*stamp), ids)
        for point, anchor, ids, *stamp in sorted(rows, key=itemgetter(0, 3, 4))
    ]


def _load(db: Connection, history: History, ids: str) -> Plan:
    query = "SELECT id, point, kind, position, body FROM decisions WHERE id = ANY(?) ORDER BY id"
    rows = db.execute(query, (listed,)) if (listed := jsonutil.loads(ids)) else ()
    fold, edits = None, {}
    for id, point, kind, position, body in rows:
        if position >= len(history) or history.points[position] != point:
            continue  # An edit to a temporary message that has since changed.
        if kind == "fold":
            fold = codec.decode_fold(body, id)
        else:
            edits[position] = codec.decode_edit(body, id)
    return Plan(fold, edits)


def _save(db: Connection, history: History, plan: Plan, conversation: str) -> list[int]:
    """The ids of a plan's decisions, storing those that have no row."""
    decisions: list[tuple[int, Fold | Edit]] = sorted(plan.edits.items())
    decisions += [(plan.fold.reach, plan.fold)] if plan.fold else []
    # A `forget` may have come between loading a decision and now.
    query = "SELECT id FROM decisions WHERE id = ANY(?)"
    loaded = [decision.id for _, decision in decisions if decision.id]
    stored = {id for (id,) in db.execute(query, (loaded,))} if loaded else ()
    ids = []
    for position, decision in decisions:
        if decision.id is not None and decision.id in stored:
            ids.append(decision.id)
            continue
        kind = "fold" if isinstance(decision, Fold) else "edit"
        [(id,)] = db.execute(
            "INSERT INTO decisions (point, kind, position, body) VALUES (?, ?, ?, ?) RETURNING id",
            (history.points[position], kind, position, codec.encode(decision)),
        ).fetchall()
        ids.append(id)
        if isinstance(decision, Edit) and decision.hidden:
            # Conversations may share a request. Only the reply says whose these rounds are.
            asked = next(
                i for i in range(position, -1, -1) if history.messages[i].role != "assistant"
            )
            db.execute(
                "UPDATE hidden SET conversation = ? WHERE point = ? AND body = ?",
                (conversation, history.points[asked], codec.encode(decision.hidden)),
            )
    return ids
