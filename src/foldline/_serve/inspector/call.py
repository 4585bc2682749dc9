"""One call: its history beside its view, and the originals behind its handles."""

from itertools import takewhile

from foldline._base.errors import NotFound
from foldline._base.history import History, look_up, look_up_images, original
from foldline._base.jsonutil import Json
from foldline._base.plan import Fold
from foldline._engine import Core
from foldline._engine.billing.clients import difference
from foldline._serve.inspector import brief, fates
from foldline._serve.inspector.conversation import describe, history_up_to
from foldline._serve.inspector.query import Query
from foldline._serve.inspector.words import Words
from foldline._store import Store, codec
from foldline._store.calls import calls_of, end_of, plan_of
from foldline._wire import WIRES

_PAGE, _BEFORE_MATCH = 200_000, 2000
_MOST_IMAGES = 8


def call(core: Core, query: Query) -> Json:
    store, id, number = core.store, query.text("id"), query.number("n")
    about = describe(store, id)
    calls = [row for row in calls_of(store, id) if row["point"]]
    if not 1 <= number <= len(calls):
        raise NotFound(f"There is no call {number}; this conversation has {len(calls):,}.")
    row = calls[number - 1]
    wire, history, _ = history_up_to(store, row["point"])
    plan = plan_of(store, row["id"], history)
    folds = [n for n, each in enumerate(calls, 1) if each["fold"]]
    if row["broke"] and row["broke"]["cause"] == "message":
        row["broke"] |= _edit(store, row["broke"], history)
    round = len(list(takewhile(lambda each: each["kind"] == "recall", calls[number - 1 :: -1])))
    hidden = store.hidden_at([row["point"]]).values() if round else ()
    made = (message for each in hidden for message in fates.hidden_rounds(wire, each, round))
    return {
        "conversation": about,
        "number": number,
        "count": len(calls),
        "folds": folds,
        "call": row,
        "fold": plan.fold and _fold(plan.fold, max((n for n in folds if n <= number), default=0)),
        "messages": fates.of(wire, history, plan, row),
        "recalled": [result.text for message in made for result in message.results],
    }


def original_of(core: Core, query: Query) -> Json:
    """A page of the original that a handle names, in the history up to a point.

    Without an offset it is the first page, unless the words of `q` come only after that.
    """
    wire, items, _ = core.store.originals(query.text("point"))
    messages, name = [WIRES[wire].read(raw) for raw in items], query.text("handle")
    words = Words(query.text("q"))
    text, match = words.find(look_up(messages, name))
    offset = query.number("offset", max(match.start - _BEFORE_MATCH, 0) * (match.stop > _PAGE))
    # An image that a message only links to has no data, and is never fetched.
    images = [messages[i].attachments[at].data for i, at in look_up_images(messages, name)]
    return {
        "parts": words.marked(text[offset : offset + _PAGE]),
        "start": offset,
        "length": len(text),
        "next": offset + _PAGE,
        "images": [] if offset else list(filter(None, images))[:_MOST_IMAGES],
    }


def _fold(fold: Fold, made_at: int) -> Json:
    """`made_at` is 0 for a fold that came from a parent."""
    return {
        "line": fold.line,
        "why": fold.why,
        "call": made_at,
        "tokens": fold.size.tokens,
        "parts": brief.parts("".join(fold.brief)),
    }


def _edit(store: Store, broke: Json, history: History) -> Json:
    """How the first changed message differs from its text in the previous call."""
    if not (earlier := end_of(store, broke["call"])):
        return {}
    index, before = broke["index"], history_up_to(store, earlier)[1]
    was, now = before.messages[index], history.messages[index]
    if original(was) != original(now):
        return difference(original(was), original(now))
    return difference(codec.to_text(was.raw), codec.to_text(now.raw))
