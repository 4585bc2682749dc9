"""The conversations, newest first, each fork and subagent under its parent."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from foldline._base import jsonutil
from foldline._base.history import Message
from foldline._base.jsonutil import Json
from foldline._base.markup import REMINDER, one_line, tagged
from foldline._engine import Core
from foldline._serve.inspector.query import Query
from foldline._store import Store
from foldline._store.totals import Totals, by_conversation, totals
from foldline._wire import WIRES

_PAGE, _MOST = 50, 2000
_TITLE_WIDTH = 160
# An agent may put a few messages of its own before the user's first words.
_OPENING_MESSAGES = 4


class Branch(NamedTuple):
    id: str
    parent: str | None
    # The conversation that launched it, if it is a subagent's.
    launcher: str | None
    updated: float

    @property
    def above(self) -> str | None:
        return self.launcher or self.parent


def pulse(core: Core, query: Query) -> Json:
    """It changes whenever a page would. Pages poll it, so it must stay cheap."""
    with core.store.db.reading() as db:
        calls = db.execute(
            "SELECT (SELECT max(id) FROM calls), count(*), max(updated) FROM conversations"
        ).fetchone()
        jobs = db.execute("SELECT state, count(*), sum(tries) FROM jobs GROUP BY state").fetchall()
    return {"pulse": jsonutil.content_hash(repr([calls, sorted(jobs)]))}


def conversations(core: Core, query: Query) -> Json:
    ordered = list(_family_order(branches(core.store)))
    shown = ordered[: min(query.number("limit", _PAGE), _MOST)]
    rows = describe(core.store, [branch.id for branch, _ in shown])
    return {
        "totals": totals(core.store).as_json(),
        "count": len(ordered),
        "more": len(shown) < min(len(ordered), _MOST),
        "rows": [rows[each.id] | {"depth": depth} for each, depth in shown if each.id in rows],
    }


def branches(store: Store) -> list[Branch]:
    with store.db.reading() as db:
        rows = db.execute(
            "SELECT id, parent, launcher, updated FROM conversations"
            " LEFT JOIN labels ON conversation = id"
        )
        return [Branch(*row) for row in rows]


def describe(store: Store, ids: Sequence[str]) -> dict[str, Json]:
    with store.db.reading() as db:
        rows = db.execute(
            "SELECT c.id, c.parent, launcher, wire, c.model, agent, started, updated, c.length,"
            " head, opening.body, one.length, asked.body FROM conversations c"
            " JOIN messages opening ON opening.key = c.opening"
            " LEFT JOIN labels ON labels.conversation = c.id"
            " LEFT JOIN calls one ON one.id ="
            "  (SELECT min(id) FROM calls WHERE conversation = c.id)"
            " LEFT JOIN points p ON p.id = one.point"
            " LEFT JOIN messages asked ON asked.key = p.message"
            " WHERE c.id = ANY(?)",
            (list(ids),),
        ).fetchall()
    sums, described = by_conversation(store, ids), {}
    for id, parent, launcher, wire, model, agent, started, updated, length, head, *bodies in rows:
        opening, first_length, asked = bodies
        # A fork opens as its parent does, so its own first request says more.
        own = asked and (parent or first_length <= _OPENING_MESSAGES)
        read = (WIRES[wire].read(jsonutil.loads(body)) for body in [asked] * bool(own) + [opening])
        described[id] = {
            "id": id,
            "parent": launcher or parent,
            "relation": "subagent" if launcher else "fork" if parent else None,
            "title": next(filter(None, (title(m) for m in read if m.role == "user")), ""),
            "agent": _product(agent or ""),
            "model": one_line(model, 100),
            "started": started,
            "updated": updated,
            "messages": length,
            "head": head,
            "totals": sums.get(id, Totals()).as_json(),
        }
    return described


def title(message: Message) -> str:
    """The user's own first words."""
    return one_line(tagged(message.text, REMINDER)[0].lstrip(), _TITLE_WIDTH)


def _product(user_agent: str) -> str:
    """The first name in a User-Agent, without its version."""
    return re.split(r"/v?\d|[\s(]", user_agent.strip())[0][:40]


def _family_order(all: list[Branch]) -> Iterator[tuple[Branch, int]]:
    """With its depth. A family is as new as its newest member."""
    known = {branch.id: branch for branch in all}
    below: dict[str | None, list[Branch]] = defaultdict(list)
    placed: set[str] = set()
    for newest in sorted(all, key=lambda each: -each.updated):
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
