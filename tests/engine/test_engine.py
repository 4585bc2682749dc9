"""Decisions across requests: client edits, restarts, threads, and a store that fails."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from foldline import Engine, FoldlineError
from foldline._base import jsonutil
from foldline._base.settings import validate
from foldline._engine import Core
from foldline._wire import WIRES
from foldline._wire.request import read_request
from tests.chats import body, drive, loop, reply, shown, user, words, work
from tests.fake import Provider

ASK = user("Fix the parser.")
LONG = [ASK, *loop(20)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


@pytest.fixture
def engine(path):
    with Engine(4000, path) as engine:
        yield engine


def extends(later, earlier):
    messages = earlier.request["messages"]
    return later.request["messages"][: len(messages)] == messages


def damage(path, statement):
    with closing(sqlite3.connect(path)) as db:
        db.execute(statement)


def test_a_lone_surrogate_survives_hashing_storing_folding_and_sending(engine, caplog):
    history = [user("a \ud800"), *work("\udc00", "b \udfff " * 2000), *loop(12)]
    view = engine.prepare(body(history, model="m\ud800"))
    assert view.folded and "a \ud800" in shown(view) and not caplog.text
    assert jsonutil.loads(jsonutil.dumps(view.request)) == view.request
    assert engine.recall(view.point, handle="m1") == "a \ud800"


def test_a_restart_changes_no_view(engine, path):
    views = drive(engine, LONG)
    engine.close()
    with Engine(4000, path, mode="thrifty") as restarted:
        assert [view.request for view in drive(restarted, LONG)] == [v.request for v in views]


def test_a_temporary_last_block_costs_no_fold(engine):
    first = engine.prepare(body([*LONG, reply(), user("Next. [status: 1 open]")]))
    second = engine.prepare(body([*LONG, reply(), user("Next."), reply(), user("[status: 0]")]))
    assert first.folded and not second.folded
    assert "1 open" not in shown(second)
    assert shown(second).startswith(shown(first).removesuffix(" [status: 1 open]"))


def test_recall_is_declared_from_the_first_request():
    views = drive(Engine(4000, ":memory:", recall_tool=True), LONG)
    assert views[0].recall_tool == "recall"
    assert all(view.request["tools"] == views[0].request["tools"] for view in views)


def test_interleaved_histories_do_not_disturb_each_other(engine):
    histories = [[ASK, *loop(20, name=name)] for name in ("left", "right")]
    alone = [drive(Engine(4000, ":memory:"), history) for history in histories]
    for step in range(21):
        for history, views in zip(histories, alone, strict=True):
            assert engine.prepare(body(history[: 1 + 2 * step])).request == views[step].request


def test_a_side_request_to_a_smaller_model_leaves_the_main_line_alone():
    engine = Engine(32_000, ":memory:", mode="fit", models={"small": {"window": 2000}})
    main = engine.prepare(body(LONG))
    assert engine.prepare(body(LONG, model="small")).folded
    assert extends(engine.prepare(body([*LONG, *work("next", "ok")])), main)


def test_a_rewind_reuses_only_folds_from_before_it(engine):
    views = drive(engine, LONG)
    for step in range(1, 21):
        fork = engine.prepare(body([*LONG[: 1 + 2 * step], *work("other", "ok")]))
        assert fork.folded or extends(fork, views[step])
        assert f"call{step}:" not in shown(fork)


def test_an_edited_or_compacted_history_reuses_no_fold(engine):
    drive(engine, LONG)
    assert ASK["content"] not in shown(engine.prepare(body([user("Fix the lexer."), *LONG[1:]])))
    compacted = body([user("Summary: all is well."), *LONG[-4:]])
    assert engine.prepare(compacted).request == compacted


def test_a_new_system_prompt_keeps_the_fold(engine):
    first, second = (
        engine.prepare(body([{"role": "system", "content": day}, *LONG])) for day in ("Mon", "Tue")
    )
    assert first.folded and first.request["messages"][1:] == second.request["messages"][1:]


def test_a_client_that_trims_its_own_front_is_fitted(engine, caplog):
    history = [m for n in range(30) for m in (user(f"{n} {words(400)}"), reply(f"Yes {n}."))]
    for start in range(0, 30, 2):
        Provider(window=4000).accept(engine.prepare(body(history[start : start + 25])).request)
    assert caplog.text.count("too little evidence to link") == 1


def test_the_same_request_from_many_threads_is_folded_once(engine, path):
    gate = threading.Barrier(8)

    def prepare(engine):
        gate.wait()
        return engine.prepare(body(LONG))

    with Engine(4000, path) as replica, ThreadPoolExecutor(8) as pool:
        views = list(pool.map(prepare, [engine, replica] * 4))
    assert sum(view.folded for view in views) == 1
    assert all(view.request == views[0].request for view in views)


@pytest.mark.parametrize(
    "fault",
    [
        "CREATE TRIGGER full BEFORE INSERT ON points BEGIN SELECT raise(ABORT, 'disk full'); END",
        "DROP TABLE plans",
    ],
    ids=["unwritable", "unreadable"],
)
def test_a_failed_store_gives_the_last_good_view_while_that_fits(engine, path, caplog, fault):
    good = engine.prepare(body([*LONG, reply(), user("Next. [temporary]")]))
    damage(path, fault)
    history = [*LONG, reply(), user("Next."), *work("a", "ok")]
    view = engine.prepare(body(history))
    assert view.request["messages"][-2:] == history[-2:]
    assert shown(view).startswith(shown(good).removesuffix(" [temporary]"))
    assert "last good view" in caplog.text

    with pytest.raises(FoldlineError, match="store failed") as refusal:
        engine.prepare(body([*history, *loop(12, name="more")]))
    assert refusal.value.status == 503


def test_what_could_not_be_stored_is_not_cut(engine, path):
    damage(path, "DROP TABLE messages")
    request = body([ASK, *work("a", words(2000))])
    assert engine.prepare(request).request == request


def test_a_view_that_is_not_recorded_changes_nothing():
    core = Core(validate({"window": 4000, "store": ":memory:"}))
    request = read_request(WIRES["chat"], body(LONG), False)
    counted = core.prepare(request, record=False)
    assert not core.store.conversations()
    assert core.prepare(request).body == counted.body


def test_an_output_limit_that_would_overflow_is_lowered(engine):
    view = engine.prepare(body([user(words(2000))], max_tokens=64_000))
    assert 1000 <= view.request["max_tokens"] <= 4000 - view.tokens
