"""What the two logistic regressions of the brief share: reading conversations, and fitting."""

import gzip
import json
from pathlib import Path

import numpy as np

from foldline._base.history import History
from foldline._wire import WIRES
from foldline._wire.request import read_items

PACKAGE = Path(__file__).resolve().parents[1] / "src" / "foldline"

# The features of one example, and its label from 0 to 1.
Row = tuple[dict[str, float], float]


def read(file: Path) -> tuple[History, int]:
    """A conversation without its system prompt, and how many messages that took."""
    messages = json.loads(gzip.decompress(file.read_bytes()))["messages"]
    prompts = next(i for i, message in enumerate(messages) if message["role"] != "system")
    return read_items(WIRES["chat"], messages[prompts:]), prompts


def fit(rows: list[Row], penalty: float, negatives: float = 1) -> dict[str, float]:
    """Newton's method with an L2 penalty. Each negative row stands for `negatives` of them."""
    names = sorted({name for features, _ in rows for name in features})
    column = {name: at for at, name in enumerate(names)}
    x = np.zeros((len(rows), len(names)), np.float32)
    for at, (features, _) in enumerate(rows):
        x[at, [column[name] for name in features]] = list(features.values())
    y = np.array([label for _, label in rows], np.float32)
    counts = np.where(y > 0, 1, negatives).astype(np.float32)
    ridge = np.diag([1e-3 if name == "bias" else penalty for name in names])
    weights = np.zeros(len(names))
    for _ in range(12):
        chance = 1 / (1 + np.exp(-(x @ weights.astype(np.float32))))
        slope = x.T @ (counts * (chance - y)) + ridge @ weights
        curve = (x.T * (counts * chance * (1 - chance))) @ x + ridge
        weights -= np.linalg.solve(curve, slope)
    rounded = {name: round(float(weight), 2) for name, weight in zip(names, weights, strict=True)}
    return {name: weight for name, weight in rounded.items() if weight}


def save(weights: object, path: str) -> None:
    (PACKAGE / path).write_text(json.dumps(weights, indent=0) + "\n", encoding="utf-8")
