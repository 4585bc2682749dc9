"""Notes and threads stay in their project, and leave with their conversation."""

import sqlite3
import subprocess
import time
from contextlib import closing

import pytest

from foldline import Engine, FoldlineError
from foldline._base.history import Message
from foldline._cli.mcp.tools import McpTools
from foldline._engine.api import core_of
from foldline._engine.background.work import Span
from foldline.memory import Memory, Source
from foldline.memory._erase import erase
from foldline.memory._files import MemoryFiles
from foldline.memory._people import Memories
from foldline.memory._records import Change
from foldline.toolkit import Toolkit
from tests.chats import reply, user
from tests.engine.test_people import QUESTION, long_talk, request, shown, work
from tests.memory.conftest import git
from tests.store.test_released import FOLDER

OTHER = "From now on always ship to Oslo."
WEBHOOK = "Why does the Stripe webhook time out?"


@pytest.fixture
def engine(tmp_path, memory):
    settings = {"memory": memory.folder, "single_user": True, "run_jobs": False}
    with Engine(3000, tmp_path / "s.db", **settings) as engine:
        yield engine


def in_folder(name):
    return f"Current working directory: {name}"


def link(engine, summary, project=""):
    view = engine.prepare(request([user(WEBHOOK)]))
    asked = [Message(None, "user", WEBHOOK)]
    span = Span(view.conversation, view.point, asked, 0, 1, time.time(), project=project)
    core_of(engine).memory_service.link(span, summary)
    return view.conversation


def in_git(memory):
    command = ["git", "cat-file", "--batch-all-objects", "--batch"]
    return subprocess.run(command, cwd=memory.folder, capture_output=True, check=True).stdout


def test_notes_and_threads_reach_only_their_project(engine, memory):
    memory.write("saved.md", "- Saved on purpose.")
    engine.prepare(request(long_talk(), in_folder("/srv/a")))
    work(engine)
    link(engine, "A slow query.", "/srv/a")
    for system in (in_folder("/srv/a"), in_folder("/srv/b"), "No folder."):
        noted = shown(engine.prepare(request(QUESTION, system)))
        told = shown(engine.prepare(request([user(f"{WEBHOOK} Again.")], system)))
        assert ("88412" in noted) == ("A slow query" in told) == ("/srv/a" in system)
        assert "Saved on purpose" in noted


def test_mcp_reads_its_own_projects_notes_and_takes_the_owners_turn(engine, memory, tmp_path):
    (root := tmp_path / "a").mkdir()
    engine.prepare(request(long_talk(), in_folder(root)))
    work(engine)
    own, other = (
        McpTools(Toolkit(r, engine), engine, Memories(memory), None) for r in (root, tmp_path)
    )
    assert "88412" in own.call("memory_search", {"query": "policy"})[0]
    assert "88412" not in other.call("memory_search", {"query": "policy"})[0]
    with pytest.raises(FoldlineError, match="another project's"):
        other.call("memory_read", {"name": memory.files()[0].name})

    customers = Memories(Memory(tmp_path / "shop"))
    customers.of("prompt-1", writing=True)
    McpTools(Toolkit(root, engine), engine, customers, None).call(
        "memory_write", {"name": "margins.md", "text": "- Our margin is 40%."}
    )
    assert not customers.of("prompt-1").files() and customers.of("").files()


@pytest.mark.parametrize("first", [True, False])
def test_forget_takes_its_notes_from_files_history_and_other_views(engine, memory, first):
    ids = {}
    for name in sorted(("gone", "kept"), reverse=not first):
        talk = long_talk() if name == "gone" else long_talk(OTHER)
        ids[name] = engine.prepare(request(talk)).conversation
        work(engine)
    running = [request([*QUESTION, reply(), user("Go on.")]), request(long_talk("Hello there."))]
    engine.prepare(request(QUESTION))
    assert all("88412" in shown(engine.prepare(each)) for each in running)
    assert b"88412" in in_git(memory)

    engine.forget(ids["gone"])
    for each in running:
        assert "88412" not in (view := shown(engine.prepare(each))) and "Oslo" in view
    assert b"88412" not in in_git(memory) and len(memory.citing(ids["kept"])) == 1
    assert not git(memory, "status", "--porcelain") and not git(memory, "fsck", "--no-dangling")


def test_forget_takes_its_thread_from_a_view_that_was_told_it(engine):
    id, talk = link(engine, "A slow query."), [user(f"{WEBHOOK} Again.")]
    assert "A slow query" in shown(engine.prepare(request(talk)))
    engine.forget(id)
    assert "A slow query" not in shown(engine.prepare(request([*talk, reply(), user("Go on.")])))


def test_a_history_that_the_user_works_in_is_left_alone_and_named(engine, memory, caplog):
    id = engine.prepare(request(long_talk())).conversation
    work(engine)
    git(memory, "tag", "mine")
    engine.forget(id)
    assert not memory.files() and b"88412" in in_git(memory)
    assert "history is unchanged" in caplog.text


def test_a_correction_is_undone_and_later_and_waiting_changes_stay(memory):
    files = MemoryFiles(memory.folder)
    memory.write("shop.md", "- Port 80.", description="the shop")
    before = memory.read("shop.md")
    after = before.replace("80", "88412").replace("the shop", "vault 88412")
    files.apply([Change("shop.md", before, after)], "Update", Source("c1", by="reflection"))
    memory.write("shop.md", "- Open on Sundays.")
    memory.write("system/user.md", "- Answer in French.")
    erase(files, "c1")
    assert memory.read("shop.md") == f"{before}- Open on Sundays.\n"
    assert b"88412" not in in_git(memory)
    memory.accept(memory.waiting()[0].id)
    assert "French" in memory.pinned_text()


def test_a_job_that_the_first_release_left_takes_no_folder_from_its_assistant(tmp_path, memory):
    memory.write("shop.md", "- Staging is on port 8443.")
    with closing(sqlite3.connect(tmp_path / "old.db")) as db:
        db.executescript((FOLDER / "format-7.sql").read_text("utf-8"))
        db.execute(
            "INSERT INTO jobs SELECT 'left', id, conversation, 'thread', 0, 1, 'queued', 0, 0, 0,"
            " '{}', '' FROM points LIMIT 1"
        )
        db.commit()
    with Engine(3000, tmp_path / "old.db", memory=memory.folder, run_jobs=False) as engine:
        core = core_of(engine)
        with core.store.db.reading() as db:
            (person,) = db.execute("SELECT person FROM jobs WHERE name = 'left'").fetchone()
        assert core.memory_service.for_writing(person, "", "c").folder == memory.folder
        assert "8443" in shown(engine.prepare(request(QUESTION)))
