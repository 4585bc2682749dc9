"""Where `previous_response_id` must point, after a reply that took hidden rounds."""

from collections.abc import Sequence

from foldline._base import jsonutil
from foldline._base.jsonutil import Json
from foldline._store.codec import to_text
from foldline._store.store import Store


def save(
    store: Store, conversation: str, known_as: str, last: str, answers: Sequence[Json]
) -> None:
    """The answers quote the conversation, so nothing is saved if it was forgotten meanwhile."""
    with store.db.writing(durable=True) as db:
        db.execute("DELETE FROM redirects WHERE known_as = ?", (to_text(known_as),))
        db.execute(
            "INSERT INTO redirects (known_as, conversation, last_round, answers)"
            " SELECT ?, id, ?, ? FROM conversations WHERE id = ?",
            (to_text(known_as), to_text(last), to_text(answers), conversation),
        )


def load(store: Store, known_as: str) -> tuple[str, list[Json]] | None:
    """The id of the reply's last round, and the answers to the calls that are open there."""
    with store.db.reading() as db:
        query = "SELECT last_round, answers FROM redirects WHERE known_as = ?"
        row = db.execute(query, (to_text(known_as),)).fetchone()
    return (jsonutil.loads(row[0]), jsonutil.loads(row[1])) if row else None
