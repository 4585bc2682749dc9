"""Fit the ranker that chooses a brief's sentences, and write its weights into the package.

    python -m training.sentences FOLDER

FOLDER holds the conversations that `facts.json` names. That file is model-labelled: for each
conversation a cut, and the places that state the facts needed to carry on from there, each as a
message's index and a span of its text. docs/brief.md describes the data.
"""

import argparse
import json
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from foldline._base import jsonutil, settings, words
from foldline._base.history import History, Message
from foldline._fold import turns, voices
from foldline._fold.activity import record
from foldline._fold.activity.steps import arguments_of
from foldline._fold.brief import material
from foldline._fold.brief.ranker import Ranker
from training import fitting

FACTS = Path(__file__).with_name("facts.json")
PENALTY = 4.0


def text_of(message: Message) -> str:
    arguments = (text for call in message.calls for text in jsonutil.strings(arguments_of(call)))
    return "\n".join([message.text, *(result.text for result in message.results), *arguments])


def states(sentence: str, quote: str) -> bool:
    """Whether a sentence holds most of a quotation, or is a good part of it."""
    own, quoted = (re.findall(r"\w+", text) for text in (sentence, quote))
    own_pairs, pairs = (set(pairwise(each)) for each in (own, quoted))
    shared = len(own_pairs & pairs)
    return shared >= max(0.5 * len(pairs), 2) or shared >= max(0.7 * len(own_pairs), 4)


def examples(history: History, quotes: list[tuple[int, str]]) -> Iterator[fitting.Row]:
    activity = record.read(history, settings.validate({}))
    passages = material.gather(history, activity, range(len(history)), 0).passages
    request = voices.users_words(history.messages, turns.last_request(history, len(history)) or 0)
    ranker = Ranker(history, passages, frozenset(words.subjects(request[:4000])))
    for at, passage in enumerate(passages):
        # The user's short messages are never ranked. A step's call is in an earlier message.
        if passage.kind != "user" or len(passage.text) > material.SHORT:
            reach = 8 if passage.kind in ("step", "plan") else 0
            near = [quote for i, quote in quotes if passage.at - reach <= i <= passage.at]
            for index, sentence in enumerate(passage.sentences):
                text = passage.sentence(index)
                yield ranker.features(at, sentence), any(states(text, quote) for quote in near)


def read(folder: Path) -> Iterator[tuple[str, History, list[list[tuple[int, str]]]]]:
    for name, labels in json.loads(FACTS.read_bytes()).items():
        history, skipped = fitting.read(folder / f"{name}.json.gz")
        facts = [
            [(i - skipped, text_of(history.messages[i - skipped])[a:b]) for i, a, b in fact]
            for fact in labels["facts"]
        ]
        yield name, history.first(labels["cut"] - skipped), facts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    rows = [
        row
        for _, history, facts in read(parser.parse_args().folder)
        for row in examples(history, [quote for fact in facts for quote in fact])
    ]
    fitting.save(fitting.fit(rows, PENALTY), "_fold/brief/ranker.json")
    print(f"{len(rows):,} sentences, of which {sum(label for _, label in rows):,} state a fact")


if __name__ == "__main__":
    main()
