"""docs/first-run.md, followed in a fresh clone of the last commit with a fresh home."""

import re
import shlex
import sys

import pytest

from . import install

PAGE = (install.ROOT / "docs" / "first-run.md").read_text("utf-8")
URL = install.ROOT.as_uri()


@pytest.fixture
def shell(sandbox):
    """Start a line of shell, with the installers on PATH and local wheels for an index."""
    tools = install.INSTALLERS.ready()
    for program in "git", tools / "bin/uv", tools / "bin/pipx":
        sandbox.link(program)
    (sandbox.root / "bin/python3").symlink_to(sys._base_executable)
    # Where there is no terminal, `less` only copies its input.
    (sandbox.root / "bin/less").symlink_to("/bin/cat")
    wheels = [install.WHEELS.folder.as_uri(), tools.as_uri()]
    variables = {
        "PATH": f"{sandbox.home}/.local/bin:{sandbox.root}/bin:/usr/bin:/bin",
        "PIP_NO_INDEX": "1",
        "PIP_NO_COMPILE": "0",  # pip reads its negative flags inverted
        "PIP_FIND_LINKS": " ".join(wheels),
        "UV_FIND_LINKS": ",".join(wheels),
    }
    sandbox.write_home(".config/uv/uv.toml", "no-index = true\n")
    return lambda line: sandbox.start("bash", "-euo", "pipefail", "-c", line, **variables)


def test_a_newcomer_sees_a_fold_its_brief_and_its_saving(shell, sandbox):
    installing, replay, show, inspect = re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)
    shell(installing.replace("URL", shlex.quote(URL))).finish()
    sandbox.work /= "foldline"

    report = " ".join(shell(replay).finish().split())
    assert all(word in report for word in ("with Foldline", "folds", "peak", "bill"))
    # The page calls it large, and larger than that of real conversations.
    assert float(re.search(r"saves ([\d.]+)%", report)[1]) > 25

    brief = shell(show).finish().partition("# Brief")[2].partition("\n===")[0]
    assert re.search(r'"(Never .*?)"', PAGE)[1] in brief
    assert re.search(r"^m9 read_file \S+\.py", brief, re.MULTILINE) and "`m9`" in PAGE

    inspector = shell(inspect)
    inspector.wait_until(lambda: "The inspector is at" in inspector.output)


@pytest.mark.parametrize(
    "command",
    ["uv tool install 'git+URL'", "pipx install --backend pip 'git+URL'"],
    ids=["uv", "pipx"],
)
def test_the_error_for_a_missing_extra_gives_a_command_that_works(command, shell):
    assert "`uv tool install 'git+URL'`" in PAGE
    shell(command.replace("URL", URL)).finish()
    refusal = shell("! foldline acp").finish()
    advice = re.search("Run: (.*)", refusal)[1]
    assert advice.split()[0] == command.split()[0]
    shell(advice).finish()
    assert "needs a pipe" in shell("! foldline acp").finish()
