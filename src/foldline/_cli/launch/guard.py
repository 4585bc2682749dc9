"""Claude Code's settings outrank its shell. Stop a prompt that would take a key to another host."""

import os
import subprocess
import sys
from pathlib import Path

from foldline._base.jsonutil import as_dict, parsed
from foldline._base.settings import PRESETS
from foldline._cli.launch import claude, standing
from foldline._cli.launch.base import Launch, for_messages, same_server
from foldline._cli.launch.claude import BASE_URL

_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")


def check() -> int:
    """The hook's exit status."""
    pid, setup = os.environ.get(claude.PID), standing.read().setups.get("claude")
    if not pid or not setup or os.environ.get(standing.UNDER_RUN):
        return 0
    settings = as_dict(parsed(setup["after"].removeprefix("\ufeff")))
    ours = claude.base_url(settings)
    # Otherwise the shell is outranked by a setting of the user's own, or of the project's.
    if not claude.added_by_setup(settings) or os.environ.get(BASE_URL, ours) != ours:
        return 0
    shell = _started_with(int(pid))
    meant = shell.get(BASE_URL)
    if not meant and not setup.get("upstream_given") and any(map(shell.get, _KEYS)):
        meant = PRESETS["anthropic"]
    behind = Launch("claude", [], {}, None, Path(), standing=standing.named()).behind
    if not meant or same_server(for_messages(behind(meant)), behind(ours)):
        return 0
    # The shell's URL is not shown, since it may hold a password.
    print(
        f"Foldline stopped this prompt: `foldline setup claude` sends all calls to {behind(ours)}, "
        f"but {BASE_URL} in your shell {'names another' if shell.get(BASE_URL) else 'is unset'}, "
        "so your key may be another provider's.\n"
        f"Use `foldline run -- claude`, which follows the shell, or set {BASE_URL} to match, or "
        "run `foldline setup claude --undo`.",
        file=sys.stderr,
    )
    return 2


def _started_with(pid: int) -> dict[str, str]:
    """A process's first environment. The one that its hooks inherit has the settings applied."""
    try:
        if sys.platform == "linux":
            entries = Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
        else:
            entries = subprocess.run(
                ["/bin/ps", "eww", str(pid)], capture_output=True
            ).stdout.split()
    except OSError:
        return {}
    return {name: value for name, _, value in (os.fsdecode(e).partition("=") for e in entries)}
