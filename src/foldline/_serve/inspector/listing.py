"""The conversations, newest first, each fork and subagent under its parent."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from foldline._base.jsonutil import Json
from foldline._base.markup import one_line
from foldline._engine import Core
from foldline._serve.inspector.query import Query
from foldline._store import Store, browse, lives, titles
from foldline._store.browse import Branch
from foldline._store.totals import Totals, by_conversation, totals

_PAGE, _MOST = 50, 2000


def pulse(core: Core, query: Query) -> Json:
    """A value that changes when the store does or, with `id`, when that conversation is called."""
    if id := query.text("id"):
        return {"pulse": f"{id} {lives.count_calls(core.store, id)}"}
    return {"pulse": browse.fingerprint(core.store)}


def conversations(core: Core, query: Query) -> Json:
    ordered = list(_family_order(browse.branches(core.store)))
    shown = ordered[: min(query.number("limit", _PAGE), _MOST)]
    rows = describe(core.store, [branch.id for branch, _ in shown])
    return {
        "totals": totals(core.store).as_json(),
        "count": len(ordered),
        "more": len(shown) < min(len(ordered), _MOST),
        "rows": [rows[each.id] | {"depth": depth} for each, depth in shown if each.id in rows],
    }


def describe(store: Store, ids: Sequence[str]) -> dict[str, Json]:
    sums = by_conversation(store, ids)
    return {
        each.id: {
            "id": each.id,
            "parent": each.launcher or each.parent,
            "relation": "subagent" if each.launcher else "fork" if each.parent else None,
            "title": titles.of_conversation(store, each),
            "agent": _product(each.agent or ""),
            "model": one_line(each.model, 100),
            "started": each.started,
            "updated": each.updated,
            "messages": each.length,
            "head": each.head,
            "failed": each.failed_calls,
            "totals": sums.get(each.id, Totals()).as_json(),
        }
        for each in browse.overviews(store, ids)
    }


def _product(user_agent: str) -> str:
    """The first name in a User-Agent, without its version."""
    return re.split(r"/v?\d|[\s(]", user_agent.strip())[0][:40]


def _family_order(branches: list[Branch]) -> Iterator[tuple[Branch, int]]:
    """Each branch and its depth, in tree order. A tree is sorted by its newest member."""
    known = {branch.id: branch for branch in branches}
    below: dict[str | None, list[Branch]] = defaultdict(list)
    placed: set[str] = set()
    for newest in branches:
        branch: Branch | None = newest
        while branch and branch.id not in placed:
            placed.add(branch.id)
            above = known.get(branch.above or "")
            below[above.id if above else None].append(branch)
            branch = above
    waiting = [(branch, 0) for branch in reversed(below[None])]
    while waiting:
        branch, depth = waiting.pop()
        yield branch, depth
        waiting += [(child, depth + 1) for child in reversed(below[branch.id])]
