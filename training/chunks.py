"""Fit the model of which folded text an agent edits next, and write its weights into the package.

    python -m training.chunks FOLDER

FOLDER holds recorded conversations, as `NAME.json.gz` with Chat Completions `messages`. No labels
are needed: a chunk's label is its share of the lines that an edit soon had to match, and that no
message since the fold had shown.
"""

import argparse
import random
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path

from foldline._base import settings
from foldline._base.history import History
from foldline._base.plan import Plan
from foldline._fold.activity import record
from foldline._fold.working_set import chunks, excerpts
from foldline._fold.working_set.needs import Moment, Needs
from training import fitting

# Folds are simulated: one comes when the tail has grown to the larger size, and leaves the smaller.
TAIL, FULL = 2500, 19_000
# The calls ahead that count. Between folds, text can wait for a later round to name it again.
SOON: dict[Moment, int] = {"fold": 8, "call": 3}
# One in this many negative examples is kept.
THINNING = 12
PENALTY = 1.0
SETTINGS = settings.validate({})


def examples(history: History, chance: random.Random) -> Iterator[tuple[Moment, fitting.Row]]:
    whole = record.read(history, SETTINGS)
    ends = [0, *accumulate(size.tokens for size in history.sizes)]
    calls = [i for i, message in enumerate(history.messages) if message.role == "assistant"]
    line = 0
    for at, call in enumerate(calls):
        moment: Moment = "fold" if ends[call] - ends[line] > FULL else "call"
        if moment == "fold":
            line = next((i for i in calls[:at] if ends[call] - ends[i] <= TAIL), calls[at - 1])
        if not line:
            continue
        so_far = history.first(call)
        activity = record.read(so_far, SETTINGS)
        needs = Needs(so_far, activity)
        shown = excerpts.lines_in_view(so_far, activity, Plan(), line)
        soon = [i for i in calls[at : at + SOON[moment]] if ends[i] - ends[line] <= FULL]
        blind = _blind(whole, soon or [call], shown)
        for path in needs.recent() if moment == "fold" else needs.named():
            for each in needs.candidates(path, call):
                lines = {(path.rpartition("/")[2], text) for text in each.chunk.lines}
                label = min(sum(len(lines & missing) / len(missing) for missing in blind), 1)
                if not each.chunk.lines <= shown and (label or not chance.randrange(THINNING)):
                    yield moment, (each.features, label)


def _blind(whole: record.Activity, calls: list[int], shown: set[str]) -> list[set[tuple[str, str]]]:
    """For each of these calls that edited blindly, the lines that it lacked, with their file."""
    missing: dict[int, set[tuple[str, str]]] = {}
    shown = set(shown)
    for place, done, digest in whole.steps:
        if calls[0] <= place.called <= calls[-1]:
            for effect in digest.effects:
                name, lacked = effect.path.rpartition("/")[2], chunks.lines_of(effect.old) - shown
                missing.setdefault(place.called, set()).update((name, text) for text in lacked)
                shown |= chunks.lines_of(effect.text)
            shown |= chunks.lines_of(done.output)
    return [each for each in missing.values() if each]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    chance = random.Random(0)
    files = sorted(parser.parse_args().folder.glob("*.json.gz"))
    rows = [row for file in files for row in examples(fitting.read(file)[0], chance)]
    weights = {
        moment: fitting.fit([row for own, row in rows if own == moment], PENALTY, THINNING)
        for moment in SOON
    }
    fitting.save(weights, "_fold/working_set/needs.json")
    print(f"{len(rows):,} chunks, of which {sum(bool(row[1]) for _, row in rows):,} were needed")


if __name__ == "__main__":
    main()
