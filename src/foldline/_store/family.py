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
# The rare messages that one conversation got call by call, and another of the same person's opened
# with.
_COPIED = """
    WITH own AS MATERIALIZED (
        SELECT id, message, time FROM points p WHERE conversation = ?1
        AND NOT EXISTS (SELECT 1 FROM points WHERE message = p.message LIMIT 1 OFFSET 32)
    )
    SELECT c.id, body FROM own JOIN points other ON other.message = own.message
    JOIN conversations c ON c.id = other.conversation JOIN messages ON key = own.message,
    conversations me WHERE me.id = ?1 AND c.id != ?1 AND c.person = me.person AND (
        (own.time = me.started AND other.time > c.started AND {other})
        OR (other.time = c.started AND own.time > me.started AND {own})
    )
"""
_SERVED = (
    "(EXISTS (SELECT 1 FROM plans WHERE point = {0}.id)"
    " OR EXISTS (SELECT 1 FROM plans WHERE anchor = {0}.id))"
)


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
        relatives = (*launched, *forks, *parents, *_copies(db, row))
        new = {each.id: each for each in relatives if each.id not in found}
        found |= new
        waiting += new.values()
    return sorted(found, key=lambda id: -found[id].started)


def _rows(db: Connection, condition: str, value: str) -> list[_Row]:
    query = f"SELECT {', '.join(_Row._fields)} FROM conversations WHERE {condition}"
    return [_Row(*row) for row in db.execute(query, (value,))]


def _launched(db: Connection, row: _Row) -> bool:
    query = "SELECT 1 FROM labels WHERE conversation = ? AND launcher IS NOT NULL"
    return bool(db.execute(query, (row.id,)).fetchone())


def _copies(db: Connection, row: _Row) -> list[_Row]:
    """The branches that share no start with it, as when a user edits the first message."""
    # A system prompt may serve many people, and one's chat may be the others' few-shot examples.
    if row.person.startswith(people.PROMPT) or row.person == people.ANYONE or _launched(db, row):
        return []
    shared: dict[str, list[object]] = {}
    query = _COPIED.format(own=_SERVED.format("own"), other=_SERVED.format("other"))
    for id, body in db.execute(query, (row.id,)):
        shared.setdefault(id, []).append(jsonutil.loads(body))
    read = {id: read_items(WIRES[row.wire], items) for id, items in shared.items()}
    ids = (id for id, each in read.items() if evidence.is_distinctive(each, range(len(each))))
    return [copy for id in ids for copy in _rows(db, "id = ?", id)]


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
