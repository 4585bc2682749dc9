"""The plan made for each request, and the decisions (folds and edits) that plans share."""

from operator import itemgetter
from typing import NamedTuple

from foldline._base import jsonutil
from foldline._base.history import History
from foldline._base.plan import Edit, Fold, Plan
from foldline._store import codec, histories
from foldline._store.database import Connection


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
    # The hash of the memory folder's path and the project, or empty.
    memory: str

    def same_person(self, stored: "Stamp") -> bool:
        """An equal setup implies the same person. Migrated plans hold their frame as the person."""
        same = (self.person, self.memory) == (stored.person, stored.memory)
        return same or self.setup == stored.setup or self.frame == stored.person


class Recorded(NamedTuple):
    """The last plan on a history's chain."""

    plan: Plan
    stamp: Stamp
    # How many of the history's messages it was made for.
    seen: int
    # It was made for exactly this request.
    repeat: bool
    # How many calls its conversation has made.
    calls: int


class _Candidate(NamedTuple):
    seen: int
    # The history contains the whole request that it was made for, not just its last reply.
    exact: bool
    stamp: Stamp
    decisions: str


def last(db: Connection, history: History, now: Stamp | None) -> Recorded | None:
    """The stored plan that a new plan for this history should continue from."""
    if not (found := _nearest_plans(db, history)):
        return None
    setup, reserve = (now.setup, now.reserve) if now else ("", 0)
    # Prefer a recent plan with the same setup, so that a side request to another model does not
    # impose its fold on the main conversation.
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
    calls = histories.calls_at(db, history.points[seen - 1])
    if not _is_whole(db, ids):
        return Recorded(Plan(), stamp, 0, repeat, calls)
    return Recorded(load(db, history, ids), stamp, seen, repeat, calls)


def exists(db: Connection, history: History, stamp: Stamp) -> bool:
    query = "SELECT 1 FROM plans WHERE point = ? AND setup = ? AND reserve = ?"
    return bool(db.execute(query, (history.points[-1], stamp.setup, stamp.reserve)).fetchone())


def save(db: Connection, history: History, plan: Plan, stamp: Stamp, conversation: str) -> None:
    ids = _save_decisions(db, history, plan, conversation)
    # A later request finds the plan by its last reply too, unless the fold reaches past that.
    reusable = history.anchor >= (plan.fold.reach if plan.fold else 0)
    anchor = history.points[history.anchor] if reusable else None
    db.execute(
        "INSERT INTO plans"
        " (point, setup, reserve, frame, scale, time, person, memory, anchor, decisions)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        " ON CONFLICT (point, setup, reserve) DO UPDATE SET frame = excluded.frame,"
        " scale = excluded.scale, time = excluded.time, anchor = excluded.anchor,"
        " decisions = excluded.decisions, person = excluded.person, memory = excluded.memory",
        (history.points[-1], *stamp, anchor, codec.to_text(ids)),
    )


def load(db: Connection, history: History, ids: str) -> Plan:
    """The plan made of these decisions, given as a JSON list of ids."""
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


def _is_whole(db: Connection, ids: str) -> bool:
    """`forget` deletes other conversations' decisions too, if they hold what it erases."""
    listed = jsonutil.loads(ids)
    query = "SELECT count(*) FROM decisions WHERE id = ANY(?)"
    return not listed or db.execute(query, (listed,)).fetchone()[0] == len(listed)


def _previous_anchor(history: History) -> int:
    """The index of the reply before the last one, or -1."""
    replies = (
        i
        for i in reversed(range(history.anchor))
        if history.messages[i].role == "assistant" != history.messages[i + 1].role
    )
    return next(replies, -1)


def _nearest_plans(db: Connection, history: History) -> list[_Candidate]:
    """The plans of the last two calls or, failing those, the nearest ones further back."""
    recent = max(_previous_anchor(history), 0)
    if found := _plans_in(db, history, range(recent, len(history))):
        return found
    stop = histories.known_length(db, history)
    start = max(min(recent, stop - 1), 0)
    while stop and not (found := _plans_in(db, history, range(start, stop))):
        start, stop = max(start - 2 * (stop - start), 0), start
    return found


def _plans_in(db: Connection, history: History, span: range) -> list[_Candidate]:
    lengths = {history.points[i]: i + 1 for i in span}
    rows = db.execute(
        "SELECT point, anchor, decisions, setup, reserve, frame, scale, time, person, memory"
        " FROM plans WHERE point = ANY(?1) OR anchor = ANY(?1)",
        (list(lengths),),
    )
    return [
        _Candidate(lengths.get(point) or lengths[anchor], point in lengths, Stamp(*stamp), ids)
        for point, anchor, ids, *stamp in sorted(rows, key=itemgetter(0, 3, 4))
    ]


def _save_decisions(db: Connection, history: History, plan: Plan, conversation: str) -> list[int]:
    """Store the decisions that have no row yet, and return the ids of all."""
    decisions: list[tuple[int, Fold | Edit]] = sorted(plan.edits.items())
    decisions += [(plan.fold.reach, plan.fold)] if plan.fold else []
    # A `forget` may have deleted a decision since it was loaded.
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
            # Conversations may share a request, so only the reply shows which owns these rounds.
            asked = next(
                i for i in range(position, -1, -1) if history.messages[i].role != "assistant"
            )
            db.execute(
                "UPDATE hidden SET conversation = ? WHERE point = ? AND body = ?",
                (conversation, history.points[asked], codec.encode(decision.hidden)),
            )
    return ids
