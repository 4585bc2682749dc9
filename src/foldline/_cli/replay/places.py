"""Where agents keep their logs, and the choice that `replay` offers when it is given none."""

import glob
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_config_path

from foldline._base.errors import FoldlineError
from foldline._cli.output import counted, local_time, table

_LISTED = 10
_CLINE_TASKS = "tasks/*/api_conversation_history.json"
_NAME_ONE = "Name a file or a folder: foldline replay PATH"


class Found(NamedTuple):
    changed: float
    size: int
    agent: str
    path: Path


def _place(variable: str, default: Path | str) -> Path:
    return Path(os.environ.get(variable) or default).expanduser()


def _places() -> list[tuple[str, Path, str]]:
    """Each agent's folders, and the pattern of its logs there."""
    pi = _place("PI_CODING_AGENT_DIR", "~/.pi/agent")
    cline = _place("CLINE_DATA_DIR", _place("CLINE_DIR", "~/.cline") / "data")
    # Each editor that derives from VS Code has a folder of its own.
    editors = user_config_path(roaming=True), Path.home() / ".vscode-server"
    in_editor = f"*/User/globalStorage/saoudrizwan.claude-dev/{_CLINE_TASKS}"
    aider = _place("AIDER_CHAT_HISTORY_FILE", ".aider.chat.history.md")
    mini = _place("MSWEA_GLOBAL_CONFIG_DIR", user_config_path("mini-swe-agent"))
    return [
        ("Claude Code", _place("CLAUDE_CONFIG_DIR", "~/.claude"), "projects/*/*.jsonl"),
        ("Codex", _place("CODEX_HOME", "~/.codex"), "*sessions/**/rollout-*.jsonl*"),
        ("pi", _place("PI_CODING_AGENT_SESSION_DIR", pi / "sessions"), "**/*.jsonl"),
        ("Cline", cline, _CLINE_TASKS),
        ("Cline", _place("CLINE_SESSION_DATA_DIR", cline / "sessions"), "*/*.messages.json"),
        *(("Cline", folder, in_editor) for folder in editors),
        ("aider", aider.parent, glob.escape(aider.name)),
        ("mini-swe-agent", mini, "*.traj.json"),
    ]


def usual_logs() -> list[Found]:
    """The newest first. No file is opened."""
    found = []
    for agent, folder, pattern in _places():
        for path in filter(os.path.isfile, folder.glob(pattern)):
            with suppress(OSError):  # The agent may delete a log at any time.
                about = path.stat()
                found.append(Found(about.st_mtime, about.st_size, agent, path))
    return sorted((each for each in found if each.size), reverse=True)


def choose() -> list[Path]:
    """List the newest logs and ask which to replay, on stderr, so that `--json` stays clean."""
    if not (found := usual_logs()):
        raise FoldlineError(f"There are no logs in the agents' usual folders. {_NAME_ONE}")
    listed = {str(number): each for number, each in enumerate(found[:_LISTED], 1)}
    rows = [
        [number, local_time(changed), f"{size / 1e6:,.1f} MB", agent, str(path)]
        for number, (changed, size, agent, path) in listed.items()
    ]
    heading = f"Found {counted(len(found), 'log')}. The newest:"
    question = 'Replay which? Give numbers, "all", or Enter for those listed: '
    print(heading, *table(rows), question, sep="\n", end="", file=sys.stderr, flush=True)
    if not (answer := sys.stdin.readline()):
        print(file=sys.stderr)
        raise FoldlineError(f"No log was chosen. {_NAME_ONE}")
    numbers = answer.lower().replace(",", " ").split() or list(listed)
    if numbers == ["all"]:
        return [each.path for each in found]
    if unknown := [number for number in numbers if number not in listed]:
        raise FoldlineError(f"{unknown[0]!r} is not a number from 1 to {len(listed)}.")
    return [listed[number].path for number in numbers]
