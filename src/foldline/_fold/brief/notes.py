"""What a brief is made from: each step digested, and each text with its names and lines."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from foldline._base import cache as memo
from foldline._base import jsonutil
from foldline._base.history import History, handle
from foldline._base.settings import Settings
from foldline._fold.brief import files, mentions
from foldline._fold.brief.digests import Digest, digest
from foldline._fold.brief.effects import Effect
from foldline._fold.brief.steps import Action, Place, action, places

Source = Literal["user", "reply", "command", "arguments", "path", "written", "read", "output"]
_ByFile = dict[str, list[tuple[Place, Effect]]]

# Of a longer text only the ends are noted. The rest is still there for `recall`.
NOTED_CHARACTERS = 120_000
_STEP_BYTES = 1000


class Text(NamedTuple):
    source: Source
    # The file that it is from or about, if any.
    path: str
    text: str
    names: list[str]
    lines: list[str]
    # The lines that an edit took away.
    removed: frozenset[str]


class Step(NamedTuple):
    place: Place
    action: Action
    digest: Digest


class Note(NamedTuple):
    at: int
    handle: str
    text: Text
    step: Step | None = None


@dataclass(frozen=True, slots=True)
class Notes:
    """All in the order of the history."""

    steps: list[Step]
    texts: list[Note]
    # For each path as it was spelt, the file that it names; and what happened to each file.
    paths: dict[str, str]
    effects: _ByFile
    # What may have changed a file. Under "", what may have changed any.
    doubts: _ByFile
    # The paths of `effects`, by their last part.
    namesakes: dict[str, list[str]]

    def regions(self, path: str, line: int) -> list[files.Region]:
        """What was known of a file before the line."""
        happened = [*self.doubts.get("", ()), *self.doubts.get(path, ()), *self.effects[path]]
        # After a `cd`, "tax.py" may be "app/tax.py".
        happened += [
            (place, Effect("doubt", other))
            for other in self.namesakes[path.rpartition("/")[2]]
            if path.endswith(f"/{other}") or other.endswith(f"/{path}")
            for place, effect in self.effects[other]
            if effect.kind != "read"
        ]
        before = (each for each in happened if each[0].answered < line)
        return files.regions(sorted(before, key=lambda each: each[0].answered))


def take(history: History, settings: Settings, texts_from: int, start: int = 0) -> Notes:
    """Texts before `texts_from` are too old to matter, and are not read."""
    steps, texts = _read(history, settings, range(start, len(history)), texts_from)
    paths = files.spellings([each.path for step in steps for each in step.digest.effects])
    effects: _ByFile = {}
    doubts: _ByFile = {}
    for step in steps:
        for effect in step.digest.effects:
            held = doubts if effect.kind == "doubt" else effects
            path = effect.path and paths[effect.path]
            held.setdefault(path, []).append((step.place, effect))
    namesakes: dict[str, list[str]] = {}
    for path in effects:
        namesakes.setdefault(path.rpartition("/")[2], []).append(path)
    return Notes(steps, sorted(texts, key=lambda note: note.at), paths, effects, doubts, namesakes)


def _read(
    history: History, settings: Settings, span: range, texts_from: int
) -> tuple[list[Step], list[Note]]:
    steps, texts, own = [], [], tuple(settings.digests.items())
    for place in places(history, span):
        key = history.keys[place.called], history.keys[place.answered], place.call, own
        size = len(place.call.arguments) + len(place.result.text if place.result else "")
        step = Step(place, *memo.get(key, 3 * size + _STEP_BYTES, _digested, place, settings))
        steps.append(step)
        if place.answered >= texts_from:
            for text in memo.get(key, 5 * min(size, NOTED_CHARACTERS), _texts_of, step):
                given = text.source in ("read", "output")
                at = place.answered if given else place.called
                texts.append(Note(at, place.handle if given else handle(at), text, step))
    for i in range(texts_from, len(history)):
        message = history.messages[i]
        if message.text and message.role != "system":
            source = "reply" if message.role == "assistant" else "user"
            size = 6 * min(len(message.text), NOTED_CHARACTERS)
            texts.append(
                Note(i, handle(i), memo.get(history.keys[i], size, _text, source, message.text))
            )
    return steps, texts


def _digested(place: Place, settings: Settings) -> tuple[Action, Digest]:
    done = action(place.call, place.result)
    return done, digest(done, settings.digests)


def _texts_of(step: Step) -> list[Text]:
    done, effects = step.action, step.digest.effects
    texts = [
        _text("read" if each.kind == "read" else "written", each.text, each.path, each.old)
        for each in effects
        if each.text or each.old
    ]
    # An editor's `command` is only a verb, such as "view".
    if done.command and step.digest.kind not in ("read", "edit"):
        written = any(text.source == "written" for text in texts)
        texts.append(_text("command", done.command.partition("\n")[0] if written else done.command))
    elif effects:
        texts += [
            _text("path", path, path) for path in dict.fromkeys(each.path for each in effects)
        ]
    else:
        texts.append(_text("arguments", "\n".join(jsonutil.strings(done.arguments))))
    if not any(each.kind == "read" or step.digest.kind == "edit" for each in effects):
        texts.append(_text("output", done.output))
    return texts


def _text(source: Source, text: str, path: str = "", old: str = "") -> Text:
    noted = text
    if len(text) > NOTED_CHARACTERS:
        noted = f"{text[: NOTED_CHARACTERS // 2]}\n{text[-NOTED_CHARACTERS // 2 :]}"
    names = mentions.spoken_names(noted) if source == "reply" else mentions.names(noted)
    lines = mentions.lines_of(noted)
    return Text(
        source, path, text, names, lines, frozenset(mentions.lines_of(old)).difference(lines)
    )
