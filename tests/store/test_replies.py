"""What is stored of Responses chains: exact, shared between replicas, and erased."""

import json
from contextlib import closing

import pytest

from foldline._base import settings as _settings
from foldline._engine import Core
from foldline._engine.exchange import Exchange
from foldline._store import erase
from foldline._wire import WIRES
from tests.fake import Provider, Say

from .conftest import rows


class Chains:
    def __init__(self, core):
        self.core, self.store, self.provider = core, core.store, Provider()

    def ask(self, input, after=None, says="ok", **options):
        """The reply's id. `conversation` is that of the last request."""
        body = {"model": "fake", "input": input, "previous_response_id": after} | options
        self.provider.model = lambda seen: Say(says)
        exchange = Exchange.open(self.core, WIRES["responses"], body, None)
        answer = self.provider.answer(json.loads(exchange.next_request()), "responses")
        exchange.begin(200, "application/json")
        exchange.feed(json.dumps(answer).encode())
        self.conversation = exchange.prepared.conversation
        return json.loads(exchange.conclude())["id"]

    def holds(self, id):
        """Whether the store has the very items that the provider has under an id."""
        reply, items = self.store.reply(id)
        typed = [{"type": "message"} | item for item in [*items, *reply.output]]
        return typed == self.provider.stored[id]


@pytest.fixture
def chains(address):
    with closing(Core(_settings.validate({"window": 8000, "store": address}))) as core:
        yield Chains(core)


def test_chains_that_read_alike_keep_their_own_item_ids(chains, address):
    ids = [chains.ask("Again.", chains.ask("Again.", chains.ask("Hi."))) for _ in range(2)]
    with closing(Core(chains.core.settings)) as replica:
        chains.store = replica.store
        assert all(map(chains.holds, ids))


def test_a_client_that_resends_its_history_stores_it_once(chains, address):
    items = []
    for turn in range(5):
        items.append({"role": "user", "content": f"Request {turn}."})
        id = chains.ask(list(items))
        items += chains.provider.stored[id][-1:]
    assert chains.holds(id)
    assert repr(rows(address)).count("Request 0.") == 1
    assert sum(len(json.loads(row[2])) for row in rows(address)["inputs"]) == 9


@pytest.mark.parametrize("how", ["forget", "user", "gc"])
def test_erasing_takes_a_whole_chain(chains, address, on_disk, how):
    first = chains.ask("Hi.", user="ann")
    chains.ask("More.", chains.ask("Go.", first, user="ann"), "the secret", user="ann")
    assert on_disk("the secret")
    if how == "forget":
        chains.core.forget(chains.conversation)
    elif how == "user":
        chains.core.forget_user(chains.store.end_user(chains.conversation))
    else:
        erase.expire(chains.store, chains.core.clock() + 1)
    assert not on_disk("the secret") and not rows(address)["inputs"]


@pytest.mark.parametrize("gone", [0, 1])
@pytest.mark.parametrize("differ", ["reply", "prompt", "later"])
def test_erasing_one_of_two_that_open_alike_spares_the_other(
    chains, address, on_disk, differ, gone
):
    marks, ends = ["walrus", "ocelot"], []
    for mark in marks:
        prompt = {"role": "developer", "content": mark if differ == "prompt" else "Help."}
        opening = [prompt, {"role": "user", "content": "Hi."}]
        first = chains.ask(opening, says=mark if differ == "reply" else "ok")
        last = chains.ask("More.", chains.ask(f"I am {mark}.", first))
        ends.append((chains.conversation, first, last))
    chains.core.forget(ends[gone][0])
    kept, *ids = ends[1 - gone]
    assert not on_disk(marks[gone]) and all(map(chains.holds, ids))
    chains.core.forget(kept)
    assert not rows(address)["inputs"]


@pytest.mark.parametrize("gone", [0, 1])
def test_erasing_spares_another_persons_reply_to_the_same_opening(chains, on_disk, gone):
    marks = ["walrus", "ocelot"]
    ends = [(chains.ask("Hi.", says=m, instructions=m), chains.conversation) for m in marks]
    chains.core.forget(ends[gone][1])
    assert not on_disk(marks[gone]) and chains.holds(ends[1 - gone][0])


def test_an_id_that_the_server_gave_out_twice_names_no_history(chains):
    first = chains.ask("Hi.")
    chains.provider.seen.clear()
    assert chains.ask("Hello.") == first
    assert chains.store.reply(first) is None
