"""Several engines on one store, as replicas are."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from foldline import Engine, FoldlineError
from foldline._base.settings import validate
from foldline._engine.api import core_of
from foldline._store import Store
from foldline._store.derived import lacking_vectors, load_vectors, save_vectors
from foldline._store.jobs import Queue
from foldline._wire import WIRES
from tests.chats import body, drive, loop, reply, user
from tests.store.conftest import rows

HISTORY = [user("Fix the parser."), *loop(24)]


@pytest.fixture
def replicas(address):
    with ExitStack() as stack:
        yield [stack.enter_context(Engine(4000, address)) for _ in range(3)]


@pytest.fixture
def store(address):
    with closing(Store(address)) as store:
        yield store


def at_once(work, items):
    gate = threading.Barrier(len(items))
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(lambda item: (gate.wait(30), work(item))[1], items))


def test_requests_dealt_in_turn_get_the_views_that_one_engine_gives(replicas):
    with Engine(4000, ":memory:") as alone:
        expected = drive(alone, HISTORY)
    dealt = [replicas[n % 3].prepare(body(HISTORY[:end])) for n, end in enumerate(range(1, 50, 2))]
    assert [view.request for view in dealt] == [view.request for view in expected]
    assert sum(view.folded for view in dealt) > 1
    for replica in replicas:
        assert HISTORY[2]["content"] in replica.recall(dealt[-1].point, handle="m3")


def test_a_race_to_fold_has_one_winner(address):
    # Each would fold at another line, if it were alone.
    options = [{"threshold": threshold} for threshold in (30, 60, 90)]
    with ExitStack() as stack:
        racers = [stack.enter_context(Engine(4000, address, **each)) for each in options]
        for n in range(3):
            request = body([user(f"Race {n}."), *loop(20)])
            views = at_once(lambda racer, request=request: racer.prepare(request), racers)
            assert all(view.request == views[0].request for view in views)
            assert sum(view.folded for view in views) == 1
    held = rows(address)
    assert len(held["conversations"]) == 3 == sum(row[2] == "fold" for row in held["decisions"])


def test_replicas_may_all_start_at_once_on_a_store_that_is_not_there_yet(address):
    assert not Store.exists(address)
    for store in at_once(Store, [address] * 4):
        assert store.conversations() == []
        store.close()
    assert Store.exists(address)


def test_no_write_is_lost_between_a_read_and_an_update(address, store):
    store.save_scale("m", 0)

    def count(_):
        with closing(Store(address)) as own:
            for _ in range(20):
                with own.db.writing() as db:
                    (scale,) = db.execute("SELECT scale FROM models").fetchone()
                    db.execute("UPDATE models SET scale = ?", (scale + 1,))

    at_once(count, range(3))
    assert store.scale("m") == 60


def test_each_job_is_claimed_once(replicas):
    drive(replicas[0], HISTORY)
    request = core_of(replicas[0]).read(WIRES["chat"], body(HISTORY), False)
    settings = validate({"summarizer": "ollama"})
    queues = [Queue(core_of(each).store, settings) for each in replicas]
    jobs = [queues[0].job("summary", range(n + 1), request, "c") for n in range(len(HISTORY) - 1)]
    at_once(lambda queue: queue.add(jobs, 0), queues)
    claimed = at_once(lambda queue: list(iter(lambda: queue.claim(1, None), None)), queues)
    assert sorted(job.name for own in claimed for job in own) == sorted(job.name for job in jobs)


def test_a_failed_write_leaves_nothing_and_quotes_no_row(store):
    with pytest.raises(FoldlineError) as caught, store.db.writing() as db:
        db.executemany("INSERT INTO messages VALUES (?, ?)", [("swordfish", "swordfish")] * 2)
    assert caught.value.status == 503 and "swordfish" not in str(caught.value)
    with store.db.reading() as db:
        assert db.execute("SELECT count(*) FROM messages").fetchone() == (0,)


@pytest.mark.parametrize("odd", ["\0", "\ud83d", "% %s $1 ? ' \\N\t\n\\.", "折线 🙂"], ids=ascii)
@pytest.mark.parametrize("rounds", [0, 10])
def test_any_text_comes_back_exactly(replicas, store, odd, rounds):
    history = [user(f"a{odd}b"), *loop(rounds, 1), reply(odd), user("Go on.")]
    view = replicas[0].prepare(body(history, model=f"m{odd}"))
    assert store.originals(view.point)[1] == history
    store.save_scale(f"m{odd}", 1.1234567890123)
    assert store.scale(f"m{odd}") == 1.1234567890123


def test_values_have_the_same_types_on_both_databases(replicas, store):
    replicas[0].prepare(body([user("Hello.")]))
    with store.db.writing() as db:
        db.execute("UPDATE conversations SET calls = ?, length = ?", (2**40, True))
        query = "SELECT sum(calls), avg(length), '?' FROM conversations WHERE wire = ANY(?)"
        found = db.execute(query, (["chat", "other"],)).fetchone()
        assert db.execute(query, ([],)).fetchone() == (None, None, "?")
    assert repr(found) == repr((2**40, 1.0, "?"))


def test_vectors_are_kept_for_stored_messages_only(replicas, store, address):
    replicas[0].prepare(body([user("One."), reply(), user("Two.")]))
    keys = sorted((key for key, _ in rows(address)["messages"]), reverse=True)
    save_vectors(store, {keys[1]: b"old", "gone": b"x"}, "e")
    save_vectors(store, {keys[1]: b"\0\xff"}, "e")
    assert load_vectors(store, [*keys, "gone"], "e") == {keys[1]: b"\0\xff"}
    assert lacking_vectors(store, [*keys, "gone"], "e") == [keys[0], keys[2]]
