"""What is still open at a fold: the to-do list, failed commands, and jobs in the background."""

import re
from collections.abc import Sequence

from foldline._base.history import History
from foldline._base.markup import one_line
from foldline._fold import voices
from foldline._fold.activity import shell
from foldline._fold.activity.digests import failure_lines, todo_items
from foldline._fold.activity.record import Step
from foldline._fold.activity.steps import STOPPED

_DONE = re.compile(r"\[(?:completed|done|deleted|cancelled)\]")
_LISTS = ("todos", "plan")
_TASK_NUMBER = re.compile(r"#(\d+)")
_FAILED_TEST = re.compile(r"\bFAIL(?:ED)?\b|\b[1-9]\d* fail(?:ed|ing)\b")
# These only pick from what the command before them prints, or prepare for the next.
_INCIDENTAL = ("cd", "set", "export", "echo", "head", "tail", "grep", "tee", "sort", "wc", "sed")
# One program, however it is started.
_LAUNCHER = re.compile(r"\A(?:(?:uv|poetry|pdm|pipenv) run )?(?:python[\d.]* )?|(?<=npm) run\b")
_MOST_ERRORS, _ERROR_LINES = 3, 4
# An error that this many calls have passed by is no longer being worked on.
_OPEN_FOR = 40

_STARTED = re.compile(
    r"(?:running in background with ID:|agentId:|in background\. Task ID:|Monitor started \(task"
    r'|Process running with session ID|Script running with cell ID|"agent_id":) *"?([\w-]+)'
)
_IN_BACKGROUND = re.compile(r"background|running with|Monitor started|\"agent_id\"")
_STOPS = re.compile(r"kill|stop|close|cancel", re.IGNORECASE)
_ENDED = re.compile(r'<status>(?:completed|failed|killed|stopped)|"(?:completed|errored|shutdown)"')
_JOB_KEYS = ("session_id", "cell_id", "task_id", "shell_id", "bash_id", "id", "target", "agent_id")
_MOST_JOBS = 12


def todo(steps: Sequence[Step], line: int) -> list[str]:
    """The last list, unless all of it is done or the tail holds a newer one."""
    items: dict[str, str] = {}
    for place, done, _ in steps:
        if done.failed:
            continue
        if (listed := todo_items(done.arguments)) or [] in map(done.arguments.get, _LISTS):
            items = {str(n): item for n, item in enumerate(listed) if place.answered < line}
        # Claude Code also keeps a list one task at a time.
        elif done.tool == "TaskCreate" and (number := _TASK_NUMBER.search(done.output[:200])):
            if place.answered < line:
                subject = one_line(done.argument("subject"), 200)
                items[number[0]] = f"[pending] {number[0]} {subject}"
        elif done.tool == "TaskUpdate":
            key, status = f"#{done.arguments.get('taskId')}", one_line(done.argument("status"), 20)
            if key in items and status:
                items[key] = f"[{status}] {items[key].partition('] ')[2]}"
    finished = [item for item in items.values() if _DONE.match(item)]
    # Of a long list, the latest finished items are enough to show where the work stands.
    older = set(finished[:-6])
    return [] if len(finished) == len(items) else [x for x in items.values() if x not in older]


def errors(steps: Sequence[Step], line: int) -> list[str]:
    """Commands whose last run failed, unless the same or a wider one has passed since."""
    failing: dict[tuple[str, ...], Step] = {}
    for step in steps[-_OPEN_FOR:]:
        if step.digest.kind != "shell" or step.action.running or STOPPED.match(step.action.output):
            continue
        purposes = _purposes(step.action.command)
        if step.action.failed or _FAILED_TEST.search(step.digest.outcome):
            failing.pop(purposes, None)
            failing[purposes] = step
        else:
            failing = {each: own for each, own in failing.items() if not _clears(purposes, each)}
    edited = max((s.place.answered for s in steps if s.digest.kind == "edit"), default=-1)
    found = []
    for place, done, digest in failing.values():
        if (lines := failure_lines(done.output, _ERROR_LINES)) and place.answered < line:
            since = " (files were edited since)" * (edited > place.answered)
            found.append("\n  ".join([f"{place.handle} $ {digest.asked}{since}", *lines]))
    return found[-_MOST_ERRORS:]


def jobs(history: History, steps: Sequence[Step], line: int) -> list[str]:
    """The jobs started before the line whose end nothing has reported, each with its id."""
    running: dict[str, Step] = {}
    for step in steps:
        place, done, _ = step
        text = place.result.text if place.result else ""
        polled = {str(done.arguments.get(key)) for key in _JOB_KEYS} & running.keys()
        ended = done.exit_code is not None or text.startswith(("Script completed", "Script failed"))
        if _STOPS.search(done.tool) or (ended and not done.running) or done.failed:
            running = {id: each for id, each in running.items() if id not in polled}
        if running and done.tool != "Read" and _ENDED.search(text[:5000]):
            named = f"{place.call.arguments} {text[:5000]}"
            running = {id: each for id, each in running.items() if not _names(named, id)}
        started = _STARTED.search(text[:400]) if _IN_BACKGROUND.search(text[:400]) else None
        if started and step.digest.kind != "read" and not done.failed:
            running.setdefault(started[1], step)
    first = min((step.place.answered for step in running.values()), default=len(history))
    for i in range(first, len(history)):
        for part in voices.parts(history, i):
            if part.voice == "report" and _ENDED.search(text := part.text[:1000]):
                running = {id: each for id, each in running.items() if not _names(text, id)}
    return [
        f"{place.handle} id {id}: {one_line(done.tool, 40)} {one_line(digest.asked, 120)}"
        for id, (place, done, digest) in running.items()
        if place.answered < line
    ][-_MOST_JOBS:]


def _names(text: str, id: str) -> bool:
    """A short number may be anything, so only its own tool can end its job."""
    return len(id) > 5 and id in text


def _purposes(command: str) -> tuple[str, ...]:
    """Each command of a list less its options, so that a rerun with others clears its error."""
    commands = [each.words for each in shell.split(command) if each.words]
    main = [words for words in commands if words[0] not in _INCIDENTAL] or commands
    lines = (" ".join(word for word in words if word[:1] != "-") for words in main)
    return tuple(_LAUNCHER.sub("", line) for line in lines)


def _clears(passed: tuple[str, ...], failed: tuple[str, ...]) -> bool:
    """Which command of a list failed is not known, so a pass of any leaves it in doubt."""
    return any(_covers(wide, narrow) for wide in passed for narrow in failed)


def _covers(wide: str, narrow: str) -> bool:
    """As `pytest tests` and `go test ./...` do a run of one file or package."""
    whole = wide.removesuffix("...").removesuffix(" .").rstrip("/")
    return narrow == wide or re.match(rf"{re.escape(whole)}(?:[ /]|::|$)", narrow) is not None
