import gzip
import json
import os
import subprocess
from pathlib import Path

import pytest

from foldline._cli.replay.logs.source import zstd
from tests.cli.replay.command import COMMAND, dialogue, figures, replay, task, write
from tests.cli.replay.logs.samples import LOGS, jsonl


def test_a_folder_is_walked_for_logs_and_no_store_is_made(tmp_path):
    (tmp_path / "a" / "b").mkdir(parents=True)
    for agent, records in LOGS.items():
        packer = zstd if agent.startswith("codex") else gzip
        (tmp_path / "a" / "b" / agent).write_bytes(packer.compress(jsonl(records).encode()))
    (tmp_path / "a" / "notes.txt").write_text("Not a log")
    (tmp_path / "foldline.toml").write_text('store = "mine.db"')
    found = figures(tmp_path, "a", "a/b/pi", "--config", "foldline.toml")
    assert [(each["agent"], each["calls"]) for each in found.values()] == [
        (agent, 2) for agent in sorted(LOGS)
    ]
    assert sorted(os.listdir(tmp_path)) == ["a", "foldline.toml"]
    assert not list(Path.home().rglob("*.db"))


def test_bad_files_are_named_and_do_not_stop_the_others(tmp_path):
    (tmp_path / "damaged").write_text('{"role": "user", "content": oops}')
    (tmp_path / "prose").write_text("Not a log")
    (tmp_path / "empty").mkdir()
    write(tmp_path / "oversized", [{"role": "system", "content": "word " * 3000}, *task(1)[1:]])
    write(tmp_path / "good", task(1))
    bad = ["damaged", "prose", "missing", "empty", "oversized"]
    done = replay(tmp_path, *bad, "good", "--json", "--window", "2000")
    assert done.returncode == 1
    assert json.loads(done.stdout)["file"] == "good"
    assert [line.split()[1].rstrip(":,") for line in done.stderr.splitlines()] == bad


def test_names_and_text_are_shown_as_text(tmp_path):
    text = "[bold]x\x1b[2J"
    write(tmp_path / text, dialogue(f"{text}\ud800 好", "Yes"), model=text)
    report = replay(tmp_path, text, f"no{text}")
    shown = replay(tmp_path, text, "--show", "1")
    for output in (report.stdout, report.stderr, shown.stdout):
        assert r"[bold]x\x1b[2J" in output
        assert "\x1b" not in output
    assert "好" in shown.stdout
    assert "Yes" not in shown.stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["log", "--show", "3"], "no call 3; the log has 2"),
        ([".", "--show", "1"], "one file"),
        (["log", "--mode", "eager"], "--mode"),
    ],
)
def test_a_bad_flag_is_explained(tmp_path, arguments, cause):
    write(tmp_path / "log", task(1))
    done = replay(tmp_path, *arguments)
    assert (done.returncode, done.stdout) == (1, "")
    assert cause in done.stderr


def test_a_terminal_gets_a_progress_bar_that_stays_off_stdout(tmp_path):
    write(tmp_path / "[bold]log", task(1))
    ours, theirs = pytest.importorskip("pty").openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "wb") as terminal:
        printed = subprocess.check_output(
            [*COMMAND, "[bold]log", "--json"],
            cwd=tmp_path,
            stderr=terminal,
            env=os.environ | {"TERM": "xterm"},
        )
        terminal.write(b"\n")  # So that the read returns even if nothing was drawn.
        terminal.flush()
        assert b"[bold]log" in screen.read(4096)
    assert json.loads(printed)["calls"] == 2
