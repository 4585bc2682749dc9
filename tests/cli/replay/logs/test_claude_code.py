import pytest

from tests.cli.replay.logs.samples import (
    NOON_SECONDS,
    claude,
    claude_reply,
    claude_user,
    outline,
    read,
    result,
    text,
    use,
)

OPENING = [claude_user("1", None, "Go"), claude_reply("2", "1", "r1", text("Done"))]
OPENED = ["user: Go", "assistant: Done"]


def test_the_lines_of_a_reply_are_one_call_even_with_results_between(tmp_path):
    log = read(
        tmp_path,
        claude_user("1", None, "Go"),
        claude_reply("2", "1", "r1", {"type": "thinking", "thinking": "Both."}),
        claude_reply("3", "2", "r1", use("a")),
        claude_user("4", "3", [result("a", "A")]),
        claude_reply("5", "4", "r1", use("b")),
        claude_user("6", "5", [result("b", "B")], timestamp="2026-01-01T13:00:05+01:00"),
    )
    assert outline(log) == ["user: Go", "assistant: a b", "tool: A a", "tool: B b"]
    assert log.messages[1]["reasoning_content"] == "Both."
    assert log.times == [NOON_SECONDS] * 3 + [NOON_SECONDS + 5]
    assert log.model == "claude-x"


@pytest.mark.parametrize("leaf", ["4", "6"])
def test_parallel_results_on_sibling_lines_are_kept(tmp_path, leaf):
    log = read(
        tmp_path,
        claude_user("1", None, "Go"),
        claude_reply("2", "1", "r1", use("a")),
        claude_reply("3", "2", "r1", use("b")),
        claude_user("4", "2", [result("a", "A")]),
        claude_user("5", "3", [result("b", "B")]),
        claude_user("6", "5", "Skill text", isMeta=True),
        claude_reply("7", leaf, "r2", text("Done")),
    )
    assert outline(log)[1:] == [
        "assistant: a b",
        "tool: A a",
        "tool: B b",
        "user: Skill text",
        "assistant: Done",
    ]


@pytest.mark.parametrize(("parent", "kept"), [("2", OPENED), (None, [])])
def test_a_rewind_leaves_the_old_branch_out(tmp_path, parent, kept):
    log = read(
        tmp_path,
        *OPENING,
        claude_user("3", "2", "Wrong"),
        claude_reply("4", "3", "r2", use("a")),
        claude_user("5", "4", [result("a", "A")]),
        claude_user("6", parent, "Right"),
        claude("system", "7", "5", subtype="turn_duration"),
    )
    assert outline(log) == [*kept, "user: Right"]


def test_late_progress_is_no_rewind(tmp_path):
    log = read(
        tmp_path,
        claude_reply("1", None, "r1", use("a")),
        claude_user("2", "1", [result("a", "A")]),
        claude_reply("3", "2", "r2", text("Done")),
        claude("progress", "4", "1", parentToolUseID="a"),
        claude_user("5", "4", "Next"),
    )
    assert outline(log) == ["assistant: a", "tool: A a", "assistant: Done", "user: Next"]


def test_a_side_chain_is_read_only_when_alone(tmp_path):
    side = [claude_user("s1", None, "Search", isSidechain=True)]
    assert outline(read(tmp_path, *OPENING, *side)) == OPENED
    assert outline(read(tmp_path, *side)) == ["user: Search"]


@pytest.mark.parametrize("before", ["2", "not in the file", None])
def test_compaction_is_read_through(tmp_path, before):
    log = read(
        tmp_path,
        *OPENING,
        claude("system", "3", None, subtype="compact_boundary", logicalParentUuid=before),
        claude_user("4", "3", "Summary", isCompactSummary=True),
        claude_user("5", "4", "Next"),
    )
    assert outline(log) == [*OPENED, "user: Next"]
    assert "compactions" in log.notes[-1]


def test_only_what_was_said_is_kept_and_only_once(tmp_path):
    log = read(
        tmp_path,
        *OPENING,
        *OPENING,
        claude_reply("3", "2", "r2", text("No response requested."), model="<synthetic>"),
        claude_reply("4", "3", "r3", text("API Error"), isApiErrorMessage=True),
        claude("attachment", "5", "4", attachment={"type": "hook_success", "content": "ok"}),
        claude("attachment", "6", "5", attachment={"type": "queued_command", "prompt": "Also"}),
        claude_reply("7", "6", "r4", text("Yes")),
    )
    *opened, queued, reply = outline(log)
    assert (opened, reply) == (OPENED, "assistant: Yes")
    assert queued.endswith("while you were working:\nAlso\n</system-reminder>")


def test_a_long_log_is_read_whole(tmp_path):
    lines = [claude_reply(str(n), str(n - 1), "r1", use("same")) for n in range(20_000)]
    assert len(read(tmp_path, *lines).messages) == 20_001
