import os
import re
import subprocess
import sys
from pathlib import Path

DEMO = Path(__file__).parents[1] / "examples" / "demo.py"


def test_the_demo_shows_folds_a_recall_and_the_bill_on_one_screen(tmp_path):
    # The user's own settings must not reach the demo's proxy.
    (tmp_path / "foldline.toml").write_text("enabled = false\n")
    env = os.environ | {"FOLDLINE_STORE": str(tmp_path / "mine.db")}
    done = subprocess.run(
        [sys.executable, DEMO], cwd=tmp_path, env=env, capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert re.search(r"[1-9]\d* folds", done.stdout)
    assert "recall" in done.stdout
    assert "It is under the red kettle." in done.stdout
    assert re.search(r"the agent alone, compacting .* 100%\nwith Foldline .* \d+%\n", done.stdout)
    lines = done.stdout.splitlines()
    assert len(lines) <= 30
    assert max(map(len, lines)) <= 80
    assert os.listdir(tmp_path) == ["foldline.toml"]
