"""Where the inspector's token may be shown."""

import os
import pty
import re
import subprocess
import sys

import pytest

from foldline import Engine
from foldline._serve.inspector.link import published
from tests.serve.rig import following

ADDRESS = "http://127.0.0.1:1"


@pytest.mark.parametrize(("mode", "shown"), [(0o600, True), (0o640, False), (0o644, False)])
def test_a_log_gets_the_token_only_if_it_is_private(tmp_path, mode, shown):
    with published(ADDRESS, "secret") as link, (tmp_path / "log").open("w") as log:
        os.fchmod(log.fileno(), mode)
        assert ("secret" in link.for_stream(log)) == shown
        assert following(link.for_stream(log)).token == "secret"


def test_a_process_that_ends_late_leaves_its_successors_file():
    old = published(ADDRESS, "old")
    old.__enter__()
    with published(ADDRESS, "new") as link:
        old.__exit__(None, None, None)
        assert following(link.public).token == "new"


def test_without_a_place_for_the_file_the_token_stays_out_of_the_log(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    for name in ("HOME", "XDG_STATE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "file"))
    with published(ADDRESS, "secret") as link:
        assert link.public == f"{ADDRESS}/_foldline/"


def test_the_terminal_gets_the_token_and_the_browsers_command_line_does_not(tmp_path):
    Engine().close()
    (browser := tmp_path / "browser").write_text('#!/bin/sh\necho "opened $1"')
    browser.chmod(0o700)
    ours, theirs = pty.openpty()
    environ = os.environ | {"BROWSER": str(browser), "DISPLAY": ":0"}
    command = [sys.executable, "-m", "foldline", "inspect"]
    with subprocess.Popen(command, stdout=theirs, env=environ) as process, open(ours) as screen:
        os.close(theirs)
        try:
            printed, _, opened = (screen.readline().split()[-1] for _ in range(3))
            token = re.fullmatch(r"http://\S+#token=(\w{32,})", printed)[1]
            assert token not in opened
            assert following(opened).token == token
            assert following(opened).get("/_foldline/api/conversations").status == 200
        finally:
            process.terminate()
