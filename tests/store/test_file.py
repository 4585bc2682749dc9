"""The store as a file on disk."""

import os
import sqlite3
import threading
from contextlib import closing

import pytest

from foldline import Engine, FoldlineError
from foldline._base.errors import Unavailable
from foldline._engine.api import core_of
from foldline._store import Store, database, erase, sqlite
from tests.chats import body, drive, loop, user


def query(path, statement):
    with closing(sqlite3.connect(path)) as db:
        return db.execute(statement).fetchall()


@pytest.mark.skipif(os.name == "nt", reason="Windows has no file modes")
def test_only_the_owner_can_read_the_store_and_its_log(tmp_path):
    with Engine(4000, tmp_path / "new" / "store.db") as engine:
        engine.prepare(body([user("Hello.")]))
        modes = [file.stat().st_mode & 0o777 for file in (tmp_path / "new").iterdir()]
    assert modes == [0o600] * 3


def test_the_file_says_whose_it_is_and_in_which_format(tmp_path):
    Engine(store=tmp_path / "store.db").close()
    found = query(tmp_path / "store.db", "SELECT * FROM pragma_application_id, pragma_user_version")
    assert found == [(database.APPLICATION_ID, len(database.MIGRATIONS))]


@pytest.mark.parametrize("cause", ["not a database", "another program's", "later Foldline"])
def test_a_foreign_or_later_file_is_refused_and_left_alone(tmp_path, cause):
    path = tmp_path / "store.db"
    if cause == "not a database":
        path.write_text("My notes.\n" * 100)
    elif cause == "another program's":
        query(path, "CREATE TABLE recipes (name)")
    else:
        Engine(store=path).close()
        query(path, "PRAGMA user_version = 999")
    before = path.read_bytes(), path.stat().st_mode
    with pytest.raises(FoldlineError, match=cause):
        Engine(store=path)
    assert (path.read_bytes(), path.stat().st_mode) == before


def test_a_message_is_stored_once_however_often_it_is_sent(tmp_path):
    rounds = loop(20)
    with Engine(4000, tmp_path / "store.db") as engine:
        for opening in ("One.", "One.", "Two."):
            drive(engine, [user(opening), *rounds])
    assert query(tmp_path / "store.db", "SELECT count(*) FROM messages") == [(len(rounds) + 2,)]


def test_erasing_from_a_small_store_leaves_no_copy_in_unused_space(tmp_path):
    path = tmp_path / "store.db"
    with Engine(4000, path) as engine:
        view = engine.prepare(body([user("The code is swordfish.")]))
        with closing(sqlite3.connect(path, isolation_level=None)) as db:
            db.execute("PRAGMA secure_delete = OFF")
            db.execute("INSERT INTO models SELECT body, 1 FROM messages")
            db.execute("DELETE FROM models")
        engine.forget(view.conversation)
        assert not any(b"swordfish" in file.read_bytes() for file in tmp_path.iterdir())


def test_erasing_reads_no_whole_table_even_by_a_cascade(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "_REWRITTEN_BYTES", 0)  # So that these stores count as large.

    def steps_to_erase(others):
        with Engine(4000, tmp_path / f"{others}.db") as engine:
            for n in range(others):
                engine.prepare(body([user(f"Task {n}.")]))
            point = drive(engine, [user("Forget me."), *loop(20)])[-1].point
            store, steps = core_of(engine).store, []
            store.db._writer.set_progress_handler(lambda: steps.append(1), 1)
            erase.forget(store, point)
            erase.expire(store, 0)
        return len(steps)

    assert steps_to_erase(200) < steps_to_erase(1) + 100
    path = tmp_path / "1.db"
    for table in database.tables():
        for (column,) in query(path, f"SELECT \"from\" FROM pragma_foreign_key_list('{table}')"):
            [step] = query(path, f"EXPLAIN QUERY PLAN SELECT * FROM {table} WHERE {column} = ''")
            assert step[-1].startswith("SEARCH"), (table, column)


def test_a_long_read_holds_up_no_call_and_a_purge_outwaits_it(tmp_path):
    with Engine(4000, tmp_path / "store.db") as engine:
        store = core_of(engine).store
        point = engine.prepare(body([user("swordfish")])).point
        forgetting = threading.Thread(target=erase.forget, args=(store, point))
        with store.db.reading() as db:
            db.execute("SELECT count(*) FROM messages").fetchone()
            forgetting.start()
            for n in range(5):
                kept = engine.prepare(body([user(f"Call {n}.")])).point
                assert engine.recall(kept, handle="m1") == f"Call {n}."
            assert forgetting.is_alive()
        forgetting.join()
        assert not any(b"swordfish" in file.read_bytes() for file in tmp_path.iterdir())


def test_a_purge_that_a_reader_outlasts_says_so_and_the_next_completes_it(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "_PURGE_SECONDS", 0)
    with Engine(4000, tmp_path / "store.db") as engine:
        store = core_of(engine).store
        point = engine.prepare(body([user("swordfish")])).point
        with store.db.reading() as db, pytest.raises(FoldlineError, match="write-ahead log"):
            db.execute("SELECT count(*) FROM messages").fetchone()
            erase.forget(store, point)
        assert erase.expire(store, 0) == (0, 0)
        assert not any(b"swordfish" in file.read_bytes() for file in tmp_path.iterdir())


@pytest.mark.parametrize("name", ["a b?mode=ro#%41.db", "记录.db"])
def test_a_path_is_not_read_as_a_uri(tmp_path, name):
    with closing(Store(str(tmp_path / name))) as store:
        store.save_scale("m", 2)
        assert store.scale("m") == 2
    assert [file.name for file in tmp_path.iterdir()] == [name]


def test_under_a_lock_only_the_first_writer_waits_in_full(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "_BUSY_SECONDS", 0.05)
    store, other = Store(str(tmp_path / "store.db")), sqlite3.connect(tmp_path / "store.db")

    def patience():
        with store.db._as_writer() as db:
            return db.execute("PRAGMA busy_timeout").fetchone()[0]

    with closing(store), closing(other):
        other.execute("BEGIN EXCLUSIVE")
        with pytest.raises(Unavailable, match="locked"):
            store.save_scale("m", 2)
        assert patience() < 50
        other.rollback()
        store.save_scale("m", 2)
        assert patience() == 50
