"""Forgetting a conversation leaves no trace of it, and harms no other."""

import random
from contextlib import closing

import pytest

from foldline import Engine, FoldlineError
from foldline._base import people
from foldline._base.history import Size
from foldline._base.plan import Hidden
from foldline._fold.hidden import reply_key
from foldline._store import Store, erase, outputs
from foldline._wire import WIRES
from tests.chats import body, drive, loop, reply, shown, user, work
from tests.engine.test_people import long_talk, request
from tests.engine.test_people import work as finish_jobs

ASK = user("Fix the parser.")
SECRET = "swordfish"


@pytest.fixture
def engine(address):
    """It stays open throughout, as a running proxy would."""
    with Engine(4000, address) as engine:
        yield engine


@pytest.fixture
def store(engine, address):
    with closing(Store(address)) as store:
        yield store


def test_no_file_holds_a_trace_of_its_messages_folds_or_excerpts(engine, store, on_disk):
    history = [user(SECRET), *work("big", f"{SECRET} " * 3000), *loop(20, name=SECRET)]
    point = drive(engine, history)[-1].point
    assert on_disk(SECRET)
    assert erase.forget(store, store.conversations()[0].id)[1:] == (len(history), [])
    assert not on_disk(SECRET) and not store.conversations()
    with pytest.raises(FoldlineError, match="no conversation or point"):
        engine.recall(point, handle="m1")
    assert SECRET in engine.recall(drive(engine, history)[-1].point, handle="m1")


@pytest.mark.parametrize("shared", [0, 15], ids=["identical openings", "fork"])
@pytest.mark.parametrize("first", ["kept", SECRET])
def test_a_branch_goes_and_the_other_keeps_its_views(engine, store, on_disk, shared, first):
    start = [ASK, *loop(shared)]
    histories = {name: [*start, *loop(14, name=name)] for name in (first, "kept", SECRET)}
    views = {name: drive(engine, history) for name, history in histories.items()}
    _, _, sharers = erase.forget(store, views[SECRET][-1].point)
    assert not on_disk(SECRET)
    assert [each.id for each in store.conversations()] == sharers and len(sharers) == 1

    again = drive(engine, histories["kept"])
    assert [view.request for view in again] == [view.request for view in views["kept"]]
    assert not any(view.folded for view in again)
    erase.forget(store, again[-1].point)
    assert not on_disk(ASK["content"])


@pytest.mark.parametrize("forked", [False, True])
def test_requests_with_a_temporary_block_go_too(engine, store, on_disk, forked):
    start = [ASK, reply()] * forked
    if forked:
        drive(engine, [*start, user("Another way."), *loop(2)])
    history = [*start, user(f"{SECRET} 1"), reply("a"), user(f"{SECRET} 2"), reply("b"), user("c")]
    for end in range(len(start), len(history), 2):
        view = engine.prepare(body([*history[:end], user(f"{history[end]['content']} [noon]")]))
    assert len(store.conversations()) == 1 + forked
    erase.forget(store, view.point)
    assert not on_disk(SECRET) and not on_disk("[noon]")


def test_hidden_rounds_go_with_their_reply_even_from_a_shared_request(engine, store, on_disk):
    point = drive(engine, [ASK, reply("One way."), user("Go on.")])[0].point
    other = reply("Another way.")
    hidden = Hidden([*work("recall", SECRET), other], [], SECRET, False, Size(50, 500, 0, 3))
    key = reply_key([WIRES["chat"].read(other)]) + people.of_prompt("", 0)
    store.save_hidden(point, key, store.conversations()[0].id, hidden)
    view = engine.prepare(body([ASK, other, user("Go on.")]))
    assert SECRET in shown(view)
    erase.forget(store, view.point)
    assert not on_disk(SECRET) and on_disk("One way.")


def test_a_hidden_round_goes_from_a_greeting_that_another_person_shares(engine, store, on_disk):
    def ask(name, *messages):
        return engine.prepare(body([{"role": "system", "content": name}, *messages]))

    hello = reply("Hello!")
    ask("Bo", ASK, hello, user("My balance?"))
    first = ask("Ann", ASK)
    hidden = Hidden([*work("recall", SECRET), hello], [], SECRET, False, Size(50, 500, 0, 3))
    key = reply_key([WIRES["chat"].read(hello)]) + people.of_prompt("Ann", 0)
    store.save_hidden(first.point, key, first.conversation, hidden)
    view = ask("Ann", ASK, hello, user("My loan?"))
    assert SECRET in shown(view)
    erase.forget(store, view.conversation)
    assert not on_disk(SECRET) and on_disk("My balance?")


def test_an_unknown_conversation_is_refused(store):
    with pytest.raises(FoldlineError, match="no conversation or point 'nowhere'"):
        erase.forget(store, "nowhere")


@pytest.mark.parametrize("seed", range(8))
def test_in_any_tree_of_forks_only_what_others_hold_stays(engine, store, on_disk, seed):
    chance, branches = random.Random(seed), [[ASK]]
    for n in range(16):
        grown = chance.choice(branches)
        cut = chance.choice([len(grown), len(grown), chance.randrange(1, len(grown) + 1, 2)])
        branches.append([*grown[:cut], reply(f"<reply {n}>"), user(f"<ask {n}>")])
        engine.prepare(body(branches[-1]))

    def held():
        return {each.id: store.originals(each.id)[1] for each in store.conversations()}

    while others := held():
        name = chance.choice(sorted(others))
        own = others.pop(name)
        erase.forget(store, name)
        assert held() == others
        for message in own:
            assert on_disk(message["content"]) == any(message in each for each in others.values())


def test_many_go_at_once_and_a_message_that_another_holds_stays(engine, store, on_disk):
    for name in (f"{SECRET} 1", f"{SECRET} 2", "kept"):
        engine.prepare(body([user(name), reply("Common words."), user(f"{name} again")]))
    ids = [each.id for each in store.conversations() if SECRET in each.opening["content"]]
    assert erase.forget_all(store, [*ids, "nowhere"]) == 4
    assert not on_disk(SECRET) and on_disk("Common words.")
    assert erase.forget_all(store, []) == 0 and len(store.conversations()) == 1


@pytest.mark.parametrize("name", ["ann", None])
def test_its_notes_leave_the_views_of_other_conversations(address, on_disk, tmp_path_factory, name):
    with Engine(3000, address, memory=tmp_path_factory.mktemp("memory"), run_jobs=False) as engine:
        id = engine.prepare(request(long_talk()), user=name).conversation
        finish_jobs(engine)
        assert "88412" in shown(engine.prepare(request([ASK]), user=name))
        engine.forget(id)
        assert not on_disk("88412")


def test_an_output_goes_with_the_last_conversation_that_names_it(engine, store, on_disk):
    handle = outputs.save(store, SECRET, "", 0)
    for name in ("ann", "bo"):
        engine.prepare(body([user(f"The whole is {handle}.")]), user=name)
    engine.forget_user("ann")
    assert on_disk(SECRET)
    engine.forget_user("bo")
    assert not on_disk(SECRET)
