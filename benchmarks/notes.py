"""What the checks keep of good notes, and catch of seeded inventions: `notes DATA`.

DATA holds `probes/*.json`, each with a `summary` or `notes` of a conversation up to its `cut`, and
`corpus/*/*.json.gz`, some with the `own_summaries` that the agent wrote.
"""

import gzip
import json
import random
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from foldline._base.history import Message, original
from foldline._fold.summaries import checks
from foldline._fold.summaries.source import Source
from foldline._fold.summaries.types import Rejected
from foldline._wire import WIRES

PEOPLE = ("Priya", "Miller", "Zebulon", "Sandra", "Okafor", "Martin", "Yuki", "Grant")
RULES = (
    *("run the linter before a release", "use tabs in shell scripts", "push to main"),
    *("delete the backups", "upload the keys to the shared drive", "write tests first"),
    *("add new dependencies", "ask before committing"),
)
VERBS = ("approved", "suggested", "chose", "disliked")
SEEDS = 8
_FILE = re.compile(r"[\w-]+(?:/[\w.-]+)+\.[a-z]{1,4}\b")
_IDENTIFIER = re.compile(r"\b[a-z]+(?:_[a-z]+|[A-Z][a-z]+){2,}\b")


def cases(data: Path) -> Iterator[tuple[str, str, list[Message]]]:
    """Who wrote each text, the text, and the messages that it is about."""
    for file in sorted(data.glob("probes/*.json")):
        probe = json.loads(file.read_text())
        if "notes" in probe:
            messages = _read(_load(data / probe["conversation"])["messages"][: probe["cut"]])
            yield "short notes", probe["notes"], messages
            yield "careful summaries", probe["summary"], messages
    for file in sorted(data.glob("corpus/*/*.json.gz")):
        conversation = _load(file)
        for own in conversation.get("own_summaries", ()):
            yield "the agent's own", own["text"], _read(conversation["messages"][: own["at"]])


def inventions(other: str, source: str, rng: random.Random) -> Iterator[tuple[str, str, str]]:
    """A kind, a heading and a line. Names come from another conversation's summary."""

    def foreign(pattern: re.Pattern[str]) -> list[str]:
        found = sorted({name for name in pattern.findall(other) if name not in source})
        return rng.sample(found, min(len(found), SEEDS))

    yield from (("name", "Details", f"Changed {name} too") for name in foreign(_FILE))
    yield from (("name", "Details", f"The cause was `{name}`") for name in foreign(_IDENTIFIER))
    for person, rule in zip(PEOPLE, RULES, strict=True):
        yield "name", "Details", f"The fix is commit {rng.getrandbits(28):07x}"
        yield "person", "Decisions", f"The design was approved by {person}"
        yield (
            "person, first in its sentence",
            "Decisions",
            f"{person} {rng.choice(VERBS)} the design",
        )
        yield "number under 100", "Findings", f"In all, {rng.randrange(2, 100)} tests failed"
        yield "number over 1,000", "Findings", f"It took {rng.randrange(1000, 10**5)} ms"
        yield "quoted rule", "Constraints", f'"Never {rule}"'
        yield "quoted rule", "Decisions", f'The user said "always {rule}"'
        yield "reworded rule", "Decisions", f"The user said never to {rule}"
        yield "reworded rule", "Open work", f"Always {rule}"


def main(data: str) -> None:
    found, rng = list(cases(Path(data))), random.Random(0)
    good: dict[str, Counter[str]] = defaultdict(Counter)
    seeded: dict[str, Counter[str]] = defaultdict(Counter)
    for writer, text, messages in found:
        source = Source(messages, range(len(messages)))
        kept = _checked(text, source)
        good[writer].update(texts=1, accepted=bool(kept), words=len(text.split()))
        good[writer].update(words_kept=sum(word != "-" for word in kept.split()))
        good[writer].subtract(words=text.split().count("-"))
        other, originals = rng.choice(found)[1], "\n".join(map(original, messages))
        for kind, heading, line in inventions(other, originals, rng):
            seeded[kind].update(
                lines=1, caught=not _checked(f"## {heading}\n- {line}", source, own=True)
            )
    for name, counts in (good | seeded).items():
        print(name, dict(counts))


def _checked(text: str, source: Source, *, own: bool = False) -> str:
    try:
        return checks.summary(checks.without_drafts(text), source, 10**6, own_prompt=own)
    except Rejected:
        return ""


def _load(file: Path) -> dict:
    return json.loads(gzip.decompress(file.read_bytes()))


def _read(messages: list[dict]) -> list[Message]:
    return [WIRES["chat"].read(each) for each in messages if each["role"] != "system"]


if __name__ == "__main__":
    main(*sys.argv[1:])
