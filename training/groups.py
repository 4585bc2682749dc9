"""Fit the weights that read Chinese messages, and write them into the package.

    python training/groups.py

It needs training/requirements.txt. The groups in groups.txt are model-written and
model-labelled. Their held-out figures flatter, as the word lists were written with them in sight.
"""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from fitting import save

from foldline.scene import SURE, _casual
from foldline.scene._features import describe
from foldline.scene._participants import Participants
from foldline.scene._ranker import likeliest
from foldline.scene._text import TokenizedText

BOT = "B"
FOLDS = 4
# A weight that holds for every kind of remark is seen often, and may grow larger.
PENALTY, CUE_PENALTY = 0.3, 1.5
# The penalty pulls these weights toward what the cue plainly means, and the others toward 0.
PRIOR = {
    "named call": 6,
    "named orders": 6,
    "named asks": 5,
    "named wonders": 4,
    "passed over": -1,
    "named opens": 2,
    "named closes": 2,
    "bot name about": -4,
    "bot name comment": -4,
    "bot name inside": -2,
    "bot name word": -4,
    "group: everyone": 3,
    "group: anyone": 3,
    "group: you": -1.5,
    "group: calls a stranger": 3,
    "bot: calls a stranger": -3,
    "bot: everyone": -1,
    "bot: anyone": -1,
    "bot: third": -1,
    "bot: request": 1.5,
    "bot: lookup": 0.5,
    "bot answered: more": 1,
    "bot answered: asks": 1,
}


class Line(NamedTuple):
    time: float
    sender: str
    addressees: list[str | None]
    text: str
    said: bool  # False for something else that could have been said


class Group(NamedTuple):
    names: dict[str, str]
    lines: list[Line]


class Example(NamedTuple):
    line: Line
    candidates: dict[str | None, _casual.Features]
    to: str | None
    confidence: float


def read(path: Path) -> list[Group]:
    groups: list[Group] = []
    time = 0
    for row in path.read_text(encoding="utf-8").splitlines():
        if row.startswith("="):
            groups.append(Group({each[0]: each[2:] for each in row[2:].split(" | ")}, []))
        elif row[:1].isdigit() or row.startswith("+"):
            pause, (sender, *to), text = row.split(" ", 2)
            said, addressees = pause != "+", [None if id == "-" else id for id in to]
            at = time + (int(pause) if said else 5 + len(text))
            groups[-1].lines.append(Line(at, sender, addressees, text, said))
            time = at if said else time
    return groups


def replay(groups: list[Group], weights: dict[str, float]) -> Iterator[Example]:
    """As a room does: earlier messages carry the model's readings, or at first their labels."""
    for names, lines in groups:
        participants = Participants()
        participants.keep(BOT, names[BOT].split())
        for at, line in enumerate(lines):
            text = TokenizedText(line.text)
            to, confidence, named = line.addressees[0], 1.0, True
            if line.sender != BOT:
                choice = describe(participants, line.sender, line.time, text)
                candidates = _casual.describe(participants, line.sender, choice, text, BOT)
                if weights:
                    to, confidence = likeliest(_casual.chances(candidates, weights))
                confidence, named = min(confidence, 0.99), to in choice.named
                yield Example(line, candidates, to, confidence)
            if line.said:
                participants.meet(line.sender, names[line.sender].split()[0])
                participants.note(str(at), line.sender, line.time, text, to, confidence, named)


def fit(examples: list[Example]) -> dict[str, float]:
    """A softmax over each message's candidates, by Newton's method with an L2 penalty."""
    rows = [features for each in examples for features in each.candidates.values()]
    column = {name: at for at, name in enumerate(sorted({name for row in rows for name in row}))}
    x = np.zeros((len(rows), len(column)), np.float32)
    for at, row in enumerate(rows):
        x[at, [column[name] for name in row]] = list(row.values())
    labels: list[bool] = []
    for each in examples:
        right = [id in each.line.addressees for id in each.candidates]
        labels += [right[0] or not any(right), *right[1:]]  # the group stands for anyone unknown
    sizes = np.array([len(each.candidates) for each in examples])
    starts = np.cumsum(sizes) - sizes

    def shares(values: np.ndarray) -> np.ndarray:
        return values / np.repeat(np.add.reduceat(values, starts), sizes)

    ridge = np.diag([CUE_PENALTY if ":" in name else PENALTY for name in column])
    prior = np.array([PRIOR.get(name, 0.0) for name in column])
    weights = prior.copy()
    for _ in range(8):
        chances = shares(np.exp(x @ weights))
        weighted = x * chances[:, None].astype(np.float32)
        means = np.add.reduceat(weighted, starts)
        slope = x.T @ (chances - shares(chances * labels)) + ridge @ (weights - prior)
        step = np.linalg.solve(weighted.T @ x - means.T @ means + ridge, slope)
        weights -= step / max(1, np.abs(step).max() / 2)
    return {name: w for name, at in column.items() if abs(w := round(weights[at], 2)) >= 0.05}


def train(groups: list[Group]) -> dict[str, float]:
    """The second round learns from the readings of the first, mistakes included."""
    return fit(list(replay(groups, fit(list(replay(groups, {}))))))


def report(examples: list[Example]) -> None:
    sure = [each for each in examples if each.to == BOT and each.confidence >= SURE]
    parts = {"all": examples, "for_bot": sure}
    for low, high in pairwise([0, 0.5, 0.65, SURE, 0.9, 1]):
        part = parts[f"confidence from {low}"] = [e for e in examples if low <= e.confidence < high]
        parts[f"  the bot, from {low}"] = [each for each in part if each.to == BOT]
    for name, part in parts.items():
        right = np.mean([each.to in each.line.addressees for each in part])
        print(f"{name:22}{len(part):6} messages, {right:.1%} right")
    found, meant = (sum(e.line.addressees == [BOT] for e in part) for part in (sure, examples))
    print(f"for_bot finds {found / meant:.1%} of the {meant} messages to the bot")


def main() -> None:
    groups = read(Path(__file__).with_suffix(".txt"))
    held_out: list[Example] = []
    for fold in range(FOLDS):
        weights = train([group for at, group in enumerate(groups) if at % FOLDS != fold])
        held_out += replay(groups[fold::FOLDS], weights)
    report([each for each in held_out if each.line.said])
    save(train(groups), "scene/chinese.json")


if __name__ == "__main__":
    main()
