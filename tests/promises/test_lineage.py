"""The promises hold while a client compacts, trims and edits, and look-alikes stay apart.

tests/real runs this file again on PostgreSQL.
"""

import random
from contextlib import ExitStack

import pytest

from foldline import Engine
from foldline._engine.api import core_of
from foldline._wire import WIRES
from tests.store.conftest import address, new_address, rows  # noqa: F401

from .editing import CLEARED, NOTE, WORDINGS, Editor, Habits
from .stories import EXAMPLES

WINDOW = 6000
SEEDS = range(max(EXAMPLES // 4, 1))
HABITS = {
    "compacts": Habits(thinks=True),
    "trims": Habits(keeps=5),
    "keeps examples": Habits(keeps=5, examples=2),
    "blanks": Habits(blanks=2, thinks=True),
    "moves a note": Habits(depth=2),
    "does it all": Habits(keeps=6, blanks=2, depth=1),
}
every_wire = pytest.mark.parametrize("wire", WIRES)


@pytest.fixture
def start(address):  # noqa: F811
    with ExitStack() as stack:
        yield lambda: stack.enter_context(Engine(WINDOW, address, recall_tool=True))


class Promises:
    """Checked after every call of one client."""

    def __init__(self, client, replica):
        self.client, self.replica = client, replica
        self.before, self.conversation, self.handles = None, None, []

    def __call__(self):
        client, seen = self.client, self.client.seen
        assert seen.tokens <= WINDOW - WINDOW // 16
        self.conversation = self.conversation or client.conversation
        assert client.conversation == self.conversation

        again = self.replica.prepare(client.request, client.wire)
        assert (again.request == seen.body or len(client.views) > 1) and not again.folded
        for view, folded in client.views:
            if self.before and not folded and not client.habits.depth:
                assert view.prompt.parts[: len(self.before)] == self.before
            self.before = view.prompt.parts

        # A handle names one message for good, and a result is held as it first was.
        handles = core_of(self.replica).store.originals(again.point)[1]
        assert handles[: len(self.handles)] == self.handles and CLEARED not in repr(handles)
        self.handles = handles
        field = client.format.field
        notes = [item for item in seen.body[field] if item.get("content") == NOTE["content"]]
        assert len(notes) == client.request[field].count(NOTE)
        fold = client.prepared.plan.fold
        assert not fold or NOTE["content"] not in "".join(fold.brief)
        assert "TEXT ONLY" not in seen.text
        assert all(item["content"] in seen.text for item in client.examples)


@every_wire
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", HABITS)
def test_one_conversation_keeps_its_promises(start, address, wire, name, seed):  # noqa: F811
    chance = random.Random(f"{wire} {name} {seed}")
    client = Editor(start(), wire, HABITS[name], seed, window=WINDOW)
    client.check = promises = Promises(client, start())
    wordings = chance.sample(list(WORDINGS), 4) * (name == "compacts")
    client.turn("Never touch the ledger. My beagle is called Biscuit.")
    client.turn(results=[f"{client.words(150)} The gate opens with the brass lever."])
    for number in range(16):
        if wordings and number % 4 == 3:
            client.compact(wordings.pop())
            promises.before = None
        results = [client.words(chance.choice([20, 200, 500])) for _ in range(chance.randrange(3))]
        client.recalls = chance.random() < 0.2
        client.turn(results=results, size=chance.choice([30, 200]))
        client.engine, promises.replica = promises.replica, client.engine

    assert "Never touch the ledger." in client.seen.text
    assert "Biscuit" in client.recall(handle=f"m{len(client.examples) + 1}")
    assert "brass lever" in client.recall(query="gate lever")
    client.engine.forget(client.conversation)
    assert not {name for name, held in rows(address).items() if held} - {"models"}


@every_wire
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", [*WORDINGS, "trims", "keeps examples", "blanks", "does it all"])
def test_look_alikes_never_reach_each_others_past(start, address, wire, name, seed):  # noqa: F811
    """Two people differ only in one early message, and one of them is some turns ahead."""
    chance, engine = random.Random(f"{wire} {name} {seed}"), start()
    # Mostly the hardest way: nothing but their histories tells them apart.
    way = chance.choice(["user", "prompt", *["nothing"] * 4])
    lead = chance.choice([0, 1, 2, 5])
    people = {
        secret: Editor(
            engine,
            wire,
            HABITS.get(name, Habits()),
            system=f"You serve person {number}." if way == "prompt" else "Be careful.",
            user=f"person {number}" if way == "user" else None,
        )
        for number, secret in enumerate(["swordfish", "marzipan"])
    }
    in_result = name == "blanks"
    for step in range(9 + lead):
        for (secret, client), number in zip(people.items(), (step, step - lead), strict=True):
            if number == 0:
                client.turn(f"Look it up. {secret * (not in_result)}", [f"It is {secret}."])
            elif number == 6 and name in WORDINGS:
                client.compact(name)
            elif 0 < number < 9:
                client.turn(results=[client.words(30)] * (number % 2))
            if number >= 0:
                assert not any(other in client.everything for other in people if other != secret)
    if way == "user":
        assert all(secret in client.everything for secret, client in people.items())
    engine.forget(people["swordfish"].conversation)
    assert "marzipan" in repr(rows(address)["messages"])
