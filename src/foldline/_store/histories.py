"""Histories as a tree of points, and the conversations that are its branches."""

from bisect import bisect_left
from typing import NamedTuple

from foldline._base import jsonutil, people
from foldline._base.errors import NotFound
from foldline._base.history import History
from foldline._store.codec import to_name, to_text
from foldline._store.database import Connection

_ID_LENGTH = 10
_RECENT_OPENINGS = 32
_LAST_POINTS = 16
_OWNER = "FROM points p JOIN conversations c ON c.id = p.conversation WHERE p.id = ?"

ANCESTORS = """
    WITH RECURSIVE chain (id, parent, message, conversation, time, back) AS (
        SELECT id, parent, message, conversation, time, 0 FROM points WHERE id = ?
        UNION ALL
        SELECT p.id, p.parent, p.message, p.conversation, p.time, back + 1
        FROM points p JOIN chain ON p.id = chain.parent
    )
"""


class Grown(NamedTuple):
    conversation: str
    # Its new points began with messages that the store already held, as when a client trims.
    shifted: bool


def is_stored(db: Connection, point: str) -> bool:
    return _owner(db, point) is not None


def known_length(db: Connection, history: History) -> int:
    """How many of a history's points are stored. The stored points are always a prefix."""
    points = history.points
    # Most requests add a few messages to a known history, and one query finds where.
    start = max(len(points) - _LAST_POINTS, 0)
    query = "SELECT count(*) FROM points WHERE id = ANY(?)"
    (known,) = db.execute(query, (list(points[start:]),)).fetchone()
    if known:
        return start + int(known)
    return bisect_left(points, True, hi=start, key=lambda point: _owner(db, point) is None)


def grow(db: Connection, history: History, wire: str, model: str, now: float, person: str) -> Grown:
    """Store what is new in a history, and say which conversation it continues or begins."""
    points, known = history.points, known_length(db, history)
    new = range(known, len(history))
    query = "SELECT key FROM messages WHERE key = ANY(?)"
    held = {key for (key,) in db.execute(query, (list(history.keys[known:]),))}
    shifted = len(new) > 3 and all(history.keys[i] in held for i in new[:3])
    parent, continues = _branch(db, history, known)
    conversation = parent if continues or not new else None
    if parent and _person(db, parent) != person:
        own = _own_conversation(db, history, known, person)
        conversation = own or (conversation if _prompt_changed(db, history, parent) else None)
    conversation = conversation or _opened_with_more(db, history, known, person)
    conversation = conversation or _begin(db, history, known, parent, wire, now, person)

    unstored = {history.keys[i]: i for i in reversed(new) if history.keys[i] not in held}
    db.executemany(
        "INSERT INTO messages VALUES (?, ?)",
        ((key, to_text(history.messages[i].raw)) for key, i in reversed(unstored.items())),
    )
    db.executemany(
        "INSERT INTO points VALUES (?, ?, ?, ?, ?)",
        (
            (points[i], points[i - 1] if i else None, history.keys[i], conversation, now)
            for i in new
        ),
    )
    changes, values = "calls = calls + 1, updated = ?, model = ?", [now, to_name(model)]
    # A conversation also advances along points that another person's has stored.
    if new or (conversation != parent and len(points) > _length(db, conversation)):
        anchor = history.anchor
        changes += ", person = ?, tip = ?, tip_length = ?, head = ?, length = ?"
        tip = points[anchor] if anchor >= 0 else None
        values += [person, tip, anchor + 1, points[-1], len(points)]
    db.execute(f"UPDATE conversations SET {changes} WHERE id = ?", (*values, conversation))
    return Grown(conversation, shifted)


def times_to(db: Connection, point: str) -> tuple[float, ...]:
    rows = db.execute(ANCESTORS + "SELECT time FROM chain ORDER BY back DESC", (point,))
    return tuple(time for (time,) in rows)


def calls_at(db: Connection, point: str) -> int:
    return int(db.execute(f"SELECT calls {_OWNER}", (point,)).fetchone()[0])


def resolve(db: Connection, name: str) -> tuple[str, str]:
    """The conversation and the point that a conversation's id, or a point, stands for."""
    name = name.strip().lower()
    if name.isalnum():
        if row := db.execute("SELECT head FROM conversations WHERE id = ?", (name,)).fetchone():
            return name, row[0]
        if owner := _owner(db, name):
            return owner, name
    raise NotFound(f"The store holds no conversation or point {name[:40]!r}.")


def _owner(db: Connection, point: str) -> str | None:
    row = db.execute("SELECT conversation FROM points WHERE id = ?", (point,)).fetchone()
    return row[0] if row else None


def _branch(db: Connection, history: History, known: int) -> tuple[str | None, bool]:
    """The conversation of a history's last stored point, and whether the history continues it."""
    if not known:
        return None, False
    query = f"SELECT c.id, tip, tip_length {_OWNER}"
    id, tip, length = db.execute(query, (history.points[known - 1],)).fetchone()
    # Only the last reply must match, since the messages after it may have been temporary.
    return id, tip is None or (length <= len(history) and history.points[length - 1] == tip)


def _person(db: Connection, conversation: str) -> str:
    query = "SELECT person FROM conversations WHERE id = ?"
    return str(db.execute(query, (conversation,)).fetchone()[0])


def _length(db: Connection, conversation: str) -> int:
    query = "SELECT length FROM conversations WHERE id = ?"
    return int(db.execute(query, (conversation,)).fetchone()[0])


def _own_conversation(db: Connection, history: History, known: int, person: str) -> str | None:
    """The person's conversation that a history continues, where its start is also another's."""
    row = db.execute(
        "SELECT id FROM conversations WHERE head = ANY(?) AND person = ?"
        " ORDER BY length DESC, updated DESC LIMIT 1",
        (list(history.points[max(known - _LAST_POINTS, 0) : known]), person),
    ).fetchone()
    return row[0] if row else None


def _prompt_changed(db: Connection, history: History, conversation: str) -> bool:
    """Whether a new person is the conversation's own under a new prompt, and no stranger.

    That takes a reply that the conversation has yet to store, or its last one, unless that was
    already in its first request, as a stock greeting is.
    """
    tip_length, tip_is_later = db.execute(
        "SELECT tip_length, p.time > started FROM conversations c"
        " LEFT JOIN points p ON p.id = tip WHERE c.id = ?",
        (conversation,),
    ).fetchone()
    return bool(history.anchor + 1 + bool(tip_is_later) > tip_length)


def _opened_with_more(db: Connection, history: History, known: int, person: str) -> str | None:
    """The conversation whose only request ended in the first new message plus a temporary block.

    The two share no point of their own, so `forget` would otherwise leave that request behind.
    """
    text = history.messages[known].text if known < history.anchor else ""
    if not text:
        return None
    # PostgreSQL has no index for a comparison that takes NULL too.
    is_child, parent = ("= ?", [history.points[known - 1]]) if known else ("IS NULL", [])
    # The limit comes before the join, or the sort would read the body of every opening.
    rows = db.execute(
        "SELECT id, body FROM (SELECT c.id, message, updated, person FROM points p"
        f" JOIN conversations c ON c.id = p.conversation WHERE p.parent {is_child}"
        " AND c.head = p.id AND c.tip_length <= ? AND end_user = ? ORDER BY updated DESC LIMIT ?)"
        " recent JOIN messages ON key = message ORDER BY person = ? DESC, updated DESC",
        (*parent, known, history.user, _RECENT_OPENINGS, person),
    )
    for id, body in rows:
        if any(
            s.startswith(text) or s.endswith(text) for s in jsonutil.strings(jsonutil.loads(body))
        ):
            return str(id)
    return None


def _begin(
    db: Connection,
    history: History,
    known: int,
    parent: str | None,
    wire: str,
    now: float,
    person: str,
) -> str:
    # Someone who opens alike must not get a forgotten id, which an application may erase again.
    point, by_prompt = history.points[-1], person.startswith(people.PROMPT)
    id = (jsonutil.content_hash([point, person]) if by_prompt else point)[:_ID_LENGTH]
    # The id may be taken by an older conversation, whose point a fork has since inherited.
    while db.execute("SELECT 1 FROM conversations WHERE id = ?", (id,)).fetchone():
        id = jsonutil.content_hash(id)[:_ID_LENGTH]
    asks = (i for i, message in enumerate(history.messages) if message.role == "user")
    db.execute(
        "INSERT INTO conversations VALUES (?, ?, ?, '', NULL, 0, '', 0, ?, 0, ?, ?, ?, '')",
        (id, parent, wire, history.keys[next(asks, 0)], now, now, history.user),
    )
    # A fork's first request was recorded under its parent. Move the points that only it uses.
    for point in reversed(history.points[:known]):
        taken = db.execute(
            "UPDATE points SET conversation = ?1 WHERE id = ?2 AND conversation = ?3"
            " AND NOT EXISTS (SELECT 1 FROM points WHERE parent = ?2 AND conversation != ?1)"
            " AND NOT EXISTS (SELECT 1 FROM conversations WHERE id = ?3 AND ?2 IN (head, tip))",
            (id, point, parent),
        )
        if not taken.rowcount:
            break
        db.execute("UPDATE hidden SET conversation = ? WHERE point = ?", (id, point))
    return id
