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
from foldline._serve.inspector import listing
from foldline._serve.inspector.query import Query
from foldline._store import Store, browse, titles
from foldline._store.calls import calls_of
from foldline._wire import WIRES
from foldline._wire.base import Wire
from foldline._wire.request import read_items

_MOST_RELATIVES = 100
_NEWS_WIDTH = 90


def conversation(core: Core, query: Query) -> Json:
    store, id = core.store, query.text("id")
    about = describe(store, id)
    below = [branch.id for branch in browse.branches(store) if branch.above == id]
    relatives = listing.describe(store, [*below[:_MOST_RELATIVES], about["parent"] or ""])
    rows = calls_of(store, id)
    calls = [row for row in rows if row["point"]]
    wire, history, times = history_up_to(store, about["head"])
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


def history_up_to(store: Store, point: str) -> tuple[Wire, History, list[float]]:
    name, items, times = store.originals(point)
    return WIRES[name], read_items(WIRES[name], items).of_user(store.end_user(point)), times


def _replaced(store: Store, wire: Wire, history: History, calls: list[Json]) -> dict[str, Message]:
    """By point, each last message of a call that the client has since edited or dropped."""
    points = list({call["point"] for call in calls}.difference(history.points))
    return {point: wire.read(raw) for point, raw in browse.messages_at(store, points).items()}


def _news(history: History, call: Json, replaced: dict[str, Message]) -> str:
    """What is new in a call: the user's words, or the tool calls that it answers."""
    last = call["length"] - 1
    if call["kind"] != "reply" or last >= len(history):
        return ""
    message = replaced.get(call["point"]) or history.messages[last]
    if message.role != "tool":
        return one_line(titles.of_message(message) or message.text, _NEWS_WIDTH)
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
    # Skip the blocks that it inherited: all that ended before its first call.
    starts = starts[bisect_right(starts, calls[0]["length"] - 1) - 1 :] if calls else starts
    blocks = []
    for first, stop in zip(starts, [*starts[1:], len(history)], strict=True):
        asked = (m for m in history.messages[first:stop] if m.role == "user")
        blocks.append(
            {
                "handles": f"{handle(first)}-{handle(stop - 1)}",
                "title": next(filter(None, map(titles.of_message, asked)), ""),
                "call": next((n for n, c in enumerate(calls, 1) if c["length"] > first), 0),
            }
        )
    return blocks
