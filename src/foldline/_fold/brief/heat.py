"""How likely each name and each line is to be needed again.

Every mention adds heat: more if it is recent, if the model wrote it itself, if it stood in a short
text, and if its block bears on the live request. The weights are rounded from a fit to what
recorded agents went on to use.
"""

from collections.abc import Sequence

from foldline._base.history import History
from foldline._fold.brief.grades import Grade
from foldline._fold.brief.notes import Note, Notes, Source

# For each source, the weight of a name in it, and of a line of it.
_WEIGHTS: dict[Source, tuple[float, float]] = {
    "user": (2, 0.4),
    "reply": (3.5, 0.4),
    "command": (3, 4),
    "arguments": (3, 0.8),
    "path": (5, 0),
    "written": (2, 1.2),
    "read": (1, 0.5),
    "output": (0.7, 0.1),
}
_BY_GRADE = {Grade.ACTIVE: 1.0, Grade.RELATED: 0.9, Grade.FAR: 0.75}
# Ages, in calls and in tokens, at which heat has fallen by about a third. Then it fades slowly.
_CALLS, _TOKENS, _FADING = 10, 10_000, 0.55
_DILUTION = 0.3
# Each repeat of a line says less than the one before. `_LINE` puts lines on the scale of names.
_REPEATS, _LINE = 0.7, 0.75
# A line of a file counts this much if the file is at rest, and more the busier it has been.
_AT_REST, _PER_VISIT, _MOST_VISITS = 0.4, 0.7, 3


class Heat:
    def __init__(
        self,
        history: History,
        notes: Notes,
        line: int,
        blocks: Sequence[range],
        grades: list[Grade],
    ) -> None:
        self._grades = [grade for block, grade in zip(blocks, grades, strict=True) for _ in block]
        self._weights = _weights(history, self._grades)
        self.names: dict[str, float] = {}
        self.lines: dict[str, float] = {}
        # Where each name is said to come from: the last file that held it, else its last text.
        self.homes: dict[str, Note] = {}

        busy = {
            path: self._busy({place.answered for place, _ in own})
            for path, own in notes.effects.items()
        }
        in_files: dict[str, Note] = {}
        for note in notes.texts:
            if note.at >= line:
                break
            text, weight = note.text, self.at(note.at)
            of_name, of_line = _WEIGHTS[text.source]
            if text.lines:
                in_file = busy[notes.paths[text.path]] if text.path else 1
                _add(self.lines, text.lines, weight * of_line * in_file)
            for gone in text.removed:
                # A search or a diff may still show it, and must not be quoted for its sake.
                self.lines[gone] = 0.0
            _add(self.names, text.names, weight * of_name)
            homes = in_files if text.path else self.homes
            for name in text.names:
                homes[name] = note
        self.homes |= in_files
        self.lines = {line: _LINE * heat**_REPEATS for line, heat in self.lines.items()}

    def grade(self, index: int) -> Grade:
        return self._grades[index]

    def at(self, index: int) -> float:
        """The weight of whatever a message holds: 1 for the newest."""
        return self._weights[index]

    def _busy(self, visits: set[int]) -> float:
        return _AT_REST + _PER_VISIT * min(
            sum(self.at(i) ** 2 for i in sorted(visits)), _MOST_VISITS
        )


def _weights(history: History, grades: Sequence[Grade]) -> list[float]:
    weights, calls, tokens = [], 0, 0
    for i in reversed(range(len(history))):
        age = (1 + calls / _CALLS) * (1 + tokens / _TOKENS)
        weights.append(_BY_GRADE[grades[i]] * age**-_FADING)
        calls += history.messages[i].role == "assistant"
        tokens += history.sizes[i].tokens
    return weights[::-1]


def _add(heat: dict[str, float], mentions: list[str], weight: float) -> None:
    each, known = weight * (len(mentions) + 3) ** -_DILUTION, heat.get
    for mention in mentions:
        heat[mention] = known(mention, 0) + each
