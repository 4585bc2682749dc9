"""What is still open at the fold: the to-do list, and errors that nothing has cleared."""

import re
from collections.abc import Sequence

from foldline._base.markup import one_line
from foldline._fold.brief.digests import failure_lines, todo_items
from foldline._fold.brief.notes import Step

_DONE = re.compile(r"\[(?:completed|done|deleted|cancelled)\]")
_TASK_NUMBER = re.compile(r"#(\d+)")
_FAILED_TEST = re.compile(r"\bFAIL(?:ED)?\b|\b[1-9]\d* fail(?:ed|ing)\b")
_RUNS_TESTS = re.compile(r"test\b|\bjest\b")
_MOST_ERRORS, _ERROR_LINES = 3, 4
# An error that this many calls have passed by is no longer being worked on.
_OPEN_FOR = 40


def todo(steps: Sequence[Step], line: int) -> list[str]:
    """The last list, unless all of it is done or the tail holds a newer one."""
    items: dict[str, str] = {}
    for step in steps:
        done = step.action
        if step.digest.kind == "todo":
            listed = todo_items(done.arguments) if step.place.answered < line else []
            items = {str(n): item for n, item in enumerate(listed)}
        elif step.place.answered >= line or done.failed:
            continue
        # Claude Code also keeps a list one task at a time.
        elif done.tool == "TaskCreate" and (number := _TASK_NUMBER.search(done.output[:200])):
            items[number[0]] = f"[pending] {number[0]} {one_line(done.argument('subject'), 200)}"
        elif done.tool == "TaskUpdate":
            key, status = f"#{done.arguments.get('taskId')}", one_line(done.argument("status"), 20)
            if key in items and status:
                items[key] = f"[{status}] {items[key].partition('] ')[2]}"
    return [] if all(map(_DONE.match, items.values())) else list(items.values())


def errors(steps: Sequence[Step], line: int) -> list[str]:
    """Commands whose last run failed, unless a wider run has passed since."""
    failing: dict[tuple[str, ...], Step] = {}
    for step in steps[-_OPEN_FOR:]:
        if step.digest.kind != "shell" or step.action.running:
            continue
        purpose = _purpose(step)
        failing.pop(purpose, None)
        if step.action.failed or _FAILED_TEST.search(step.digest.outcome):
            failing[purpose] = step
        elif _RUNS_TESTS.search(" ".join(purpose)):
            failing = {each: own for each, own in failing.items() if not _covers(purpose, each)}
    found = []
    for step in failing.values():
        lines = failure_lines(step.action.output, _ERROR_LINES)
        if lines and step.place.answered < line:
            found.append("\n  ".join([f"{step.place.handle} $ {step.digest.asked}", *lines]))
    return found[-_MOST_ERRORS:]


def _covers(wide: tuple[str, ...], narrow: tuple[str, ...]) -> bool:
    """As `pytest tests` and `go test ./...` do a run of one file or package."""
    whole = " ".join(wide).removesuffix("...").rstrip("/")
    return re.match(rf"{re.escape(whole)}(?:[ /]|::|$)", " ".join(narrow)) is not None


def _purpose(step: Step) -> tuple[str, ...]:
    """A command less its flags and pipes, so that a rerun with other ones clears its error."""
    command = re.sub(r"^cd \S+ && ", "", step.digest.asked).partition("|")[0]
    return tuple(word for word in command.split() if word[0] != "-" and not re.search("[=>]", word))
