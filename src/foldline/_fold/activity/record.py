"""All the steps of a history, digested, and what they did to each file."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from heapq import merge
from typing import NamedTuple

from foldline._base import cache
from foldline._base.history import Call, History, handle
from foldline._base.settings import Settings
from foldline._fold import voices
from foldline._fold.activity import files, shell
from foldline._fold.activity.digests import Digest, digest
from foldline._fold.activity.effects import Effect
from foldline._fold.activity.steps import Action, Place, action, places

_STEP_BYTES = 1000
# A run has at least this many messages. It holds on to their steps, and so to their texts.
_RUN, _RUN_BYTES = 16, 2_000_000
_FOLDER_KEYS = ("workdir", "cwd", "working_directory")
_CHANGED_ON_DISK = re.compile(r"Note: (\S+) was modified")


class Step(NamedTuple):
    place: Place
    action: Action
    digest: Digest


class Event(NamedTuple):
    place: Place
    effect: Effect


@dataclass(frozen=True, slots=True)
class Activity:
    """Everything is in the order of the history."""

    steps: list[Step]
    # What happened to each file, under one spelling of its path.
    events: dict[str, list[Event]]
    # What may have changed a file. Under "", what may have changed any.
    doubts: dict[str, list[Event]]
    # The paths of `events`, by their last part.
    namesakes: dict[str, list[str]]

    def regions(self, path: str, line: int) -> list[files.Region]:
        """What was known of a file before the line."""
        own = self.events[path]
        # Which folder a relative path starts from is not always known.
        aliases = [
            Event(place, Effect("doubt", other))
            for other in self.namesakes[files.name(path)]
            if path.endswith(f"/{other}") or other.endswith(f"/{path}")
            for place, effect in self.events[other]
            if effect.kind != "read"
        ]
        doubts = [*self.doubts.get("", ()), *self.doubts.get(path, ()), *aliases]
        doubts = sorted((each for each in doubts if _at(each) >= _at(own[0])), key=_at)
        # Within one call the order is not kept, so a doubt counts as its last effect.
        return files.regions(each for each in merge(own, doubts, key=_at) if _at(each) < line)


def read(history: History, settings: Settings, start: int = 0) -> Activity:
    own = tuple(settings.digests.items())
    steps: list[Step] = []
    happened: list[Event] = []
    folder = ""
    for span in _runs(history, start):
        # Each call reads the whole history, so all but its newest rounds are cached in runs.
        if span.stop < len(history):
            key = span.start, tuple(history.keys[span.start : span.stop]), folder, own
            size = 4 * sum(each.bytes for each in history.sizes[span.start : span.stop])
            run = cache.get(key, min(size, _RUN_BYTES), _read_run, history, span, folder, settings)
        else:
            run = _read_run(history, span, folder, settings)
        steps += run[0]
        happened += run[1]
        folder = run[2]

    paths = files.spellings([effect.path for _, effect in happened if effect.path])
    events: dict[str, list[Event]] = {}
    doubts: dict[str, list[Event]] = {}
    for event in happened:
        kind, path = event.effect.kind, paths.get(event.effect.path, "")
        if kind == "delete" and (inside := _deleted(path, list(events))):
            for each in inside:
                events[each].append(event)
            continue
        if kind == "delete" and not files.ABSOLUTE.match(path):
            # The folder that the command ran in is not always known.
            folder = f"/{files.plain_path(path)}/"
            for each in (each for each in events if folder in each):
                doubts.setdefault(each, []).append(Event(event.place, Effect("doubt", each)))
        if "*" not in path:
            (doubts if kind == "doubt" else events).setdefault(path, []).append(event)
    namesakes: dict[str, list[str]] = {}
    for path in events:
        namesakes.setdefault(files.name(path), []).append(path)
    return Activity(steps, events, doubts, namesakes)


def _runs(history: History, start: int) -> Iterator[range]:
    """Spans that start at a reply and end before one, and stay the same as the history grows."""
    messages, first = history.messages, start
    for at in range(start + _RUN, len(messages)):
        if at >= first + _RUN and messages[at].role == "assistant" != messages[at - 1].role:
            yield range(first, at)
            first = at
    yield range(first, len(messages))


def _read_run(
    history: History, span: range, folder: str, settings: Settings
) -> tuple[list[Step], list[Event], str]:
    """The steps and events of a span, and the shell's folder after it."""
    own = tuple(settings.digests.items())
    steps, events = [], list[Event]()
    for place in places(history, span):
        key = history.keys[place.called], history.keys[place.answered], place.call.id, own
        size = len(place.call.arguments) + len(place.result.text if place.result else "")
        step = Step(place, *cache.get(key, 3 * size + _STEP_BYTES, _read, place, settings))
        steps.append(step)
        events += _located(step, folder)
        folder = _folder_after(step, folder)
    return steps, list(merge(events, _noticed(history, span), key=_at)), folder


def _read(place: Place, settings: Settings) -> tuple[Action, Digest]:
    done = action(place.call, place.result)
    return done, digest(done, settings.digests)


def _located(step: Step, current: str) -> Iterator[Event]:
    """The effects, with a command's relative paths joined to the folder that it ran in."""
    folder = step.action.argument(*_FOLDER_KEYS) or (current if step.digest.kind == "shell" else "")
    for effect in step.digest.effects:
        if folder and effect.path and not files.ABSOLUTE.match(effect.path):
            effect = effect._replace(path=posixpath.join(folder, effect.path))
        yield Event(step.place, effect)


def _folder_after(step: Step, current: str) -> str:
    """Claude Code's shell stays where a command left it. A lone `cd` shows that any other does."""
    done = step.action
    if "Shell cwd was reset" in done.output[-300:]:
        return ""
    stays = done.tool == "Bash" or re.fullmatch(r"cd [^;&|]+", done.command)
    if not stays or done.failed or done.argument(*_FOLDER_KEYS):
        return current
    moved = shell.ends_in(done.command)
    return (
        files.plain_path(posixpath.join(current * (moved[0] != "~"), moved)) if moved else current
    )


def _noticed(history: History, span: range) -> Iterator[Event]:
    """Changes that no call made: the user's own commands, and edits that the agent saw on disk."""
    for i in span:
        for part in voices.parts(history, i) if history.messages[i].role != "assistant" else ():
            changed = _CHANGED_ON_DISK.match(part.text) if part.voice == "output" else None
            ran = part.text.startswith(("<bash-input>", "<user_shell_command>", "Ran `"))
            if changed or ran:
                effect = Effect("touch", changed[1]) if changed else Effect("doubt", "")
                yield Event(Place(Call("", "", ""), None, i, i, handle(i)), effect)


def _deleted(target: str, known: list[str]) -> list[str]:
    """The known files that go with a file, a folder or a pattern."""
    target = files.plain_path(target)
    name = files.name(target).rpartition("*")[2].strip(".")
    if not (named := [each for each in known if name in each]):
        return []
    # A relative path may also start from the folder that holds all the absolute ones.
    root = posixpath.commonprefix([each for each in known if each.startswith("/")])
    targets = {target, posixpath.join(root.rpartition("/")[0], target)}
    return [each for each in named if any(_is_under(each, one) for one in targets)]


def _is_under(path: str, target: str) -> bool:
    start = "/".join(files.plain_path(path).split("/")[: target.count("/") + 1])
    return fnmatchcase(start, target) if "*" in target else start == target


def _at(event: Event) -> int:
    return event.place.answered
