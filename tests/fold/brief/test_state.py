"""What a brief calls open is open."""

import json

import pytest

from tests.chats import reply, user
from tests.fold.brief.histories import after, section, step


def test_an_error_stays_open_until_its_command_succeeds():
    failing = step("bash", "Exit code 1\nE   KeyError: 'rate'", command="pytest -x tests")
    assert "m3 $ pytest -x tests\n  E   KeyError: 'rate'" in section(
        after(failing), "Failed when last run"
    )
    passing = step("bash", "9 passed", command="pytest -q tests | tail -1")
    assert "Failed when last run" not in after(failing, passing)


@pytest.mark.parametrize(
    ("failed", "passed", "is_open"),
    [
        ("pytest tests/test_tax.py::test_rate", "pytest -q", False),
        ("go test ./tax", "go test ./...", False),
        ("pytest tests/test_tax.py", "uv run python -m pytest", False),
        ("pytest", "pytest tests/test_cart.py", True),
        ("npm run test:browser", "npm run test", True),
    ],
)
def test_a_wider_run_of_the_tests_closes_an_error(failed, passed, is_open):
    view = after(
        step("bash", "E   KeyError: 'rate'\n1 failed", command=f"{failed} | tail"),
        step("bash", "9 passed", command=passed),
    )
    assert ("## Failed when last run" in view) == is_open


def test_the_last_to_do_list_is_kept_until_it_is_done():
    def plan(*states):
        todos = [{"content": f"Job {n}", "status": state} for n, state in enumerate(states)]
        return step("TodoWrite", "ok", todos=todos)

    view = after(plan("pending", "pending"), plan("completed", "in_progress"))
    assert "[completed] Job 0\n[in_progress] Job 1" in section(view, "To do")
    assert "To do" not in after(plan("pending"), plan("completed"))
    assert "To do" not in after(plan("pending"), plan())


def test_a_command_that_was_refused_did_not_fail_when_run():
    refusal = "PreToolUse:Bash hook error: not on this branch"
    assert "Failed when last run" not in after(step("bash", refusal, command="git push"))


def test_a_list_kept_one_task_at_a_time_is_followed():
    view = after(
        step("TaskCreate", "Task #1 created", subject="Round"),
        step("TaskCreate", "Task #2 created", subject="Test"),
        step("TaskUpdate", "ok", taskId="1", status="completed"),
    )
    assert "[completed] #1 Round\n[pending] #2 Test" in section(view, "To do")


@pytest.mark.parametrize(
    ("failed", "passed"),
    [("ruff check app", "ruff check app && pytest -q"), ("cd app; make a && make b", "make b")],
)
def test_a_command_that_passes_in_a_list_closes_its_error(failed, passed):
    failure = step("bash", "Exit code 1\napp/tax.py:3:1: unused import", command=failed)
    assert "Failed when last run" in after(failure)
    assert "Failed when last run" not in after(failure, step("bash", "ok", command=passed))


def test_an_error_says_when_files_were_edited_after_it():
    failure = step("bash", "Traceback (most recent call last):\n  x\nKeyError: 1", command="./run")
    edit = step("edit", "ok", path="run", old="a", new="b")
    assert "$ ./run (files were edited since)\n  KeyError: 1" in after(failure, edit)


CODEX = "Wall time: 1 seconds\nProcess {}\nOutput:\n"
ENDED = (
    "<task-notification>\n<task-id>bq7x2k9</task-id>\n<status>failed</status>\n</task-notification>"
)


@pytest.mark.parametrize(
    ("start", "id", "end"),
    [
        (
            step("Bash", "Command running in background with ID: bq7x2k9.", command="npm start"),
            "bq7x2k9",
            [reply(), user(ENDED)],
        ),
        (
            step(
                "Agent", "Launched.\nagentId: a7c41e9\nIt works in the background.", prompt="Audit."
            ),
            "a7c41e9",
            step("TaskStop", "Stopped.", task_id="a7c41e9"),
        ),
        (
            step("spawn_agent", json.dumps({"agent_id": "019d-3b7e"}), message="Audit."),
            "019d-3b7e",
            step("wait_agent", json.dumps({"019d-3b7e": {"completed": "Fine."}})),
        ),
        (
            step("exec_command", CODEX.format("running with session ID 482"), cmd="make"),
            "482",
            step("write_stdin", CODEX.format("exited with code 0"), session_id=482),
        ),
    ],
)
def test_a_job_keeps_its_id_until_it_ends(start, id, end):
    assert f"m3 id {id}: " in section(after(start), "Started in the background")
    assert "Started in the background" not in after(start, end)


def test_a_job_that_prints_an_error_is_still_running():
    output = CODEX.format("running with session ID 482") + "error: no such crate"
    assert "id 482" in section(after(step("exec_command", output, cmd="make")), "Started in the")
