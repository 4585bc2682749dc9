"""The store on a real PostgreSQL."""

import sys
import threading
import time
from contextlib import closing

import psycopg
import pytest

from foldline import Engine, FoldlineError
from foldline._store import Store
from foldline._store import postgres as backend
from foldline._store.database import of_tenant
from tests.chats import body, drive, loop, user

from . import install, postgres

HISTORY = [user("Fix the parser."), *loop(16)]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with postgres.running(tmp_path_factory.mktemp("postgres")) as server:
        yield server


def test_the_store_suite(server, sandbox, report):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    suites = install.ROOT / "tests/store", install.ROOT / "tests/promises/test_lineage.py"
    said = sandbox.start(*command, *suites, STORE_TESTS_SERVER=server.url()).finish(600)
    assert server.sql("SELECT count(*) FROM pg_tables WHERE tablename = 'plans'")[0][0] > 30
    report(said.splitlines()[-1])


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        (lambda s: s.url(password="swordfish"), "password authentication failed"),
        (lambda s: s.url("nowhere"), '"nowhere" does not exist'),
        (lambda s: s.url(password="sword%zzfish"), "percent-encoded"),
        (lambda s: s.url(password="sw@swordfish"), "percent-encoded"),
        (lambda s: s.url(password="sword/fish"), "percent-encoded"),
        (lambda s: s.url() + "?colour=red", "libpq's parameters"),
        (lambda s: s.url() + '?schema=a"b', "small letters"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(server, url, cause):
    with pytest.raises(FoldlineError, match=cause) as caught:
        Store(url(server))
    assert "fish" not in str(caught.value) and postgres.PASSWORD not in str(caught.value)


def test_a_foreign_or_later_schema_is_refused_and_left_alone(server):
    server.sql("CREATE SCHEMA shop; CREATE TABLE shop.recipes (name text)")
    with pytest.raises(FoldlineError, match="another program's"):
        Store(server.url() + "?schema=shop")
    assert server.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'shop'") == [("recipes",)]
    Store(server.url()).close()
    server.sql("UPDATE foldline.foldline_format SET version = 999")
    with pytest.raises(FoldlineError, match="later Foldline"):
        Store(server.url())


def test_a_role_needs_no_more_than_a_schema_of_its_own(server):
    server.sql("CREATE ROLE modest LOGIN PASSWORD 'p'; CREATE SCHEMA own AUTHORIZATION modest")
    url = server.url(user="modest", password="p")
    with pytest.raises(FoldlineError, match="permission denied"):
        Store(url + "?schema=other")
    with Engine(4000, url + "?schema=own") as engine:
        assert any(view.folded for view in drive(engine, HISTORY))


def test_tenants_share_connections_and_no_rows(server):
    address = server.new_store() + "&application_name=shared"
    stores = [Store(of_tenant(address, f"t{n}")) for n in range(12)]
    for n, store in enumerate(stores):
        store.save_scale("m", n)
    assert [store.scale("m") for store in stores] == list(range(12))
    query = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'shared'"
    assert server.sql(query)[0][0] <= 8
    for store in stores:
        store.close()


def test_a_connection_that_breaks_in_mid_write_costs_no_fold(server):
    address = server.url() + "?schema=broken"
    with Engine(4000, address) as engine, psycopg.connect(server.url()) as holder:
        holder.execute("LOCK TABLE broken.decisions IN SHARE MODE")
        views = []
        call = threading.Thread(target=lambda: views.append(engine.prepare(body(HISTORY))))
        call.start()
        waiting = "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE NOT granted"
        while call.is_alive() and not server.sql(waiting):
            time.sleep(0.02)
        holder.rollback()
        call.join(60)
        assert views[0].folded and engine.prepare(body(HISTORY)).request == views[0].request


def test_in_a_long_outage_the_last_good_view_goes_and_nothing_is_hidden(server, monkeypatch):
    monkeypatch.setattr(backend, "_OUTAGE_SECONDS", 0.5)
    address = server.new_store()
    with Engine(4000, address) as engine:
        view = engine.prepare(body(HISTORY))
        server.crash()
        try:
            more = loop(1, 10, "more")
            sent = engine.prepare(body([*HISTORY, *more])).request["messages"]
            assert sent == [*view.request["messages"], *more]
            with pytest.raises(FoldlineError, match="does not answer") as caught:
                engine.prepare(longer := body([*HISTORY, *loop(20, name="late")]))
            assert caught.value.status == 503
        finally:
            server.start()
        monkeypatch.undo()
        assert engine.prepare(longer).folded
    with closing(Store(address)) as store:
        assert store.originals(view.point)[1] == HISTORY


def test_a_writer_that_froze_holds_up_its_own_tenant_only_and_not_for_long(server, monkeypatch):
    monkeypatch.setattr(backend, "_IDLE_SECONDS", 2)
    address = server.new_store()
    with (
        closing(Store(address)) as frozen,
        closing(Store(address)) as rival,
        closing(Store(of_tenant(address, "other"))) as other,
    ):
        with pytest.raises(FoldlineError, match="connection broke"), frozen.db.writing() as db:
            other.save_scale("m", 3)
            db.execute("INSERT INTO models VALUES ('lost', 9)")
            assert db.execute("SELECT count(*) FROM models").fetchone() == (1,)
            other.save_scale("alive", 2)
            rival.save_scale("m", 2)
        assert (frozen.scale("m"), frozen.scale("lost"), other.scale("alive")) == (2, 1, 2)
