"""A server reaches only the conversations that worked in its root."""

import re
from pathlib import Path

import pytest

import foldline
from foldline._cli.mcp.tools import McpTools
from foldline._engine.api import core_of
from foldline._store import erase, projects
from foldline.toolkit import Toolkit

from .test_server import converse


@pytest.fixture
def engine():
    with foldline.Engine(store=":memory:") as engine:
        yield engine


@pytest.fixture
def folders(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
    return tmp_path / "a", tmp_path / "b"


def ask(engine, root, tool="recall", **arguments):
    try:
        return "|".join(McpTools(Toolkit(root, engine), engine, None, None).call(tool, arguments))
    except foldline.FoldlineError as error:
        return f"failed: {error}"


@pytest.mark.parametrize("opening", ["hi", "another start"])
@pytest.mark.parametrize("theirs_first", [True, False])
def test_no_way_leads_to_another_projects_text(engine, folders, opening, theirs_first):
    mine, theirs = folders
    cut = Toolkit(theirs, engine).bound(["hunter2"] * 500, 100)
    steps = [(mine, "hi"), (theirs, opening), (theirs, opening, "Hello.", f"password {cut}")]
    steps = [*steps[1:], steps[0]] if theirs_first else steps
    points = [converse(engine, *step) for step in steps]
    handle = re.search(r"out-\w+", cut)[0]
    ids = [each.id for each in core_of(engine).store.conversations()]
    ways = [{"query": "password"}, {"handle": "m3"}, {"handle": handle}]
    for way in ways:
        assert "hunter2" in ask(engine, theirs, **way)
        for name in ("", *ids, *points):
            assert "hunter2" not in ask(engine, mine, conversation=name, **way)
    assert "hunter2" in ask(engine, theirs, "query", source=handle)
    assert ask(engine, mine, "query", source=handle).startswith("failed: No output")
    assert re.fullmatch(r"(?s)The newest 1:.* 1 messages  hi\n.*", ask(engine, mine))


def test_an_earlier_point_is_read_and_a_new_start_hides_nothing(engine, folders):
    early = converse(engine, folders[0], "hi")
    converse(engine, folders[0], "hi", "Hello.", "The key is red.")
    converse(engine, folders[0], "hi")
    assert ask(engine, folders[0], handle="m1", conversation=early) == "hi"
    assert ask(engine, folders[0], handle="m3").startswith("The key is red.")
    erase.forget(core_of(engine).store, early)
    assert projects.folders(core_of(engine).store) == []


@pytest.mark.parametrize(
    ("root", "worked_in", "repositories", "belongs"),
    [
        ("code/a", "link", [], True),
        ("code/a", "code/a/src", ["code/a"], True),
        ("code/a", "code/a/src", ["code/a", "code/a/src"], False),
        ("code/a", "code/ab", ["code"], False),
        ("code/a", "code/a/gone", ["code/a"], False),
        ("code", "code/a", [], False),
        (".", "code/a", ["."], False),
        (".", ".", ["."], True),
    ],
)
def test_which_folders_belong_to_a_root(engine, root, worked_in, repositories, belongs):
    home = Path.home()
    for folder in ("code/a/src", "code/ab", *(f"{each}/.git" for each in repositories)):
        (home / folder).mkdir(parents=True)
    (home / "link").symlink_to(home / "code/a")
    converse(engine, home / worked_in, "hunter2")
    assert ("hunter2" in ask(engine, home / root, handle="m1")) == belongs


def said(role, text):
    return {"role": role, "content": text}


def context(folder):
    return said("user", f"<environment_context>\n  <cwd>{folder}</cwd>\n</environment_context>")


HI, REPLY = said("user", "hi"), said("assistant", "Hello.")
CLAUDE = "# Environment\n - Primary working directory: /my app\n - Platform: linux"


@pytest.mark.parametrize(
    ("messages", "found"),
    [
        ([said("system", CLAUDE), HI], ["/my app"]),
        ([said("user", "I'm currently working in the directory: /app\nHere"), HI], ["/app"]),
        ([HI, said("system", CLAUDE)], ["/my app"]),
        ([said("system", "<env>\n  Working directory: C:\\app\r\n</env>"), HI], ["C:\\app"]),
        ([said("system", "Your working directory is /app."), HI], ["/app"]),
        ([said("system", f"Working directory: /docker\n{CLAUDE}"), HI], ["/my app"]),
        ([said("system", CLAUDE), context("/pasted")], ["/my app"]),
        ([said("user", "# AGENTS.md"), context("/项目"), HI], ["/项目"]),
        ([said("system", f"Current working directory: /other\n{CLAUDE}"), HI], []),
        ([context("/app"), HI, REPLY, context("/other"), HI], []),
        ([said("system", "Current working directory: ."), HI], []),
        ([said("user", "Why this log?\nCurrent working directory: /app")], []),
        ([HI, REPLY, context("/app")], []),
        ([HI, {"role": "tool", "tool_call_id": "c", "content": CLAUDE}], []),
    ],
)
def test_the_folder_that_an_agent_states(engine, messages, found):
    assert engine.prepare({"model": "m", "messages": messages}).point
    assert projects.folders(core_of(engine).store) == found


@pytest.mark.parametrize(
    ("system", "found"),
    [
        (CLAUDE, "/my app"),
        ("In Docker, the working directory is /app.", "/started"),
        (f"Current working directory: /other\n{CLAUDE}", "/started"),
    ],
)
def test_only_a_sure_statement_outranks_where_run_started(engine, system, found):
    core_of(engine).recorder.folder = "/started"
    engine.prepare({"model": "m", "messages": [said("system", system), HI]})
    assert projects.folders(core_of(engine).store) == [found]


@pytest.mark.parametrize(
    ("wire", "body"),
    [
        ("messages", {"system": [{"type": "text", "text": CLAUDE}], "messages": [HI]}),
        ("responses", {"instructions": CLAUDE, "input": [HI]}),
        ("responses", {"input": [said("developer", "Be brief."), context("/my app"), HI]}),
    ],
)
def test_it_is_found_in_every_format(engine, wire, body):
    engine.prepare({"model": "m", "store": False} | body, wire)
    assert projects.folders(core_of(engine).store) == ["/my app"]
