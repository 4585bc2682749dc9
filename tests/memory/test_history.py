"""Commits, consent, and sharing the folder with the user's editor, git and other processes."""

import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from typer.testing import CliRunner

from foldline import FoldlineError
from foldline._cli import app
from foldline.memory import Memory, Source
from tests.memory.conftest import git, save


def test_git_sees_a_clean_repository_with_the_evidence(memory):
    source = Source("c1", ("m3", "m7"))
    commit = memory.write("项目/shop.md", "- Port 80.", source=source)
    assert git(memory, "status", "--porcelain") == git(memory, "fsck", "--strict") == ""
    assert git(memory, "log", "--format=%(trailers)").split() == [
        *("Conversation:", "c1", "Evidence:", "m3", "m7")
    ]
    assert memory.log() == memory.citing("c1") == [commit] and commit.source == source
    assert memory.citing("c2") == [] and "+- Port 80." in memory.diff(commit.id[:6])


def test_the_users_own_commits_and_staged_work_are_respected(memory):
    save(memory, "a.md", "- One.\n")
    git(memory, "init", "-qb", "trunk")
    git(memory, "add", ".")
    git(memory, "commit", "-qm", "Start")
    git(memory, "gc", "-q")
    save(memory, "draft.md", "Not yet.\n")
    git(memory, "add", "draft.md")
    memory.write("a.md", "- Two.")
    assert git(memory, "status", "--porcelain") == "A  draft.md\n"
    assert [(c.source.by, c.names) for c in memory.log()] == [
        ("model", ("a.md",)),
        ("Me", ("a.md",)),
    ]


def test_a_repository_around_the_folder_is_not_touched(tmp_path):
    project = Memory(tmp_path)
    git(project, "init", "-q")
    Memory(tmp_path / "memory").write("a.md", "- One.")
    assert project.log() == [] and project.files() == []


def test_the_users_edit_is_committed_apart_and_keeps_its_line_ends(memory):
    save(memory, "a.md", "- Mine.\r\n")
    commit = memory.write("a.md", "- The model's.")
    assert (memory.folder / "a.md").read_bytes() == b"- Mine.\r\n- The model's.\r\n"
    assert [each.source.by for each in memory.log("a")] == ["model", "user"]
    memory.revert(commit.id)
    assert (memory.folder / "a.md").read_bytes() == b"- Mine.\r\n"


@pytest.mark.parametrize("name", ["system/user.md", "System/user.md", "./system\\deep/user"])
def test_a_models_write_to_system_waits_for_consent(memory, name):
    arguments = {"name": name, "text": "Use tabs.", "source": "user"}
    said = memory.call("memory_write", arguments, Source("c1", by="user"))
    assert memory.call("memory_write", arguments) == said
    (waiting,) = memory.waiting()
    assert f"foldline memory accept {waiting.id}" in said and memory.citing("c1") == [waiting]
    assert memory.pinned_text() == "" and "Nothing" in memory.search("tabs")
    assert memory.accept(waiting.id).source.conversation == "c1"
    assert "Use tabs." in memory.pinned_text() and memory.waiting() == []


def test_waiting_changes_are_independent_of_each_other_and_of_later_edits(memory):
    save(memory, "system/user.md", "- Be brief.\n")
    a, b, c = (memory.write("system/user.md", f"- Rule {name}.") for name in "ABC")
    save(memory, "system/user.md", "- Be very brief.\n")
    git(memory, "gc", "-q", "--prune=now")
    memory.accept(c.id)
    assert memory.revert(b.id) is None
    memory.accept(a.id)
    assert memory.read("system/user.md") == "- Be very brief.\n- Rule C.\n- Rule A.\n"
    assert memory.waiting() == [] and git(memory, "status", "--porcelain") == ""


def test_a_change_to_a_line_that_the_user_changed_is_refused(memory):
    save(memory, "system/user.md", "- Port 80.\n")
    waiting = memory.write("system/user.md", "81", old="80")
    save(memory, "system/user.md", "- Port 8080.\n")
    with pytest.raises(FoldlineError, match="same lines"):
        memory.accept(waiting.id)
    assert memory.read("system/user.md") == "- Port 8080.\n" and memory.waiting() == [waiting]


def test_any_commit_can_be_reverted_and_the_later_ones_stay(memory):
    a, b, c = (memory.write("a.md", f"- {n}.", description=f"Up to {n}") for n in "ABC")
    memory.revert(b.id)
    memory.revert(a.id)
    assert memory.read("a.md").endswith("---\n- C.\n")
    undone = memory.revert(c.id)
    assert "C." not in memory.search("C.")
    memory.revert(undone.id)
    assert "- C." in memory.read("a.md")


def test_reverting_a_new_file_removes_it_once(memory):
    commit = memory.write("deep/a.md", "- One.")
    memory.revert(commit.id)
    assert memory.files() == [] and git(memory, "status", "--porcelain") == ""
    with pytest.raises(FoldlineError, match="Nothing is left"):
        memory.revert(commit.id)


def test_ids_are_checked(memory):
    with pytest.raises(FoldlineError, match="no commits"):
        memory.accept("abcdef")
    commit = memory.write("a.md", "- One.")
    for id, cause in (("", "No memory commit"), ("HEAD", "No memory"), (commit.id, "not waiting")):
        with pytest.raises(FoldlineError, match=cause):
            memory.accept(id)


def test_nothing_is_written_while_the_users_git_is_at_work(memory):
    memory.write("a.md", "- One.")
    (memory.folder / ".git/index.lock").touch()
    with pytest.raises(FoldlineError, match=r"index\.lock"):
        memory.write("a.md", "- Two.")
    assert memory.read("a.md") == "- One.\n"


@pytest.mark.parametrize(
    ("command", "cause", "way_out"),
    [
        ("merge other", "git merge", "merge --abort"),
        ("rebase other", "git rebase", "rebase --abort"),
        ("cherry-pick other", "git cherry-pick", "cherry-pick --abort"),
        ("merge --squash other", "conflicts", "reset --hard"),
        ("checkout --detach", "detached", "checkout main"),
    ],
)
def test_nothing_is_committed_where_git_would_drop_it(memory, command, cause, way_out):
    memory.write("a.md", "- One.")
    git(memory, "checkout", "-b", "other")
    memory.write("a.md", "Theirs", old="One")
    git(memory, "checkout", "main")
    memory.write("a.md", "Mine", old="One")
    with suppress(subprocess.CalledProcessError):
        git(memory, *command.split())
    with pytest.raises(FoldlineError, match=cause):
        memory.write("a.md", "- Two.")
    git(memory, *way_out.split())
    memory.write("a.md", "- Two.")
    assert memory.read("a.md") == "- Mine.\n- Two.\n" and len(memory.log()) == 3


@pytest.mark.parametrize("command", ["init --object-format=sha256", "update-index --split-index"])
def test_a_repository_that_cannot_be_written_is_refused_before_any_change(memory, command):
    save(memory, "a.md", "- One.\n")
    for each in (command if "init" in command else "init", "add .", "commit -m Start", command):
        git(memory, *each.split())
    with pytest.raises(FoldlineError, match="SHA-256 or a split index"):
        memory.write("a.md", "- Two.")
    assert git(memory, "status", "--porcelain") == "" and len(memory.log()) == 1


def test_an_ignored_file_is_read_and_never_committed(memory):
    memory.write("tracked.md", "- One.")
    save(memory, ".gitignore", "private/\r\ntracked.md\r\n")
    save(memory, "private/health.md", "- Asthma.\n")
    with pytest.raises(FoldlineError, match="gitignore"):
        memory.write("private/health.md", "- Two.")
    memory.write("tracked.md", "- Two.")
    assert git(memory, "ls-files") == "tracked.md\n" and "Asthma" in memory.search("asthma")


def test_a_byte_order_mark_hides_no_rule_of_gitignore(memory):
    save(memory, ".gitignore", "\ufeffprivate/\r\n")
    with pytest.raises(FoldlineError, match="gitignore"):
        memory.write("private/health.md", "- One.")


@pytest.mark.parametrize("setting", ["true", "input"])
def test_line_ends_that_git_converts_are_no_edit(memory, setting):
    memory.folder.mkdir(exist_ok=True)
    git(memory, "init", "-q")
    git(memory, "config", "core.autocrlf", setting)
    save(memory, "a.md", "- One.\r\n")
    save(memory, "system/user.md", "- Be brief.\r\n")
    git(memory, "add", ".")
    git(memory, "commit", "-qm", "Start")
    commit = memory.write("a.md", "- Two.")
    assert (memory.folder / "a.md").read_bytes() == b"- One.\r\n- Two.\r\n"
    assert git(memory, "show", "--numstat", "--format=") == "1\t0\ta.md\n"
    waiting = memory.write("system/user.md", "- Use tabs.")
    assert memory.write("system/user.md", "- Use tabs.") == waiting
    memory.accept(waiting.id)
    memory.revert(commit.id)
    assert (memory.folder / "a.md").read_bytes() == b"- One.\r\n"
    assert [each.subject.split()[0] for each in memory.log()] == ["Revert", "Add", "Add", "Start"]
    assert git(memory, "status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("tracked", "name", "cause"),
    [
        ("shop", "shop/deep/a.md", "under shop, which git tracks as a file"),
        ("a.md/b.md", "a.md", "is a folder in git"),
    ],
)
def test_a_path_that_git_tracks_as_another_kind_is_refused(memory, tracked, name, cause):
    memory.folder.mkdir(exist_ok=True)
    git(memory, "init", "-q")
    save(memory, tracked, "- One.\n")
    git(memory, "add", ".")
    git(memory, "commit", "-qm", "Start")
    git(memory, "rm", "-q", tracked)
    with pytest.raises(FoldlineError, match=cause):
        memory.write(name, "- Two.")
    assert len(memory.log()) == 1 and memory.files() == []
    git(memory, "commit", "-qm", "Remove it")
    assert memory.write(name, "- Two.").names == (name,)


def test_a_shallow_clone_has_a_log(memory, tmp_path):
    memory.write("a.md", "- One.")
    memory.write("a.md", "- Two.")
    git(memory, "clone", "--depth=1", memory.folder.as_uri(), tmp_path / "clone")
    clone = Memory(tmp_path / "clone")
    clone.write("a.md", "- Three.")
    assert len(clone.log()) == 2


def test_writers_that_start_at_once_lose_nothing(memory):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: Memory(memory.folder).write("a.md", f"- Fact {n}."), range(8)))
    assert sorted(memory.read("a.md").splitlines()) == [f"- Fact {n}." for n in range(8)]
    assert len(memory.log()) == 8 and git(memory, "status", "--porcelain") == ""


KILLED = """
import itertools, os, sys
from foldline.memory import Memory, Source, _git

for last in itertools.count():
    memory = Memory(f"{sys.argv[1]}/{last}")
    memory.write("a.md", "- One.")
    if not os.fork():
        steps = itertools.count()
        def die(event, _):
            if event in ("os.rename", "os.remove") and next(steps) == last:
                os._exit(9)
        sys.addaudithook(die)
        memory.write("a.md", "- Two.", source=Source("c1"))
        os._exit(0)
    if not os.wait()[1]:
        break
"""


def test_a_write_that_is_killed_at_any_step_is_done_exactly_once(tmp_path):
    subprocess.run([sys.executable, "-c", KILLED, tmp_path], check=True)
    memories = [Memory(folder) for folder in tmp_path.iterdir()]
    assert len(memories) > 6
    for memory in memories:
        memory.write("a.md", "- Two.", source=Source("c1"))
        assert memory.read("a.md") == "- One.\n- Two.\n"
        assert [commit.source.conversation for commit in memory.log()] == ["c1", ""]
        assert git(memory, "status", "--porcelain", "-uno") == ""


def test_the_logged_command_shows_a_waiting_change_in_any_folder(tmp_path, caplog):
    caplog.set_level("INFO", "foldline")
    Memory(tmp_path / "my notes").write("system/user.md", "- Answer in French.")
    _, *arguments = shlex.split(caplog.text.split("`")[1])
    assert "+- Answer in French." in CliRunner().invoke(app, arguments).output
