"""One call: its history beside its view, and the originals behind its handles."""

from foldline._base import jsonutil
from foldline._base.errors import NotFound
from foldline._base.history import History, look_up, look_up_images, original
from foldline._base.jsonutil import Json
from foldline._base.plan import Fold, Plan
from foldline._engine import Core
from foldline._engine.billing.frames import difference
from foldline._serve.inspector import fates, histories
from foldline._serve.inspector.conversation import calls_of, describe
from foldline._serve.inspector.query import Query
from foldline._store import Store, codec
from foldline._wire import WIRES

_PAGE = 200_000
_MOST_IMAGES = 8


def call(core: Core, query: Query) -> Json:
    store, id, number = core.store, query.text("id"), query.number("n")
    about = describe(store, id)
    calls = [row for row in calls_of(store, id) if row["point"]]
    if not 1 <= number <= len(calls):
        raise NotFound(f"There is no call {number}; this conversation has {len(calls):,}.")
    row = calls[number - 1]
    wire, history, _ = histories.up_to(store, row["point"], row["length"])
    plan = _plan(store, row["id"], history)
    folds = [n for n, each in enumerate(calls, 1) if each["fold"]]
    if row["broke"] and row["broke"]["cause"] == "message":
        row["broke"] |= _edit(store, row["broke"], history)
    hidden = store.hidden_at([row["point"]]).values() if row["kind"] == "recall" else ()
    return {
        "conversation": about,
        "number": number,
        "count": len(calls),
        "folds": folds,
        "call": row,
        "fold": plan.fold and _fold(plan.fold, max((n for n in folds if n <= number), default=0)),
        "messages": fates.of(wire, history, plan, row["window_tokens"]),
        "recalled": [each.recalled for each in hidden],
    }


def original_of(core: Core, query: Query) -> Json:
    """A page of the original that a handle names, in the history up to a point."""
    wire, items, _ = core.store.originals(query.text("point"))
    messages, name = [WIRES[wire].read(raw) for raw in items], query.text("handle")
    text, offset = look_up(messages, name), query.number("offset")
    # An image that a message only links to has no data, and is never fetched.
    images = [messages[i].attachments[at].data for i, at in look_up_images(messages, name)]
    return {
        "text": text[offset : offset + _PAGE],
        "length": len(text),
        "next": offset + _PAGE,
        "images": [] if offset else list(filter(None, images))[:_MOST_IMAGES],
    }


def _plan(store: Store, call: int, history: History) -> Plan:
    with store.db.reading() as db:
        found = db.execute("SELECT decisions FROM calls WHERE id = ?", (call,)).fetchone()
        if not found or not (ids := jsonutil.loads(found[0] or "[]")):
            return Plan()
        rows = db.execute(
            "SELECT id, kind, position, body FROM decisions WHERE id = ANY(?) AND position < ?",
            (ids, len(history)),
        ).fetchall()
    folds = (codec.decode_fold(body, id) for id, kind, _, body in rows if kind == "fold")
    edits = {at: codec.decode_edit(body, id) for id, kind, at, body in rows if kind != "fold"}
    return Plan(next(folds, None), edits)


def _fold(fold: Fold, made_at: int) -> Json:
    """`made_at` is 0 for a fold that came from a parent."""
    return {
        "line": fold.line,
        "why": fold.why,
        "call": made_at,
        "tokens": fold.size.tokens,
        "brief": fates.pieces("".join(fold.brief)),
    }


def _edit(store: Store, broke: Json, history: History) -> Json:
    """How the first message that differs read in the call before."""
    with store.db.reading() as db:
        query = "SELECT c.point, length FROM calls c JOIN points p ON p.id = c.point WHERE c.id = ?"
        if not (earlier := db.execute(query, (broke["call"],)).fetchone()):
            return {}
    index, before = broke["index"], histories.up_to(store, *earlier).history
    was, now = before.messages[index], history.messages[index]
    if original(was) != original(now):
        return difference(original(was), original(now))
    return difference(codec.to_text(was.raw), codec.to_text(now.raw))
