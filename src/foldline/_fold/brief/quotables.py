"""The texts that the working set can quote from, cut into chunks and written back as runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from foldline._base import cache as memo
from foldline._base import tokenizer
from foldline._base.markup import fence, label
from foldline._fold.brief import mentions
from foldline._fold.brief.notes import Note, Notes

# A chunk ends at a blank line once it has the fewer characters, and at any line at the more.
_FEWEST, _MOST = 120, 400
_QUOTED_CHARACTERS = 200_000


class Chunk(NamedTuple):
    # Its lines, counted from 0, and its characters.
    first: int
    last: int
    start: int
    stop: int
    # Those of its lines that could be needed again, without their margins.
    lines: tuple[str, ...]
    tokens: int


@dataclass(frozen=True, slots=True, eq=False)
class Quotable:
    label: str
    at: int
    text: str
    # The number of its first line in its file, or 0 if it has none or that is not known.
    start: int = 0

    @property
    def chunks(self) -> tuple[Chunk, ...]:
        return _chunks(self.text[:_QUOTED_CHARACTERS])

    def quote(self, chunk: Chunk) -> str:
        return self.text[chunk.start : chunk.stop]

    def write(self, chosen: Sequence[Chunk]) -> str:
        """Neighbouring chunks join. Each run follows its line numbers, or a mark of the gap."""
        runs: list[Chunk] = []
        for chunk in sorted(chosen):
            if runs and runs[-1].stop == chunk.start:
                runs[-1] = runs[-1]._replace(last=chunk.last, stop=chunk.stop)
            else:
                runs.append(chunk)
        lines = []
        for run in runs:
            if self.start:
                lines.append(f"[lines {self.start + run.first}-{self.start + run.last}]")
            elif run.start:
                lines.append("[…]")
            lines.append(self.quote(run).rstrip("\n"))
        if not self.start and runs[-1].stop < len(self.text):
            lines.append("[…]")
        return fence("\n".join(lines), self.label) + "\n"


def cut_ahead(text: str) -> None:
    """Chunks are cached, and counting their tokens is the largest part of a fold."""
    _chunks(text[:_QUOTED_CHARACTERS])


def of_note(note: Note) -> Quotable:
    source: str = note.text.source
    if note.step:
        source = f"{label(note.step.action.tool)} {'result' if source == 'output' else 'call'}"
    return Quotable(f"{source} {note.handle}", note.at, note.text.text)


def of_file(notes: Notes, path: str, line: int) -> Iterator[Quotable]:
    """Its latest known text alone: no read that a later one or an edit has replaced."""
    for region in notes.regions(path, line):
        name = f"{label(path, 2)} {region.place.handle}"
        name += f", edited up to {region.edited.handle}" if region.edited else ""
        name += f", may be stale since {region.stale.handle}" if region.stale else ""
        yield Quotable(name, (region.edited or region.place).answered, region.text, region.start)


@memo.by_text(4)
def _chunks(text: str) -> tuple[Chunk, ...]:
    lines, bare = text.split("\n"), mentions.bare(text).split("\n")
    places, first, start, stop = [], 0, 0, 0
    for i, line in enumerate(lines):
        stop += len(line) + 1
        if stop - start >= (_MOST if bare[i] else _FEWEST) or i == len(lines) - 1:
            places.append((first, i, start, stop, tuple(mentions.lines(bare[first : i + 1]))))
            first, start = i + 1, stop
    sizes = tokenizer.count_each([text[start:stop] for _, _, start, stop, _ in places])
    return tuple(Chunk(*place, size) for place, size in zip(places, sizes, strict=True))
