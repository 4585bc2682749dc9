"""One conversation: every call's figures, its folds and its blocks."""

from bisect import bisect_right
from itertools import islice

from foldline._base import jsonutil
from foldline._base.errors import NotFound
from foldline._base.history import History, Message, handle
from foldline._base.jsonutil import Json
from foldline._base.markup import one_line
from foldline._base.settings import Settings
from foldline._engine import Core
from foldline._fold import topics
from foldline._serve.inspector import histories, listing
from foldline._serve.inspector.query import Query
from foldline._store import Store
from foldline._wire.base import Wire

_FIELDS = ["id", "time", "seconds", "kind", "model", "point", "length", "window_tokens"]
_FIELDS += ["measured", "prompt", "cached", "output", "cost", "price", "fold", "broke"]
_FIELDS += ["plain_prompt", "plain_cached", "plain_cost", "report"]
_MOST_RELATIVES = 100
_NEWS_WIDTH = 90


def conversation(core: Core, query: Query) -> Json:
    store, id = core.store, query.text("id")
    about = describe(store, id)
    below = [branch.id for branch in listing.branches(store) if branch.above == id]
    relatives = listing.describe(store, [*below[:_MOST_RELATIVES], about["parent"] or ""])
    rows = calls_of(store, id)
    calls = [row for row in rows if row["point"]]
    wire, history, times = histories.up_to(store, about["head"], about["messages"])
    replaced = _replaced(store, wire, history, calls)
    return about | {
        "above": relatives.pop(about["parent"], None),
        "below": sorted(relatives.values(), key=lambda each: each["started"]),
        "calls": [call | {"news": _news(history, call, replaced)} for call in calls],
        "idle": [row for row in rows if not row["point"]],
        "blocks": _blocks(core.settings, history, times, calls),
    }


def describe(store: Store, id: str) -> Json:
    if not (found := listing.describe(store, [id])):
        raise NotFound(f"The store holds no conversation {id[:40]!r}.")
    return found[id]


def calls_of(store: Store, conversation: str) -> list[Json]:
    """In order. Those with a point are the conversation's own, and are numbered from 1."""
    with store.db.reading() as db:
        query = f"SELECT {', '.join(_FIELDS)} FROM calls WHERE conversation = ? ORDER BY id"
        found = db.execute(query, (conversation,)).fetchall()
    rows = [dict(zip(_FIELDS, row, strict=True)) for row in found]
    for row in rows:
        row["broke"] = row["broke"] and jsonutil.loads(row["broke"])
    return rows


def _replaced(store: Store, wire: Wire, history: History, calls: list[Json]) -> dict[str, Message]:
    """By point, each last message of a call that the client has since edited or dropped."""
    points = list({call["point"] for call in calls}.difference(history.points))
    with store.db.reading() as db:
        query = "SELECT id, body FROM points JOIN messages ON key = message WHERE id = ANY(?)"
        rows = db.execute(query, (points,)).fetchall()
    return {point: wire.read(jsonutil.loads(body)) for point, body in rows}


def _news(history: History, call: Json, replaced: dict[str, Message]) -> str:
    """What a call brought: the user's words, or the results of these tool calls."""
    last = call["length"] - 1
    if call["kind"] != "reply" or last >= len(history):
        return ""
    message = replaced.get(call["point"]) or history.messages[last]
    if message.role != "tool":
        return one_line(listing.title(message), _NEWS_WIDTH)
    asker = next((i for i in range(last, -1, -1) if history.messages[i].calls), last)
    said = (
        " ".join([each.name, *islice(jsonutil.strings(jsonutil.parsed(each.arguments)), 1)])
        for each in history.messages[asker].calls
    )
    return one_line("; ".join(said), _NEWS_WIDTH)


def _blocks(
    settings: Settings, history: History, times: list[float], calls: list[Json]
) -> list[Json]:
    start, peak = settings.topic_split_start, settings.topic_split_peak
    starts = [0, *topics.block_starts(history.messages, times=times, start=start, peak=peak)]
    # Of the blocks that were there before its first call, only the last is its own.
    starts = starts[bisect_right(starts, calls[0]["length"] - 1) - 1 :] if calls else starts
    blocks = []
    for first, stop in zip(starts, [*starts[1:], len(history)], strict=True):
        asked = (m for m in history.messages[first:stop] if m.role == "user")
        blocks.append(
            {
                "handles": f"{handle(first)}-{handle(stop - 1)}",
                "title": next(filter(None, map(listing.title, asked)), ""),
                "call": next((n for n, c in enumerate(calls, 1) if c["length"] > first), 0),
            }
        )
    return blocks
