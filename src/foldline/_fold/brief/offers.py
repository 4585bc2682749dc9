"""All that the working set could hold, each with its worth and its cost."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal

from foldline._base import tokenizer
from foldline._base.history import History, Message, handle
from foldline._base.markup import one_line
from foldline._fold.brief import digests, quotables
from foldline._fold.brief.grades import Grade
from foldline._fold.brief.heat import Heat
from foldline._fold.brief.notes import Note, Notes, Step
from foldline._fold.brief.quotables import Chunk, Quotable

# What the newest step, file and piece of dialogue are worth just for being known, on heat's scale.
_STEP, _FILE, _DIALOGUE = 2.0, 2.0, 1.5
_DIALOGUE_BY_GRADE = {Grade.ACTIVE: 1.0, Grade.RELATED: 0.3, Grade.FAR: 0.0}
# A reply's first and last words say most. So does all of the one that the live request answers.
_ENDS, _ANSWERED = 3.0, 4.0
# A path is needed whole, and as a line of its own.
_PATH = 6.0
# Hashes, times and line numbers are seldom needed twice.
_ALL_DIGITS = 0.15
_DIGITS = b"0123456789"
_INTENTS, _INTENT_WIDTH = 20, 140
# The line numbers before a run of chunks.
RUN_TOKENS = 5

Section = Literal["steps", "files", "names", "excerpts"]


@dataclass(slots=True)
class Offer:
    worth: float
    tokens: int
    section: Section
    # Its place in the section.
    at: int
    text: str
    source: Quotable | None = None
    chunk: Chunk | None = None


@dataclass(frozen=True, slots=True)
class Offers:
    history: History
    notes: Notes
    heat: Heat
    line: int
    # Where the live request starts.
    live: int

    def steps(self) -> Iterator[Offer]:
        """One line a call, and what the model meant by the latest ones. Of repeats, the last."""
        steps = [step for step in self.notes.steps if step.place.answered < self.line]
        last = {(step.action.tool, step.digest.asked): step for step in steps}
        recent = {step.place.called for step in steps[-_INTENTS:]}
        rows = []
        for step in steps:
            at = step.place.called
            if at in recent and (intent := _intent(self.history.messages[at])):
                recent.remove(at)
                rows.append((_STEP * self.heat.at(at) ** 2, f"{handle(at)} {intent}"))
            if last[step.action.tool, step.digest.asked] is step:
                worth = _STEP * self.heat.at(step.place.answered) ** 2
                if step.digest.kind in ("read", "todo"):
                    worth /= 3  # Other sections say the same.
                if step.action.command:
                    worth += self.heat.lines.get(_asked(step), 0)
                rows.append((worth, _step_line(step)))
        return _listed("steps", rows)

    def files(self) -> Iterator[Offer]:
        """The file that was last touched comes last."""
        verbs, rows = {"read": "read", "delete": "deleted"}, []
        for path, effects in self.notes.effects.items():
            last = {verbs.get(e.kind, "changed"): p for p, e in effects if p.answered < self.line}
            if done := sorted(last.items(), key=lambda item: item[1].answered):
                text = f"{one_line(path, 300)}: " + ", ".join(f"{v} {p.handle}" for v, p in done)
                at = done[-1][1].answered
                worth = _FILE * self.heat.at(at) + _PATH * self.heat.names.get(path, 0)
                rows.append((at, worth, text))
        return _listed("files", [(worth, text) for _, worth, text in sorted(rows)])

    def names(self, shown: Collection[str], room: int) -> Iterator[Offer]:
        heat = self.heat.names
        unseen = {name: own / (len(name) + 6) for name, own in heat.items() if name not in shown}
        best = sorted(unseen, key=unseen.__getitem__, reverse=True)[: room // 5]
        sizes = tokenizer.count_each([f" {name}" for name in best])
        for name, tokens in zip(best, sizes, strict=True):
            letters = len(name.encode().translate(None, _DIGITS)) / len(name)
            worth = heat[name] * (_ALL_DIGITS + (1 - _ALL_DIGITS) * letters)
            yield Offer(worth, tokens, "names", 0, name)

    def excerpts(self, shown: Collection[str], cut: Collection[int], room: int) -> Iterator[Offer]:
        """`cut` are the user's messages that the rest of the brief does not hold whole."""
        heat = {line: own for line, own in self.heat.lines.items() if line not in shown}
        hot = set(sorted(heat, key=heat.__getitem__, reverse=True)[: room // 12])
        paths: dict[str, None] = {}
        # Newest first, so that of two copies the later is quoted.
        for note in reversed(self.notes.texts):
            text = note.text
            if note.at >= self.line or (text.source == "user" and note.at not in cut):
                continue
            own = self._dialogue_worth(note)
            if own or (note.step and not hot.isdisjoint(text.lines)):
                if text.path:
                    paths[self.notes.paths[text.path]] = None
                elif not _is_step(note):
                    yield from _chunks(quotables.of_note(note), heat, hot, own)
        for path in paths:
            for source in reversed(list(quotables.of_file(self.notes, path, self.line))):
                yield from _chunks(source, heat, hot, 0)

    def _dialogue_worth(self, note: Note) -> float:
        """The user's words and the replies that end turns, by the grade of their block."""
        messages, at = self.history.messages, note.at
        ends_turn = at + 1 < len(messages) and messages[at + 1].role == "user"
        if note.text.source != "user" and not (note.text.source == "reply" and ends_turn):
            return 0
        if note.text.source == "reply" and at + 1 == self.live:
            return _DIALOGUE * _ANSWERED
        return _DIALOGUE * _DIALOGUE_BY_GRADE[self.heat.grade(at)] * self.heat.at(at)


def _chunks(source: Quotable, heat: dict[str, float], hot: set[str], own: float) -> Iterator[Offer]:
    chunks = source.chunks
    for chunk in chunks:
        if own or not hot.isdisjoint(chunk.lines):
            worth = sum([heat.get(line, 0) for line in chunk.lines])
            if own:
                at_end = chunk is chunks[0] or chunk is chunks[-1]
                worth += own * (_ENDS if at_end else 1) / len(chunks) ** 0.5
            text = source.quote(chunk)
            yield Offer(
                worth, chunk.tokens + RUN_TOKENS, "excerpts", source.at, text, source, chunk
            )


def _is_step(note: Note) -> bool:
    return note.step is not None and note.text.text.strip() == _asked(note.step)


def _asked(step: Step) -> str:
    return step.digest.asked.removesuffix(" …")


def _step_line(step: Step) -> str:
    tool = "$" if step.digest.kind == "shell" else one_line(step.action.tool, 40)
    words = step.place.handle, tool, step.digest.asked, "->", step.digest.outcome
    return " ".join(filter(None, words))


def _intent(message: Message) -> str:
    if said := one_line(message.text, _INTENT_WIDTH):
        return f"said: {said}"
    return f"thought: {thought}" if (thought := digests.reasoning(message.reasoning)) else ""


def _listed(section: Section, rows: list[tuple[float, str]]) -> Iterator[Offer]:
    sizes = tokenizer.count_each([f"{text}\n" for _, text in rows])
    for place, ((worth, text), tokens) in enumerate(zip(rows, sizes, strict=True)):
        yield Offer(worth, tokens, section, place, text)
