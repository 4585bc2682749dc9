"""The list of files: those that were changed or read, and others that the work keeps naming."""

import posixpath
import re
from collections import Counter

from foldline._base import cache, tokenizer
from foldline._base.history import History
from foldline._base.markup import one_line
from foldline._fold.activity.record import Activity, Event

_PATH = re.compile(
    r"(?<![\w./@:~\\-])[~.]{0,2}/?(?:[\w.@-]{1,60}/){1,16}[\w@-][\w.@-]{0,80}\.[A-Za-z]{1,5}\b"
)
_READ_CHARACTERS = 20_000
# The weight of one mention. It halves after about ten calls, and then fades slowly.
_CHANGED, _READ, _SAID, _CALLED, _LISTED = 8.0, 3.0, 2.0, 2.0, 1.0
# Of the files that were only named, those with this much weight are listed, and no more than these.
_LEAST, _MOST_NAMED = 0.2, 24
_VERBS = {"read": "read", "delete": "deleted"}


def write(history: History, activity: Activity, span: range, shown: str, room: int) -> list[str]:
    """The lines of the list for the messages in `span`, within `room`."""
    weights, calls = {}, 0
    for i in reversed(range(span.start, len(history))):
        weights[i] = 1 / (1 + calls / 10) ** 0.8
        calls += history.messages[i].role == "assistant"
    worths: dict[str, float] = {}
    paths: dict[str, str] = {}
    states: dict[str, str] = {}
    for path, events in activity.events.items():
        if before := [each for each in events if each.place.answered < span.stop]:
            paths[path], states[path] = path, _state(before)
            worths[path] = sum(
                weights.get(place.answered, 0.01) * (_READ if effect.kind == "read" else _CHANGED)
                for place, effect in before[-3:]
            )
    known = {_end(path): path for path in paths}
    for i in span:
        message = history.messages[i]
        texts = [(_SAID, message.text), *((_CALLED, call.arguments) for call in message.calls)]
        for weight, text in [*texts, *((_LISTED, result.text) for result in message.results)]:
            found = _paths(text) if "/" in text else ()
            for path in found:
                key = known.setdefault(_end(path), path)
                worths[key] = worths.get(key, 0) + weight * weights[i] / len(found) ** 0.5

    root = _root(list(states))
    offers = [
        path for path in worths if states.get(path, "read") != "read" or _end(path) not in shown
    ]
    offers = sorted(offers, key=lambda path: -worths[path])[: room // 4]
    named = [path for path in offers if path not in states and worths[path] >= _LEAST][:_MOST_NAMED]
    offers = [path for path in offers if path in states or path in named]
    names = [one_line(path.removeprefix(root), 300) for path in offers]
    room -= tokenizer.count(root) + 20
    groups: dict[str, list[str]] = {"changed": [], "deleted": [], "read": [], "named": []}
    for path, name, tokens in zip(offers, names, tokenizer.count_each(names), strict=True):
        if tokens < room:
            room -= tokens + 1
            groups[states.get(path, "named")].append(name)
    lines = [f"{state}: {', '.join(sorted(own))}" for state, own in groups.items() if own]
    return [f"Under {one_line(root, 300)}:"] * bool(root and lines) + lines


def _state(events: list[Event]) -> str:
    verbs = [_VERBS.get(effect.kind, "changed") for _, effect in events]
    return "deleted" if verbs[-1] == "deleted" else "changed" if set(verbs) != {"read"} else "read"


@cache.by_text(1)
def _paths(text: str) -> tuple[str, ...]:
    # A call's arguments are JSON, where a path may follow an escaped line break.
    return tuple(dict.fromkeys(_PATH.findall(text[:_READ_CHARACTERS].replace("\\n", "\n"))))


def _end(path: str) -> str:
    return "/".join(path.split("/")[-2:])


def _root(paths: list[str]) -> str:
    """The longest folder that holds most of the absolute paths, and leaves each its own folder."""
    absolute = [path for path in paths if path.startswith("/")]
    folders: Counter[str] = Counter()
    for path in absolute:
        folder = posixpath.dirname(path)
        while (folder := posixpath.dirname(folder)).strip("/"):
            folders[f"{folder}/"] += 1
    saving = {folder: (count - 1.5) * len(folder) for folder, count in folders.items() if count > 2}
    return max(saving, key=saving.__getitem__, default="")
