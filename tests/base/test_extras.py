import json
import shlex
import sys
import tomllib
from pathlib import Path

import pytest

from foldline._base.extras import REQUIREMENTS, missing_extra

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
GIT = {"url": "file:///repo", "vcs_info": {"vcs": "git", "requested_revision": "v1"}}


def advice():
    return shlex.split(missing_extra("This", "mcp").partition("Run: ")[2])


def test_the_requirements_are_the_projects():
    extras = PROJECT["project"]["optional-dependencies"]
    assert {name: [each] for name, each in REQUIREMENTS.items()} | {"dev": extras["dev"]} == extras


def test_a_virtual_environment_gets_the_package_and_never_foldline_by_name():
    assert sys.executable in advice() and advice()[-1] == REQUIREMENTS["mcp"]


@pytest.mark.parametrize(
    ("entry", "origin", "wanted"),
    [
        ("", {"url": "file:///a%20b"}, ["foldline[mcp] @ file:///a%20b"]),
        ('extras = ["acp"]', GIT, ["foldline[acp,mcp] @ git+file:///repo@v1"]),
        ('editable = "/a"', {"url": "file:///a"}, ["--editable", "foldline[mcp] @ file:///a"]),
    ],
)
def test_a_uv_tool_keeps_its_source_and_its_extras(entry, origin, wanted, tmp_path, monkeypatch):
    (prefix := tmp_path / "foldline").mkdir()
    (prefix / "uv-receipt.toml").write_text(f'[[tool.requirements]]\nname = "foldline"\n{entry}')
    (metadata := tmp_path / "foldline-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: foldline\nVersion: 1\n")
    (metadata / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "prefix", str(prefix))
    assert advice() == ["uv", "tool", "install", *wanted]
