import pytest

from foldline import Engine
from tests.chats import drive, shown, user
from tests.fold.brief.histories import after, filler, listing, section, step

OLD, NEW = "    return amount * STANDARD_RATE", "    return round(amount * STANDARD_RATE, 2)"
SOURCE = f"def tax_on(amount: float) -> float:\n{OLD}"
READ = step("read", listing(SOURCE, 10), path="/shop/app/tax.py")
PATCH = f"*** Begin Patch\n*** Update File: /shop/app/tax.py\n@@\n-{OLD}\n+{NEW}\n*** End Patch"


def test_an_excerpt_is_labelled_with_its_file_lines_and_handle():
    assert f"```app/tax.py m3\n[lines 10-11]\n{SOURCE}\n```" in after(READ)


@pytest.mark.parametrize(
    "edit",
    [
        step("Edit", "ok", file_path="/shop/app/tax.py", old_string=OLD, new_string=NEW),
        step("edit", "ok", path="app/tax.py", edits=[{"oldText": OLD, "newText": NEW}]),
        step("apply_patch", "Success.", input=PATCH),
        step("shell", "Success.", command=f"apply_patch <<'EOF'\n{PATCH}\nEOF"),
    ],
)
def test_later_edits_are_applied(edit):
    view = after(READ, edit)
    assert f"m3, edited up to m5\n[lines 10-11]\n{SOURCE.replace(OLD, NEW)}\n" in view
    assert OLD not in view
    assert "changed: /shop/app/tax.py" in section(view, "Files")


def test_an_edit_that_failed_is_not_applied():
    refusal = "<tool_use_error>String not found</tool_use_error>"
    view = after(READ, step("Edit", refusal, path="app/tax.py", old_string=OLD, new_string=NEW))
    assert SOURCE in view
    assert "changed:" not in view


def test_an_edit_above_a_region_moves_its_line_numbers():
    top = step("read", listing("import decimal as exact_numbers"), path="/shop/app/tax.py")
    edit = step("edit", "ok", path="/shop/app/tax.py", oldText="import", newText="#\n#\nimport")
    assert f"[lines 12-13]\n{SOURCE}" in after(READ, top, edit)


def test_a_change_by_the_shell_marks_the_text_stale():
    view = after(READ, step("bash", "", command="sed -i s/RATE/VAT/ app/tax.py"))
    assert "app/tax.py m3, may be stale since m5" in view


def test_a_later_read_replaces_an_earlier_one():
    again = step("bash", SOURCE.replace(OLD, NEW), command="sed -n '10,11p' app/tax.py")
    view = after(READ, again)
    assert NEW in view
    assert OLD not in view


def test_a_file_written_by_the_shell_is_known():
    view = after(
        step("bash", "", command=f"cat <<'EOF' > app/tax.py\n{SOURCE}\nEOF\nwc app/tax.py")
    )
    assert f"```app/tax.py m3\n[lines 1-2]\n{SOURCE}\n```" in view


def test_an_unchanged_notice_is_no_newer_copy():
    view = after(READ, step("read", "File unchanged since last read.", path="/shop/app/tax.py"))
    assert SOURCE in view


def function(name):
    body = "".join(f"    {name}_part_{n} = weigh(parcel, scale_{n}) * {n}\n" for n in range(14))
    return f"def {name}(parcel):\n{body}    return {name}_part_0\n"


NAMES = [f"rate_for_{letter}" for letter in "abcdefghijklmnopqrstuvwx"]
MODULE = "\n\n".join(map(function, NAMES))


def later(*rounds):
    """The views of some rounds that come long after a module was read."""
    start = [user("Fix the rates."), *step("read", MODULE, path="app/rates.py"), *filler(32_000)]
    messages = [*start, *(m for each in rounds for m in each)]
    views = drive(Engine(window=32_000, store=":memory:"), messages)[-len(rounds) - 1 :]
    assert function("rate_for_q") not in shown(views[0])
    assert not any(view.folded for view in views[1:])
    return views


@pytest.mark.parametrize(
    "naming",
    [
        step("bash", "ok", "The fault must be in `rate_for_q`, in rates.py.", command="ls"),
        step("bash", "Exit code 1\napp/rates.py:293: ValueError in rate_for_q", command="pytest"),
    ],
)
def test_a_folded_function_that_the_newest_round_names_comes_back_whole_behind_it(naming):
    before, named = later(naming)
    assert function("rate_for_q") in named.request["messages"][-1]["content"][-1]["text"]
    sent = before.request["messages"]
    assert named.request["messages"][: len(sent)] == sent


def test_it_comes_back_once_and_as_it_is_now():
    old = "    return rate_for_q_part_0"
    edit = step("edit", "ok", path="app/rates.py", old=old, new="    return rate_for_q_part_13")
    naming = [
        step("bash", "ok", "Back to `rate_for_q` in rates.py.", command=f"ls {n}") for n in "ab"
    ]
    last = shown(later(edit, *naming)[-1])
    assert last.count(function("rate_for_q").replace(old, "    return rate_for_q_part_13")) == 1
    assert function("rate_for_q") not in last


def test_a_round_that_names_nothing_gets_nothing():
    _, view = later(step("bash", "ok", "Now the logs.", command="ls"))
    assert view.request["messages"][-1]["content"] == "ok"
