"""With no argument, `replay` offers the logs in the usual folders of the test's own home."""

import json
import os
from pathlib import Path

import pytest
from platformdirs import user_config_path
from typer.testing import CliRunner

from foldline._base.errors import FoldlineError
from foldline._cli import app
from foldline._cli.replay.places import usual_logs
from tests.cli.replay.logs.samples import LOGS, jsonl

CLINE_TASK = "tasks/1/api_conversation_history.json"
# The agent, its variable, the folder that the variable replaces, and a log in it.
PLACES = [
    ("Claude Code", "CLAUDE_CONFIG_DIR", ".claude", "projects/-src/a.jsonl"),
    ("Codex", "CODEX_HOME", ".codex", "sessions/2026/01/01/rollout-a.jsonl.zst"),
    ("Codex", "CODEX_HOME", ".codex", "archived_sessions/rollout-a.jsonl"),
    ("pi", "PI_CODING_AGENT_DIR", ".pi/agent", "sessions/--src--/a.jsonl"),
    ("pi", "PI_CODING_AGENT_SESSION_DIR", ".pi/agent/sessions", "a.jsonl"),
    ("Cline", "CLINE_DIR", ".cline", f"data/{CLINE_TASK}"),
    ("Cline", "CLINE_DATA_DIR", ".cline/data", CLINE_TASK),
    ("Cline", "CLINE_SESSION_DATA_DIR", ".cline/data/sessions", "s/s.messages.json"),
]


@pytest.fixture(autouse=True)
def _only_our_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [*(row[1] for row in PLACES), "AIDER_CHAT_HISTORY_FILE", "MSWEA_GLOBAL_CONFIG_DIR"]:
        monkeypatch.delenv(name, raising=False)


def put(path, agent="messages", changed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(jsonl(LOGS[agent]))
    os.utime(path, (changed, changed))
    return path


def offered():
    return [(each.agent, each.path) for each in usual_logs()]


def choosing(answer):
    done = CliRunner().invoke(app, ["replay", "--json"], input=answer, catch_exceptions=False)
    return [json.loads(line)["agent"] for line in done.stdout.splitlines()], done.stderr


@pytest.mark.parametrize(("agent", "variable", "folder", "log"), PLACES)
def test_a_variable_moves_an_agents_folder(tmp_path, monkeypatch, agent, variable, folder, log):
    usual, moved = put(Path.home() / folder / log), put(tmp_path / "[moved]" / log)
    put(Path.home() / folder / "settings.json")
    assert offered() == [(agent, usual)]
    monkeypatch.setenv(variable, str(tmp_path / "[moved]"))
    assert offered() == [(agent, moved)]


def test_editors_and_the_working_folder_are_searched(monkeypatch):
    editor = user_config_path("Cursor", False, roaming=True) / "User/globalStorage"
    cline = put(editor / "saoudrizwan.claude-dev" / CLINE_TASK, changed=3)
    aider = put(Path(".aider.chat.history.md"), changed=2)
    mini = put(user_config_path("mini-swe-agent") / "last_mini_run.traj.json", changed=1)
    assert offered() == [("Cline", cline), ("aider", aider), ("mini-swe-agent", mini)]
    monkeypatch.setenv("AIDER_CHAT_HISTORY_FILE", str(moved := put(Path("notes/[chat].md"))))
    assert offered()[1:] == [("mini-swe-agent", mini), ("aider", moved)]


def test_the_newest_are_listed_and_the_chosen_ones_replayed():
    for n in range(10):
        put(Path.home() / f".claude/projects/p/{n}.jsonl", "claude-code", changed=n)
    put(Path.home() / ".codex/sessions/rollout-a.jsonl", "codex", changed=99)
    agents, listing = choosing("2, 1\n")
    assert agents == ["claude-code", "codex"]
    assert "Found 11 logs" in listing and "1.jsonl" in listing and "0.jsonl" not in listing
    assert [len(choosing(answer)[0]) for answer in ("\n", "all\n")] == [10, 11]
    for answer, cause in (("11\n", "not a number from 1 to 10"), ("", "No log was chosen")):
        with pytest.raises(FoldlineError, match=cause):
            choosing(answer)


def test_without_any_log_it_asks_for_a_path():
    with pytest.raises(FoldlineError, match="Name a file or a folder"):
        choosing("")
