"""`foldline list`, `pins`, `export` and `foldline gc`."""

import json
import time
from contextlib import closing

import pytest
from typer.testing import CliRunner

from foldline import Engine, FoldlineError
from foldline._cli import app
from foldline._engine.api import core_of
from foldline._store import Store, outputs
from foldline._store.database import of_tenant
from tests.chats import body, drive, loop, reply, user
from tests.store.conftest import rows

HISTORY = [user("Fix the parser. 折线"), *loop(16)]
KEYS = '[keys]\nred = "red-0123456789abcdef"\nblue = "blue-0123456789abcdef"\n'


def run(*args):
    return CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False).stdout


def fill(address, history=HISTORY, days_ago=0):
    with Engine(4000, address) as engine:
        core_of(engine).clock = lambda: time.time() - days_ago * 86400
        return drive(engine, history)


def openings(address):
    with closing(Store(address)) as store:
        return [each.opening["content"] for each in store.conversations()]


@pytest.fixture
def team(tmp_path, address):
    for name in ("red", "blue"):
        fill(of_tenant(address, name), [user(f"{name} old")], days_ago=40)
        fill(of_tenant(address, name), [user(f"{name} new")])
    (tmp_path / "team.toml").write_text(KEYS)
    return "--store", address, "--config", tmp_path / "team.toml"


@pytest.mark.parametrize(
    "opening",
    [
        [user(f"<system-reminder>{'Be brief. ' * 30}</system-reminder>\nFix it.")],
        [user("<local-command-stdout>Set</local-command-stdout>\nFix it.")],
        [user("<environment_context>/shop</environment_context>"), user("Fix it.")],
        [user("This is the Qwen Code. We are setting up the context."), reply(), user("Fix it.")],
    ],
)
def test_list_titles_a_conversation_by_the_users_own_words(opening, tmp_path):
    fill(tmp_path / "s.db", [*opening, reply(), user("And the rest.")])
    assert run("list", "--store", tmp_path / "s.db").endswith("  Fix it.\n")


def test_pins_lists_those_that_are_not_taken_back(address):
    history = [user("pin: No tabs."), reply(), user("pin: No emoji."), reply(), user("unpin: m1")]
    id = fill(address, history)[-1].conversation
    for name in ([], [id]):
        rows = run("pins", *name, "--store", address).splitlines()[1:]
        assert [row.split() for row in rows] == [[id, "m3", "pin:", "No", "emoji."]]


def test_export_gives_the_originals_and_not_the_view(address):
    views = fill(address)
    fill(address, [user("Another.")])
    assert any(view.folded for view in views)
    lines = [json.loads(line) for line in run("export", "--store", address).splitlines()]
    assert [line["messages"] for line in lines] == [HISTORY, [user("Another.")]]
    assert json.loads(run("export", views[1].point, "--store", address))["messages"] == HISTORY[:3]


def test_an_exported_file_is_private_and_can_be_replayed(address, tmp_path):
    fill(address)
    run("export", "--store", address, "--folder", tmp_path / "out")
    (file,) = (tmp_path / "out").iterdir()
    assert file.stat().st_mode & 0o077 == 0
    assert "Foldline" in run("replay", file, "--window", 4000)


def test_a_wrong_name_or_store_is_refused_and_nothing_is_made(address, tmp_path):
    for command in (["export"], ["gc", "--retention-days", 1], ["export", "--to", tmp_path / "b"]):
        with pytest.raises(FoldlineError, match="There is no store"):
            run(*command, "--store", address)
    assert not Store.exists(address)
    point = fill(address, [user("Hello.")])[0].point
    with pytest.raises(FoldlineError, match="no conversation or point"):
        run("export", point, "../x", "--store", address, "--folder", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_store_moves_whole_to_a_file_and_back_and_work_goes_on(address, new_address, tmp_path):
    views, backup, restored = fill(address), str(tmp_path / "backup.db"), new_address()
    run("export", "--store", address, "--to", backup)
    run("export", "--store", backup, "--to", restored)
    assert rows(address) == rows(backup) == rows(restored)
    later = fill(restored, [*HISTORY, *loop(12, name="more")])
    assert [view.request for view in later[: len(views)]] == [view.request for view in views]
    assert len(rows(restored)["decisions"]) > len(rows(address)["decisions"])


def test_a_copy_never_overwrites(address, tmp_path):
    fill(address, [user("Mine.")])
    fill(other := str(tmp_path / "other.db"), [user("Theirs.")])
    for target in (other, address):
        with pytest.raises(FoldlineError, match="not empty"):
            run("export", "--store", address, "--to", target)
    assert (openings(address), openings(other)) == (["Mine."], ["Theirs."])


def test_gc_takes_the_idle_and_leaves_what_a_live_fork_needs(address, on_disk):
    fill(address, [*HISTORY, reply("swordfish"), user("More.")], days_ago=31)
    fork = [*HISTORY, reply("Another way."), user("Go on.")]
    with Engine(4000, address) as engine:
        view = engine.prepare(body(fork))
        assert "would forget 1 " in run(
            "gc", "--store", address, "--retention-days", 30, "--dry-run"
        )
        assert "forgot 0 " in run("gc", "--store", address, "--retention-days", 32)
        assert on_disk("swordfish")
        said = run("gc", "--store", address, "--retention-days", 30)
        assert "forgot 1 conversations and 2 messages" in said and not on_disk("swordfish")
        again = engine.prepare(body(fork))
        assert again.request == view.request and not again.folded
        assert HISTORY[2]["content"] in engine.recall(view.point, handle="m3")


def test_gc_takes_an_old_output_that_belongs_to_no_conversation(address, on_disk):
    with closing(Store(address)) as store:
        outputs.save(store, "swordfish", None, time.time() - 2 * 86400)
        outputs.save(store, "marlin", None, time.time())
    run("gc", "--store", address, "--retention-days", 1)
    assert on_disk("marlin") and not on_disk("swordfish")


@pytest.mark.parametrize("days", [[], ["--retention-days", "0"], ["--retention-days=-1"]])
def test_gc_wants_a_period(address, days):
    fill(address, [user("Hello.")], days_ago=1000)
    with pytest.raises(FoldlineError, match="--retention-days"):
        run("gc", "--store", address, *days)
    assert openings(address)


def test_gc_and_a_copy_go_over_every_tenant_unless_one_is_named(team, address, tmp_path):
    red, blue = of_tenant(address, "red"), of_tenant(address, "blue")
    run("gc", *team, "--retention-days", 30, "--tenant", "red")
    assert (openings(red), openings(blue)) == (["red new"], ["blue new", "blue old"])
    run("gc", *team, "--retention-days", 30)
    run("export", *team, "--to", tmp_path / "backup.db")
    assert openings(str(tmp_path / "backup.red.db")) == ["red new"]
    assert openings(str(tmp_path / "backup.blue.db")) == ["blue new"]


def test_export_reads_one_tenant_even_after_its_key_is_gone(team, address):
    with pytest.raises(FoldlineError, match="--tenant: one of red, blue"):
        run("export", *team)
    for name in ("green", "../red"):
        with pytest.raises(FoldlineError, match="no tenant"):
            run("export", *team, "--tenant", name)
    said = run("export", "--store", address, "--tenant", "red")
    assert "red old" in said and "blue" not in said
