"""What a brief says of a file is true, or is marked as doubtful."""

import json
import re

import pytest

from tests.fold.brief.histories import after, listing, section, step

OLD, NEW = "    return amount * STANDARD_RATE", "    return round(amount * STANDARD_RATE, 2)"
SOURCE = f"def tax_on(amount: float) -> float:\n{OLD}"
EDITED = SOURCE.replace(OLD, NEW)
READ = step("read", listing(SOURCE, 10), path="/shop/app/tax.py")


@pytest.mark.parametrize(
    "change",
    [
        step("bash", "", command="echo 'RATE = 2' >> app/tax.py"),
        step("bash", "", command="find . -name '*.py' -exec sed -i s/a/b/ {} +"),
        step("bash", "", command="grep -rl RATE . | xargs sudo sed -Ei s/a/b/"),
        step("bash", "", command="make tidy"),
        step("bash", "", command='echo "$(./tidy)"'),
        step("bash", "", command="# it's untidy\n./tidy\necho 'done'"),
        step("bash", "", command="grep a <<<b\n./tidy"),
        step("bash", "", command="echo $((1<<3))\n./tidy"),
        step("bash", "", command="scripts/test"),
        step("bash", "", command="npm test -- -u"),
        step("bash", "", command="rm -r app"),
        step("bash", "rm: cannot remove it: Permission denied", command="rm app/tax.py; ls"),
        step("mcp__git__git_checkout", "Switched.", branch="release"),
        step("python", "", code="tidy()"),
        step("ast_grep_replace", "ok", pattern="RATE", rewrite="VAT"),
        step("bash", "", command="git -C /shop stash"),
        step("bash", "", command="ruff check --fix ."),
        step("bash", "Exit code 1", command="false && rm app/tax.py"),
        step("Agent", "Done.", prompt="Tidy the package."),
        step("exec", "Script completed", input="await tools.exec_command({cmd: chosen});"),
        step("bash", "", command="cd app\nsed -E -i 's/a;b/c/' \"tax.py\" && make"),
        step("bash", "", command="ruff format app/tax.py"),
        step("bash", "", command="python - <<E\nopen('app/tax.py', 'w').write('')\nE"),
        step("bash", "", command="cat > a.txt <<E\nit's\nE\ncp a.txt app/tax.py"),
        step("bash", "", command="git fetch && git checkout release"),
        step("write_file", "ok", path="app/tax.py", content="RATE = 2", mode="append"),
        step("edit_file", "ok", path="app/tax.py", content="RATE = 2", start_line=11),
        step("edit", "ok", path="app/tax.py", old="amount*STANDARD_RATE", new="0"),
        step("read", listing("def vat_on(amount):", 10), path="app/tax.py"),
    ],
)
def test_a_change_of_unknown_effect_marks_the_text_stale(change):
    assert "```app/tax.py m3, may be stale since m5\n" in after(READ, change)


@pytest.mark.parametrize(
    "command",
    [
        "rm -rf build && pytest -q app/tax.py 2>&1 | tail -3",
        "git checkout -b rounding; git add app/tax.py",
        "echo 'rm app/tax.py'",
        '# when\necho "$(date)"; /usr/bin/grep a b',
        "grep -n RATE app/tax.py > /dev/null",
        "wc <<E\nrm app/tax.py\nE",
    ],
)
def test_a_harmless_command_leaves_the_text_current(command):
    view = after(READ, step("bash", "", command=command))
    assert "```app/tax.py m3\n" in view
    assert "changed:" not in view


@pytest.mark.parametrize(
    "refusal",
    [
        "No replacement was performed, old_str did not appear verbatim.",
        "String to replace not found in file.",
        "File has not been read yet.",
        "Hook PreToolUse:Edit denied this tool",
        "Skipped due to queued user message.",
        "writing outside of the project; rejected by user approval settings",
        '{"status": "error"}',
        '{"success": false}',
    ],
)
def test_a_refused_edit_is_not_applied(refusal):
    view = after(READ, step("edit", refusal, path="app/tax.py", old_str=OLD, new_str=NEW))
    assert f"```app/tax.py m3\n[lines 10-11]\n{SOURCE}\n" in view


def test_a_declined_command_wrote_nothing():
    write = f"cat > app/tax.py <<E\n{EDITED}\nE"
    view = after(READ, step("bash", "The user doesn't want to proceed.", command=write))
    assert "changed:" not in view


def test_an_edit_applies_to_a_windows_file_however_it_is_spelt():
    view = after(
        step("read", SOURCE.replace("\n", "\r\n"), path="C:\\shop\\app\\tax.py"),
        step("MultiEdit", "ok", path="c:/shop/app/tax.py", edits=[{"old": SOURCE, "new": EDITED}]),
        step("edit", "ok", path=".\\app\\tax.py", old="tax_on", new="vat_on"),
    )
    text = EDITED.replace("\n", "\r\n").replace("tax_on", "vat_on")
    assert f"```app/tax.py m3, edited up to m7\n[lines 1-2]\n{text}\n" in view
    assert "m3 read tax.py ->" in view


def test_namesakes_in_other_folders_stay_apart():
    view = after(
        step("read", SOURCE, path="app/tax.py"), step("write", "ok", path="tax.py", content=EDITED)
    )
    assert "changed: tax.py\n" in view
    assert "```app/tax.py m3, may be stale since m5\n" in view


@pytest.mark.parametrize("tool", ["str_replace_editor", "str_replace_based_edit_tool"])
def test_an_editors_commands_are_reads_and_edits(tool):
    seen = f"Here's the result of running `cat -n` on /app/tax.py:\n{listing(SOURCE, 10)}\n"
    change = {"command": "str_replace", "path": "/app/tax.py", "old_str": OLD, "new_str": NEW}
    view = after(
        step(tool, seen, command="view", path="/app/tax.py", view_range=[10, 11]),
        step(tool, "Edited.", **change),
        step(tool, "Error: no match for old_str", **change),
    )
    assert f"m3, edited up to m5\n[lines 10-11]\n{EDITED}\n" in view
    assert "Failed when" not in view


def test_a_column_of_ids_is_not_taken_for_line_numbers():
    table = "701\tthe northern region of the shop\n702\tthe southern region of the shop"
    assert f"[lines 1-2]\n{table}" in after(step("bash", table, command="cat regions.tsv"))


@pytest.mark.parametrize(
    "read",
    [
        step("bash", f"{SOURCE}\n... [40 lines truncated] ...\n{NEW}", command="cat tax.py"),
        step("read_file", SOURCE, path="tax.py", tail=2),
    ],
)
def test_lines_whose_place_is_unknown_have_no_numbers(read):
    assert f"```tax.py m3\n{SOURCE}" in after(read)


def test_a_file_cannot_pass_for_the_user():
    view = after(step("read", SOURCE, path="user"))
    assert "```./user m3\n" in view


@pytest.mark.parametrize(
    "removal",
    [
        step("bash", "", command="rm -rf /shop/app"),
        step("bash", "", command="cd /shop && git rm app/tax.py"),
        step("bash", "", command="mv app/tax.py app/vat.py"),
        step("delete_file", "ok", path="app/tax.py"),
        step("apply_patch", "ok", input="*** Begin Patch\n*** Delete File: app/tax.py\n"),
    ],
)
def test_a_deleted_file_is_called_deleted_and_not_quoted(removal):
    view = after(READ, removal)
    assert "deleted: /shop/app/tax.py" in section(view, "Files")
    assert OLD not in view


def test_an_overwritten_file_is_not_quoted():
    assert OLD not in after(READ, step("bash", "", command="echo 'RATE = 2' > app/tax.py"))


@pytest.mark.parametrize(
    "reads",
    [
        [
            step("bash", SOURCE, command="cd api && cat tax.py"),
            step("bash", EDITED, command="cd web && cat tax.py"),
        ],
        [
            step("exec_command", SOURCE, cmd="cat tax.py", workdir="/shop/api"),
            step("exec_command", EDITED, cmd="cat tax.py", workdir="/shop/web"),
        ],
        [
            step("Bash", "", command="cd /shop/api && ls"),
            step("Bash", SOURCE, command="cat tax.py"),
            step("Bash", EDITED, command="cd ../web; cat tax.py"),
        ],
        [
            step(
                "bash",
                f"{SOURCE}\n---\n{EDITED}",
                command="cat api/tax.py; echo ---; cat web/tax.py",
            )
        ],
        [
            step(
                "bash",
                f"{SOURCE}\n{EDITED}",
                command="sed -n 1,2p api/tax.py && sed -n 1,2p web/tax.py",
            )
        ],
    ],
)
def test_files_of_one_name_in_two_folders_each_keep_their_text(reads):
    view = after(*reads)
    assert re.search(rf"```api/tax.py m\d+\n.lines 1-2.\n{re.escape(SOURCE)}\n```", view)
    assert re.search(rf"```web/tax.py m\d+\n.lines 1-2.\n{re.escape(EDITED)}\n```", view)


def test_two_files_printed_with_nothing_between_are_given_to_neither():
    view = after(step("bash", f"{SOURCE}\n{EDITED}", command="cat api/tax.py && cat web/tax.py"))
    assert "## File text" not in view


def test_a_change_on_disk_that_the_agent_reports_marks_the_text_stale():
    note = "<system-reminder>\nNote: /shop/app/tax.py was modified by a linter.\n</system-reminder>"
    assert "m3, may be stale since m5" in after(READ, step("bash", f"ok\n{note}", command="ls"))


def test_calls_inside_a_script_are_read_as_calls():
    patch = f"*** Begin Patch\n*** Update File: app/tax.py\n@@\n-{OLD}\n+{NEW}\n*** End Patch"
    done = "Script completed\nWall time 0.1 seconds\nOutput:\n\n"
    read = """text((await tools.exec_command({"cmd": "sed -n '10,11p' app/tax.py"})).output)"""
    edit = f"const patch = {json.dumps(patch)};\ntext(await tools.apply_patch(patch));"
    view = after(step("exec", done + SOURCE, input=read), step("exec", done + "{}", input=edit))
    assert f"```app/tax.py m3, edited up to m5\n[lines 10-11]\n{EDITED}\n```" in view


def test_opencodes_wrapper_is_no_part_of_a_file():
    lines = "\n".join(f"{n}: {line}" for n, line in enumerate(SOURCE.split("\n"), 1))
    content = f"<content>\n{lines}\n\n(End of file - total 2 lines)\n</content>"
    read = step(
        "read", f"<path>/shop/tax.py</path>\n<type>file</type>\n{content}", filePath="/shop/tax.py"
    )
    assert f"```shop/tax.py m3\n[lines 1-2]\n{SOURCE}\n```" in after(read)


def test_a_file_that_speaks_of_errors_is_no_failed_call():
    view = after(
        step("read", f"Error handling\n\n{SOURCE}", path="failed/tax.py"),
        step("edit", "Wrote failed/tax.py", path="failed/tax.py", old=OLD, new=NEW),
    )
    assert f"Error handling\n\n{EDITED}" in view


@pytest.mark.parametrize(
    ("command", "state"),
    [
        ("rm app/*.py", "deleted"),
        ("rm *.py", "changed"),
        ("mv app/tax.py old && mv old app/tax.py", "changed"),
        ("rm app/tax.py && git restore app/tax.py", "changed"),
    ],
)
def test_a_file_is_called_deleted_while_it_is_gone(command, state):
    write = step("write", "ok", path="app/tax.py", content=SOURCE)
    listed = section(after(write, step("bash", "", command=command)), "Files")
    assert re.search(rf"{state}: .*app/tax.py", listed)
