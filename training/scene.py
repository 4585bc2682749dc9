"""Train the addressee ranker, and write its weights into the package.

    python training/scene.py train.jsonl.gz

It needs training/requirements.txt, and about four minutes. The data, which docs/scene.md credits,
is not in this repository. Each line is one message, in order: `conversation`, `id`, `time`,
`sender`, `text`, `reply_to` (ids), `addressees` (the other senders of those) and `labelled`.
Every tenth log is held out. The rest are used twice: as they are, and as smaller rooms.
"""

import argparse
import gzip
import json
import random
import re
import sys
from array import array
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import lightgbm
import numpy as np

SOURCE = Path(__file__).resolve().parents[1] / "src"
sys.path.insert(0, str(SOURCE))

from foldline.scene._features import FEATURES, RankerInput, describe  # noqa: E402
from foldline.scene._messages import SURE  # noqa: E402
from foldline.scene._participants import Participants  # noqa: E402
from foldline.scene._ranker import Ranker  # noqa: E402
from foldline.scene._text import TokenizedText  # noqa: E402

CREDIT = (
    "Trained on the Ubuntu IRC logs whose reply links were labelled by Kummerfeld et al., "
    "'A Large-Scale Corpus for Conversation Disentanglement', ACL 2019 "
    "(github.com/jkkummerfeld/irc-disentanglement), licensed CC BY 4.0."
)
PARAMETERS = {
    "num_leaves": 32,
    "learning_rate": 0.14,
    "min_data_in_leaf": 60,
    "min_sum_hessian_in_leaf": 3,
    "lambda_l2": 20,
    "feature_fraction": 0.5,
    "max_bin": 31,
    "num_threads": 1,
    "force_col_wise": True,
    "deterministic": True,
    "verbose": -1,
}
HELD_OUT = 10  # one log in so many


class Line(NamedTuple):
    id: int
    sender: str
    time: float
    text: str
    thread: int | None  # None where there is no label
    addressees: frozenset[str]  # none: the group
    continues: bool  # it answers only its own sender


Log = list[Line]


def read(path: Path) -> list[Log]:
    rows = map(json.loads, gzip.decompress(path.read_bytes()).splitlines())
    return [list(_lines(log)) for _, log in groupby(rows, lambda row: row["conversation"])]


def _lines(rows: Iterator[dict[str, Any]]) -> Iterator[Line]:
    earlier: dict[int, Line] = {}
    for row in rows:
        parent = earlier.get(max(row["reply_to"], default=-1))
        thread = parent.thread if parent and parent.thread is not None else row["id"]
        addressees = frozenset(row["addressees"])
        continues = bool(row["reply_to"]) and not addressees
        labelled = row["labelled"]
        if continues:
            # Whoever goes on talking is still talking to the same people.
            labelled = parent is not None and parent.thread is not None
            addressees = parent.addressees if parent else addressees
        said = row["id"], row["sender"], row["time"], row["text"]
        earlier[row["id"]] = Line(*said, thread if labelled else None, addressees, continues)
        yield earlier[row["id"]]


def other_room(log: Log, chance: random.Random) -> Log:
    """The log as a smaller room might have had it: fewer threads, fewer names, another pace.

    The data is one crowded channel where most replies open with a name. Few groups are like that.
    """
    share, unnamed = chance.choice([0.15, 0.3, 0.6]), chance.choice([0.3, 0.6, 0.9])
    pace = chance.choice([1, 1, 2, 4])
    rooms: dict[int, int] = {}
    lines: list[tuple[int, Line]] = []
    for line in log:
        if line.thread is None:
            continue
        # Threads that are left out form the next room, a day later.
        room = rooms.setdefault(line.thread, int(chance.random() / share))
        text = line.text
        if chance.random() < unnamed:
            for name in sorted(line.addressees):
                text = re.sub(rf"(?i)^{re.escape(name)}\b[\s:,]*(?=\S)", "", text)
        lines.append((room, line._replace(text=text, time=line.time * pace + room * 86400)))
    return [line for _, line in sorted(lines, key=lambda pair: pair[0])]


class Examples:
    """Replays logs as a room does: earlier messages carry the ranker's readings, not the labels."""

    def __init__(self, logs: list[Log], ranker: Ranker | None) -> None:
        self._values, self._right, self._sizes = array("f"), array("b"), array("i")
        self._weights = array("f")
        self.readings: list[tuple[Line, str | None, float]] = []
        for log in logs:
            participants = Participants()
            for line in log:
                text = TokenizedText(line.text)
                choice = describe(participants, line.sender, line.time, text)
                to, confidence = ranker.choose(choice) if ranker else _by_name(choice)
                named = to in choice.named
                participants.note(str(line.id), line.sender, line.time, text, to, confidence, named)
                if line.thread is not None:
                    self._add(choice, line)
                    self.readings.append((line, to, confidence))

    def _add(self, choice: RankerInput, line: Line) -> None:
        right = [id in line.addressees for id in choice.candidates]
        # The group also stands for anyone off the shortlist, so that no person gains by it.
        right[0] = not any(right)
        for candidate in choice.candidates.values():
            self._values.extend(choice.setting + candidate)
        self._right.extend(right)
        self._sizes.append(len(right))
        # An inherited label is less certain than one that a person gave.
        self._weights.append(0.5 if line.continues else 1)

    def fit(self, trees: int) -> list[Any]:
        right, sizes = np.array(self._right), np.array(self._sizes)
        starts, weights = np.cumsum(sizes) - sizes, np.repeat(self._weights, sizes)

        def shares(values: np.ndarray) -> np.ndarray:
            return values / np.repeat(np.add.reduceat(values, starts), sizes)

        def softmax_loss(scores: np.ndarray, _: object) -> tuple[np.ndarray, np.ndarray]:
            chances = shares(np.exp(scores))
            return weights * (chances - shares(chances * right)), weights * chances * (1 - chances)

        values = np.frombuffer(self._values, np.float32).reshape(-1, len(FEATURES))
        model = lightgbm.train(
            PARAMETERS | {"objective": softmax_loss}, lightgbm.Dataset(values, right), trees
        )
        return [_tree(tree["tree_structure"]) for tree in model.dump_model()["tree_info"]]


def _by_name(choice: RankerInput) -> tuple[str | None, float]:
    """The readings that the first round starts from."""
    return next(((id, 1.0) for id in choice.candidates if id in choice.named), (None, 0.5))


def _tree(node: dict[str, Any]) -> Any:
    if "leaf_value" in node:
        return round(node["leaf_value"], 3)
    low, high = _tree(node["left_child"]), _tree(node["right_child"])
    return [node["split_feature"], round(node["threshold"], 4), low, high]


def report(title: str, examples: Examples) -> None:
    marked = [
        (to in (line.addressees or {None}), confidence, to, line.continues)
        for line, to, confidence in examples.readings
    ]
    print(title)
    groups = {
        "replies and openings": [m for m in marked if not m[3]],
        "continuations": [m for m in marked if m[3]],
        "sure of a person": [m for m in marked if m[1] >= SURE and m[2] is not None],
    }
    for low, high in [(0, 0.5), (0.5, 0.8), (0.8, 0.95), (0.95, 1.01)]:
        groups[f"confidence from {low}"] = [m for m in marked if low <= m[1] < high]
    for name, group in groups.items():
        right, confidence = np.mean([m[:2] for m in group], axis=0)
        print(f"  {name:22}{len(group):6} messages, {right:.1%} right, {confidence:.1%} expected")


def main() -> None:
    parser = argparse.ArgumentParser(description="Train the addressee ranker.")
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, default=SOURCE / "foldline/scene/weights.json")
    arguments = parser.parse_args()
    logs, chance = read(arguments.data), random.Random(0)
    held_out = logs[::HELD_OUT]
    logs = [log for i, log in enumerate(logs) if i % HELD_OUT]
    logs += [other_room(log, chance) for log in logs]

    # Each round learns from the readings of the one before, mistakes included.
    ranker = None
    for part, count in [(logs[::7], 50), (logs[1::5], 80), (logs, 140)]:
        trees = Examples(part, ranker).fit(count)
        ranker = Ranker(trees)
        weights = {"credit": CREDIT, "features": FEATURES, "trees": trees}
        arguments.out.write_text(json.dumps(weights, separators=(",", ":")) + "\n")
        print(f"Fitted {count} trees to {len(part)} logs", flush=True)
    report("Held-out logs", Examples(held_out, ranker))
    smaller = [other_room(log, chance) for log in held_out]
    report("The same, as smaller rooms with fewer names", Examples(smaller, ranker))


if __name__ == "__main__":
    main()
