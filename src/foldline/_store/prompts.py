"""Which person each form of a system prompt stands for. Only hashes are stored."""

from collections.abc import Sequence

from foldline._store.store import Store


def person_of(store: Store, forms: Sequence[str]) -> str:
    """The person of the first form that is known, or else a new one, named by the last form."""
    with store.db.reading() as db:
        query = "SELECT form, person FROM prompts WHERE form = ANY(?)"
        known: dict[str, str] = dict(db.execute(query, (list(forms),)).fetchall())
    person = next((known[form] for form in forms if form in known), forms[-1])
    if forms[0] not in known:
        with store.db.writing() as db:
            query = "INSERT INTO prompts VALUES (?, ?) ON CONFLICT DO NOTHING"
            db.executemany(query, ((form, person) for form in (forms[:1] if known else forms)))
    return person
