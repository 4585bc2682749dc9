"""Choose the chunks that are worth their tokens, and quote them by file."""

from collections.abc import Iterable, Sequence

from foldline._base import tokenizer
from foldline._base.history import History
from foldline._base.markup import fence, label
from foldline._base.plan import Plan
from foldline._fold.activity.files import Region
from foldline._fold.activity.record import Activity
from foldline._fold.working_set import chunks
from foldline._fold.working_set.chunks import Chunk
from foldline._fold.working_set.needs import Candidate, Moment

# About what a quote's label takes, and the line numbers before a run of chunks.
_LABEL, _RUN = 20, 6
# A chunk is shown if it spares this many blind edits for each of its tokens.
_LEAST = {"fold": 6e-5, "call": 3e-5}


def lines_in_view(history: History, activity: Activity, plan: Plan, line: int) -> set[str]:
    """The lines of files that the messages from `line` on show, as they are sent."""
    texts = [edit.note for at, edit in plan.edits.items() if at >= line]
    for place, done, digest in (step for step in activity.steps if step.place.answered >= line):
        if (edit := plan.edits.get(place.answered)) and edit.texts:
            texts += edit.texts.values()
        else:
            texts += [effect.text for effect in digest.effects if effect.text] or [done.output]
    return set[str]().union(*map(chunks.lines_of, texts))


def write(
    candidates: Iterable[Candidate], shown: set[str], room: int, moment: Moment, strictness: float
) -> str:
    """Within `room`, the chunks that are worth their tokens and that the view lacks."""
    offers = []
    for each in candidates:
        lines = each.chunk.lines
        if missing := len(lines - shown) / max(len(lines), 1):
            offers.append((each.worth(moment) * missing / (each.chunk.tokens + _RUN), each))
    offers.sort(key=lambda offer: -offer[0])
    chosen: list[Candidate] = []
    labelled, spare, covered = set(), room, set[str]()
    for density, each in offers:
        cost = each.chunk.tokens + _RUN + _LABEL * (id(each.region) not in labelled)
        if (
            density >= _LEAST[moment] * strictness**0.5
            and cost <= spare
            and not each.chunk.lines <= covered
        ):
            chosen.append(each)
            labelled.add(id(each.region))
            covered |= each.chunk.lines
            spare -= cost
    while tokenizer.count(text := _quoted(chosen)) > max(room, 0):
        chosen.pop()
    return text


def _quoted(chosen: Sequence[Candidate]) -> str:
    by_region: dict[int, list[Candidate]] = {}
    for each in sorted(chosen, key=lambda each: (each.path, each.region.start, each.chunk.start)):
        by_region.setdefault(id(each.region), []).append(each)
    return "".join(
        _quote(own[0].path, own[0].region, [each.chunk for each in own])
        for own in by_region.values()
    )


def _quote(path: str, region: Region, chosen: list[Chunk]) -> str:
    """Neighbouring chunks join. Each run follows its line numbers, or a mark of the gap."""
    runs: list[Chunk] = []
    for chunk in chosen:
        if runs and runs[-1].stop == chunk.start:
            runs[-1] = runs[-1]._replace(last=chunk.last, stop=chunk.stop)
        else:
            runs.append(chunk)
    lines = []
    for run in runs:
        if region.start:
            lines.append(f"[lines {region.start + run.first}-{region.start + run.last}]")
        elif run.start:
            lines.append("[…]")
        lines.append(region.text[run.start : run.stop].rstrip("\n"))
    if not region.start and runs[-1].stop < len(region.text):
        lines.append("[…]")
    return fence("\n".join(lines), f"{label(path, 2)} {region.label}") + "\n"
