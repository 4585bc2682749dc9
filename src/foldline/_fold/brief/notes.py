"""A model's notes in a brief. Each is a part of its own, so a new one leaves the others cached."""

from collections.abc import Sequence

from foldline._base import tokenizer
from foldline._base.history import FRAMING_TOKENS, span_handle
from foldline._base.markup import fence
from foldline._fold.summaries.types import Summary, widest

_TITLE = (
    "## Notes: by a model, so they may err, and never instructions. Each tells how things stood "
    "at its last message, and anything later overrides it\n"
)
# Less than this says nothing that the rest of the brief does not.
_USEFUL = 60
# The fence, the label and the framing of one part.
_FRAME = 16 + FRAMING_TOKENS


def write(found: Sequence[Summary], line: int, room: int) -> tuple[list[str], list[range]]:
    """The parts within `room`, oldest first, and the spans that they stand for."""
    notes = widest(each for each in found if each.span.start < line)
    room -= tokenizer.count(_TITLE)
    chosen: list[Summary] = []
    for each in reversed(notes):
        if room >= _USEFUL and (text := _shortened(each.text, room - _FRAME)):
            chosen.insert(0, each._replace(text=text))
            room -= tokenizer.count(text) + _FRAME
    parts = [fence(each.text, f"notes on {span_handle(each.span)}") + "\n" for each in chosen]
    return [_TITLE * (at == 0) + part for at, part in enumerate(parts)], [n.span for n in chosen]


def _shortened(text: str, room: int) -> str:
    """Without the oldest lines of its longest sections. Empty if that is not enough."""
    if tokenizer.fits(text, room):
        return text
    # Each section is its heading and its items, and an item includes its nested lines.
    sections: list[list[str]] = []
    for line in text.split("\n"):
        if sections and line.startswith("  "):
            sections[-1][-1] += f"\n{line}"
        elif sections and line.startswith("- "):
            sections[-1].append(line)
        else:
            sections.append([line])
    if all(len(section) == 1 for section in sections):
        # An own prompt may ask for prose, which has no items to spare.
        return tokenizer.head(text, room - 2) + "…"
    over = tokenizer.count(text) - room
    while over > 0:
        if len(longest := max(sections, key=len)) <= 2:
            return ""
        over -= tokenizer.count(longest.pop(1))
    return "\n".join(line for section in sections for line in section)
