"""What a release stored opens whole in this one."""

import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from foldline import Engine
from foldline._cli.savings import run_report
from foldline._store import Store, database, outputs
from foldline._store.store import copy
from foldline._store.totals import totals
from foldline._wire import WIRES
from tests.chats import loop, shown

from .released.write import OPENING, OUTPUT, SETTINGS

FOLDER = Path(__file__).with_name("released")


@pytest.fixture(params=sorted(path.stem for path in FOLDER.glob("*.sql")))
def dump(request):
    return FOLDER / f"{request.param}.sql"


def only(name):
    return pytest.mark.parametrize("dump", [name], indirect=True)


def calls(dump):
    return json.loads(dump.with_suffix(".json").read_text("utf-8"))


@pytest.fixture
def released(dump, tmp_path):
    with closing(sqlite3.connect(tmp_path / "released.db")) as db:
        db.executescript(dump.read_text("utf-8"))
    return str(tmp_path / "released.db")


def test_each_fixture_is_of_the_format_that_it_names_and_is_upgraded(dump, released):
    def version():
        with closing(sqlite3.connect(released)) as db:
            return db.execute("PRAGMA user_version").fetchone()[0]

    assert dump.stem == f"format-{version()}"
    Store(released).close()
    assert version() == len(database.MIGRATIONS)


@only("format-7")
def test_its_calls_are_set_against_an_agent_that_compacts_and_called_rough(released):
    with closing(sqlite3.connect(released)) as db, db:
        db.execute("UPDATE calls SET window_tokens = 1000 WHERE point IS NOT NULL")
        (whole,) = db.execute("SELECT sum(plain_cost) FROM calls").fetchone()
    with closing(Store(released)) as store:
        sums = totals(store)
        assert store.row("SELECT max(alone_prompt) FROM calls")[0] <= 850
    assert 0 < sums.bill_without < whole
    assert f"rough for {sums.rough_calls} calls" in " ".join(run_report(sums))


def test_no_table_loses_a_row(released):
    def counts():
        with closing(sqlite3.connect(released)) as db:
            names = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
            return {
                name: db.execute(f"SELECT count(*) FROM {name}").fetchone() for (name,) in names
            }

    before = counts()
    assert (0,) not in before.values()
    Store(released).close()
    assert before.items() <= counts().items()


def test_its_requests_get_the_same_views_and_originals(dump, released, address):
    with closing(Store(released)) as old, closing(Store(address)) as new:
        copy(old, new)
        assert outputs.load(new, outputs.handle_of(OUTPUT)) == OUTPUT
    with Engine(store=address, recall_tool=True, **SETTINGS) as engine:
        for call in calls(dump)[:3]:
            wire = WIRES[call["wire"]]
            view = engine.prepare(call["request"], wire.name)
            assert not view.folded
            assert (
                wire.items(view.request) == wire.items(call["view"]) != wire.items(call["request"])
            )
            assert engine.recall(view.point, handle="m3") == "line 0 of the notes\n" * 150
            assert len(engine.recall_images(view.point, "m1")) == 1


@only("format-13")
def test_its_clients_that_chain_trim_or_compact_still_reach_their_start(dump, released):
    chained, *edited = calls(dump)[3:]
    with closing(Store(released)) as store:
        assert OPENING in json.dumps(store.reply(chained["reply"])[1])
    with Engine(8000, released, recall_tool=True) as engine:
        for call in edited:
            assert OPENING not in json.dumps(call["request"])
            view = engine.prepare(call["request"], call["wire"])
            assert engine.recall(view.point, handle="m1") == OPENING


def test_its_summaries_go_into_a_new_fold(dump, released):
    call = calls(dump)[0]
    request = call["request"] | {"messages": [*call["request"]["messages"], *loop(20)]}
    with Engine(store=released, recall_tool=True, **SETTINGS) as engine:
        view = engine.prepare(request)
    assert view.folded and "they talked of garden" in shown(view)


@only("format-7")
def test_text_that_it_left_in_free_space_goes_at_the_upgrade(released):
    with closing(sqlite3.connect(released, isolation_level=None)) as db:
        db.execute("PRAGMA secure_delete = OFF")
        db.execute("INSERT INTO outputs VALUES ('stale', NULL, 0, ?)", ("swordfish " * 50_000,))
        db.execute("DELETE FROM outputs WHERE handle = 'stale'")
    assert b"swordfish" in Path(released).read_bytes()
    with ThreadPoolExecutor(3) as pool:
        stores = list(pool.map(Store, [released] * 3))
    for store in stores:
        store.close()
    assert b"swordfish" not in Path(released).read_bytes()
