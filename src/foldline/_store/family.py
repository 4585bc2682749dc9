"""What `forget` takes with a conversation: the branches that its user made, and its subagents."""

from typing import NamedTuple

from foldline._base import jsonutil, people
from foldline._fold.lineage import evidence
from foldline._store.database import Connection
from foldline._store.store import Store
from foldline._wire import WIRES
from foldline._wire.request import read_items

# The last messages that two branches share, among which the evidence is sought.
_SHARED = 32


class _Row(NamedTuple):
    id: str
    parent: str | None
    person: str
    wire: str
    started: float


def of(store: Store, conversation: str) -> list[str]:
    """The conversation and its relatives, the newest first. A subagent's launcher is not one."""
    with store.db.reading() as db:
        return _of(db, conversation)


def _of(db: Connection, conversation: str) -> list[str]:
    found = {row.id: row for row in _rows(db, "id = ?", conversation)}
    waiting = list(found.values())
    while waiting:
        row = waiting.pop()
        launched = _rows(db, "id IN (SELECT conversation FROM labels WHERE launcher = ?)", row.id)
        forks = [each for each in _rows(db, "parent = ?", row.id) if each.id not in found]
        forks = [each for each in forks if _is_branch(db, each, row)]
        # A subagent that inherits its launcher's history is a fork of it, too.
        parents = [] if _launched(db, row) else _rows(db, "id = ?", row.parent or "")
        parents = [each for each in parents if each.id not in found and _is_branch(db, row, each)]
        new = {each.id: each for each in (*launched, *forks, *parents) if each.id not in found}
        found |= new
        waiting += new.values()
    return sorted(found, key=lambda id: -found[id].started)


def _rows(db: Connection, condition: str, value: str) -> list[_Row]:
    query = f"SELECT {', '.join(_Row._fields)} FROM conversations WHERE {condition}"
    return [_Row(*row) for row in db.execute(query, (value,))]


def _launched(db: Connection, row: _Row) -> bool:
    query = "SELECT 1 FROM labels WHERE conversation = ? AND launcher IS NOT NULL"
    return bool(db.execute(query, (row.id,)).fetchone())


def _is_branch(db: Connection, fork: _Row, parent: _Row) -> bool:
    """Whether one client rewound, edited or regenerated, and two did not just open alike.

    Two clients would each have sent every request of the shared start. One sends it once.
    """
    if fork.person != parent.person or fork.person == people.ANYONE:
        return False
    rows = db.execute(
        "WITH RECURSIVE shared (id, parent, message, conversation, back) AS ("
        " SELECT up.id, up.parent, up.message, up.conversation, 1 FROM points own"
        "  JOIN points up ON up.id = own.parent"
        "  WHERE own.conversation = ?1 AND up.conversation != ?1"
        " UNION ALL SELECT p.id, p.parent, p.message, p.conversation, back + 1"
        "  FROM points p JOIN shared ON p.id = shared.parent WHERE back < ?2)"
        " SELECT body, (SELECT count(*) FROM calls c WHERE c.conversation = shared.conversation"
        "  AND c.point = shared.id AND kind = 'reply')"
        " FROM shared JOIN messages ON key = message ORDER BY back DESC",
        (fork.id, _SHARED),
    ).fetchall()
    once = next((i for i, (_, calls) in enumerate(rows) if calls == 1), len(rows))
    after = read_items(WIRES[fork.wire], [jsonutil.loads(body) for body, _ in rows[once + 1 :]])
    # A system prompt may serve many people, where an id or a session is one person's.
    if fork.person.startswith(people.PROMPT) or fork.person == people.OWNER:
        return evidence.is_distinctive(after, range(len(after)))
    return after.anchor >= 0
