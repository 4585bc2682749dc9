"""The agent's tools, as a model calls them."""

import asyncio
import re
import threading
from pathlib import Path

import pytest

from foldline._base.settings import Settings
from foldline._cli.agent import chats, grep, process
from foldline._store import Store
from tests.fake import Say

from .conftest import calling, page
from .test_chat import ctrl_c


def test_read_search_and_the_start_up_file(chat, model, folder):
    (folder / "AGENTS.md").write_text("Answer in rhyme.")
    (folder / "a.txt").write_text("hay\nneedle\n")
    (folder / ".gitignore").write_text("[\n")
    calls = [
        ("search", {"pattern": "[[n]eed+le"}),
        ("read_file", {"path": "a.txt"}),
        ("search", {"pattern": "x", "path": ".."}),
    ]
    model.script = [Say(calls=calls)]
    assert "read_file a.txt" in chat("Look.").err
    found, read, refused = model.seen[-1].results
    assert found == "a.txt:2:needle"
    assert "hay" in read
    assert "outside" in refused
    assert "Answer in rhyme." in model.seen[0].body["messages"][0]["content"]


def test_a_long_start_up_file_is_cut_to_the_window_that_was_found(chat, model, folder):
    (folder / "AGENTS.md").write_text("\n".join(map(page, range(9))))
    model.resize(2048)
    ran = chat("hi")
    assert ran.out == "ok\n"
    assert "AGENTS.md" in ran.err


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("needle$", "a.txt:1:Needle\nsub/b.txt:2:a needle"),
        ("^Needle", "a.txt:1:Needle"),
        ("main(", "sub/b.txt:1:main()"),
        (r"b\.txt", "sub/b.txt"),
        ("sub/b", "sub/b.txt"),
        ("**/*.txt", "a.txt\nsub/b.txt"),
        ("^$", "No matches."),
        ("a{99999999999}", "No matches."),
        ("thimble", "No matches."),
    ],
)
def test_search(folder, tmp_path, capsys, pattern, found):
    files = {
        "a.txt": "\ufeffNeedle\r\n",
        "sub/b.txt": "main()\na needle",
        "binary": "\0\nneedle",
        ".gitignore": "\ufeffbuilt/\r\n*.tmp",
        "sub/.gitignore": "\ufeff*.log",
        "sub/e.tmp": "needle",
        "built/c.txt": "needle",
        "sub/d.log": "needle",
        "../outside.txt": "needle",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(text.encode())
    (folder / "link.txt").symlink_to(tmp_path / "outside.txt")
    (folder / "up").symlink_to(tmp_path)
    grep.main(pattern, ".")
    assert capsys.readouterr().out == found


def test_a_large_file_is_searched_when_it_is_named(folder, capsys):
    (folder / "big.log").write_text("-" * grep.MAX_FILE_BYTES + "-\nneedle")
    grep.main("needle", ".")
    assert "such as big.log. Give a large file as the path" in capsys.readouterr().out
    grep.main("needle", "big.log")
    assert capsys.readouterr().out == "big.log:2:needle"


def test_the_user_is_not_asked_about_what_is_no_command(chat, model):
    model.script = [Say(calls=[("shell", {"command": each}) for each in (["ls"], " ")])]
    assert "nobody can be asked" not in chat("Go.").err
    listed, blank = model.seen[-1].results
    assert "valid string" in listed and "empty" in blank


def test_a_piped_line_is_no_consent(chat, model, folder):
    model.script = [calling("shell", command="touch made #\r\x1b[2Kls")]
    ran = chat("Go.", "y")
    assert not (folder / "made").exists()
    assert "did not allow" in model.seen[1].results[0]
    assert r"$ touch made #\r\x1b[2Kls" in ran.err


def test_shell(chat, model, monkeypatch):
    monkeypatch.setenv("FOLDLINE_UPSTREAM_KEY", "dummy-key")
    commands = ["echo out$FOLDLINE_UPSTREAM_KEY; cat", "echo bad >&2; exit 3", "seq 20000"]
    model.script = [calling("shell", command=command) for command in commands]
    assert chat("Go.", "Unread by cat.", yes=True).out == "ok\nok\n"
    plain, failed, long = (seen.results[0] for seen in model.seen[1:4])
    assert plain == "out\n"
    assert "Exit code: 3\nbad" in failed
    assert "1\n2\n3\n" in long and "20000" in long and "\n10000\n" not in long
    handle = re.search(r"out-[0-9a-f]+", long)[0]
    assert chat(f"/recall {handle} 48883", last=True).out.startswith("9999\n10000\n")


def test_ctrl_c_ends_a_command_and_keeps_its_output(chat, model, folder):
    command = "sleep 60 & echo $! > pid; echo so far; kill -INT $PPID; wait"
    model.script = [Say(calls=[("shell", {"command": each}) for each in (command, "touch made")])]
    assert chat("Go.", yes=True).status == 130
    status = Path("/proc", (folder / "pid").read_text().strip(), "status")
    assert not status.exists() or "zombie" in status.read_text()
    assert not (folder / "made").exists()
    chat("What happened?", last=True)
    stopped, unrun = (text for role, text in model.last_messages if role == "tool")
    assert "Stopped by the user.\nso far" in stopped
    assert "Not run" in unrun


def test_a_program_is_bounded_in_time_and_memory(folder):
    def run(script, seconds):
        return asyncio.run(process.run(["sh", "-c", script], folder, seconds, threading.Event()))

    assert run("echo begun; sleep 60", 0.2) == ("begun\n", None)
    output, code = run("echo first; head -c 9000000 /dev/zero; echo last", 30)
    assert code == 0
    assert output.startswith("first") and output.endswith("last\n")
    assert len(output) < process.MAX_OUTPUT_BYTES + 100


def test_bad_calls_are_answered_and_can_be_sent_back(chat, model):
    model.script = [Say(calls=[("read_file", '{"path": "a'), ("fly", {}), ("shell", "")])]
    assert chat("Go.", yes=True).out == "ok\n"
    broken, unknown, bare = model.seen[-1].results
    assert "path" in broken and "fly" in unknown and "command" in bare


def test_a_chat_that_was_killed_in_a_call_resumes(chat, model, folder):
    model.script = [calling("shell", command="true")]
    id = re.search(r"--resume (\w+)", chat("Go.").err)[1]
    store = Store(Settings().store)
    killed = chats.load(store, id, folder)
    del killed.messages[2:]
    chats.save(store, killed, 0)
    store.close()
    assert chat("Well?", resume=id).out == "ok\n"
    assert "may have run in part" in model.seen[-1].text


@pytest.mark.parametrize("fork", [False, True])
def test_a_subagent_works_unseen_and_has_no_shell(chat, model, folder, fork):
    model.script = [
        calling("subagent", task="Count the geese.", fork=fork),
        calling("shell", command="touch made"),
        Say("Seven geese."),
    ]
    assert chat("The farm is Oakley.", yes=True).out == "ok\n"
    parent, child, _, after = model.seen
    assert "Seven geese." in after.results[0]
    assert ("Oakley" in child.text) == fork == (child.cached >= parent.tokens - 10)
    assert not (folder / "made").exists()


def test_ctrl_c_stops_a_subagents_call(chat, model):
    def slow(seen):
        ctrl_c()
        return Say("Slowly", hold=threading.Event())

    model.script = [calling("subagent", task="Count."), slow]
    assert chat("Go.").status == 130
    assert model.dropped.wait(5)
    assert chat("Well?", last=True).out == "ok\n"
