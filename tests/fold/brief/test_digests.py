import json

import pytest

from foldline import Engine, FoldlineError
from tests.chats import user
from tests.fold.brief.histories import filler, folded, listing, step

PYTEST = "collected 9 items\nE   KeyError: 'rate'\n===== 1 failed, 8 passed in 0.2s =====\n"
PATCH = "*** Begin Patch\n*** Update File: app/tax.py\n@@\n-a = 1\n+a = 2\n+b = 3\n*** End Patch"
CODEX = "Chunk ID: 1f\nWall time: 1 seconds\n{}\nOutput:\n{}"


def steps_of(*rounds, **settings):
    view = folded([user("Fix it."), *(m for each in rounds for m in each), *filler()], **settings)
    return view.partition("```work\n")[2].partition("\n```")[0]


@pytest.mark.parametrize(
    ("round", "line"),
    [
        (
            step("bash", PYTEST + "Command exited with code 1", command="pytest -q"),
            "m3 $ pytest -q -> exit 1; 1 failed, 8 passed in 0.2s; E KeyError: 'rate'",
        ),
        (
            step(
                "bash", "<returncode>2</returncode>\n<output>\nno rule\n</output>", command="make"
            ),
            "m3 $ make -> exit 2; no rule",
        ),
        (
            step(
                "exec_command", CODEX.format("Process exited with code 0", "main\n"), cmd="git br"
            ),
            "m3 $ git br -> main",
        ),
        (
            step("exec_command", CODEX.format("Process running with session ID 4", ""), cmd="make"),
            "m3 $ make -> still running",
        ),
        (
            step("shell", "--- FAIL: TestTax\nok", command=["bash", "-lc", "go test | tail"]),
            "m3 $ go test | tail -> --- FAIL: TestTax",
        ),
        (
            step("Read", listing("a\nb\nc", 40), file_path="/app/tax.py"),
            "Read tax.py -> lines 40-42",
        ),
        (step("read", "ENOENT: no such file", path="tax.py"), "read tax.py -> failed: ENOENT"),
        (
            step("Edit", "ok", file_path="tax.py", old_string="a", new_string="b\nc"),
            "Edit tax.py -> +2 -1 lines",
        ),
        (step("apply_patch", "Success.", input=PATCH), "apply_patch tax.py -> +2 -1 lines"),
        (
            step("Grep", "app/tax.py:3:rate = 1\n" * 3 + "app/vat.py:9:rate = 2", pattern="rate"),
            "Grep rate -> 4 hits in tax.py, vat.py",
        ),
        (
            step("orders", json.dumps([{"id": 1, "total": 9}] * 12), status="open"),
            "orders status=open -> 12 items with id, total",
        ),
        (step("book", '{\n "error": "sold out"\n}', seat=4), "seat=4 -> failed: error: sold out"),
        (
            step("fetch", "<html><title>Tax rates</title></html>", url="https://example.com/tax"),
            "fetch https://example.com/tax -> Tax rates (37 characters)",
        ),
    ],
)
def test_each_kind_of_call_is_one_line_with_its_outcome(round, line):
    assert line in steps_of(round)


def test_a_reply_without_words_is_told_by_how_its_reasoning_ended():
    round = step("bash", "ok", command="make")
    round[0]["reasoning_content"] = "Hmm. " * 300 + "\n\nThe cache is stale, so I rebuild it."
    assert "m2 The cache is stale, so I rebuild it." in steps_of(round)


def test_a_repeated_call_is_told_only_by_its_last_run_or_with_it():
    first, second = (step("bash", text, command="make check") for text in ("3 failed", "3 passed"))
    assert steps_of(first, second).rpartition("$ make check -> ")[2].startswith("3 passed")


def test_a_result_is_told_by_its_own_lines():
    output = (
        "husky: running checks\n[main 4f2a9c1] Round the tax\n 2 files changed, 9 insertions(+)"
    )
    steps = steps_of(step("bash", output, command='git commit -m "Round the tax"'))
    assert "[main 4f2a9c1] Round the tax" in steps


def test_a_declined_call_is_not_told_as_done():
    refusal = "The user doesn't want to proceed with this tool use."
    assert "$ git push -> declined by the user" in steps_of(
        step("bash", refusal, command="git push")
    )


def test_a_users_tool_can_be_given_a_kind_or_a_function():
    digests = {
        "doc_*": "read",
        "weather": lambda arguments, text: f"{arguments['city']} is {text[-4:]}",
    }
    steps = steps_of(
        step("doc_get", "one\ntwo", path="notes.txt"),
        step("weather", "long report\ncold", city="Oslo"),
        digests=digests,
    )
    assert "doc_get notes.txt -> lines 1-2" in steps
    assert "-> Oslo is cold" in steps


def test_a_digest_that_raises_does_not_block_the_fold():
    steps = steps_of(step("weather", "cold"), digests={"weather": lambda arguments, text: 1 / 0})
    assert "(its digest raised ZeroDivisionError) cold" in steps


def test_an_unknown_kind_is_refused_with_the_known_ones():
    with pytest.raises(FoldlineError, match="shell"):
        Engine(store=":memory:", digests={"weather": "shel"})
