"""Run the real command on logs that are made here."""

import json
import subprocess
import sys

from tests.cli.replay.logs.samples import NOON_SECONDS, chat_call

COMMAND = [sys.executable, "-m", "foldline", "replay"]


def replay(folder, *arguments):
    return subprocess.run(
        [*COMMAND, *arguments], cwd=folder, capture_output=True, text=True, timeout=120
    )


def figures(folder, *arguments):
    """The objects that `--json` prints, by file."""
    done = replay(folder, "--json", *arguments)
    assert (done.returncode, done.stderr) == (0, "")
    return {each["file"]: each for each in map(json.loads, done.stdout.splitlines())}


def write(path, messages, model="", pause=None):
    """With `pause`, that many seconds lie between one message and the next."""
    if pause is not None:
        messages = [m | {"timestamp": NOON_SECONDS + pause * i} for i, m in enumerate(messages)]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"model": model, "messages": messages}))


def dialogue(*texts):
    return [{"role": ("user", "assistant")[i % 2], "content": t} for i, t in enumerate(texts)]


def task(rounds):
    """An agent's task of `rounds` + 1 calls. Each round adds about 400 tokens."""
    messages = [
        {"role": "system", "content": "You check ledgers."},
        {"role": "user", "content": "Check every ledger."},
    ]
    for n in range(rounds):
        call = chat_call(f"c{n}", json.dumps({"command": f"cat ledger_{n}.txt"}))
        rows = (f"entry_{n}_{row} was checked and found to balance" for row in range(32))
        messages += [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": f"c{n}", "content": "\n".join(rows)},
        ]
    return [*messages, {"role": "assistant", "content": f"From entry_0_9 to entry_{rounds - 1}_9."}]
