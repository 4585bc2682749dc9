"""How likely each chunk of a file is to be edited soon.

It is a logistic regression. `training/chunks.py` fits its weights to what recorded agents edited.
"""

import json
import math
import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cache
from importlib import resources
from itertools import accumulate, takewhile
from typing import Literal, NamedTuple

from foldline._base import jsonutil
from foldline._base.history import History, Message
from foldline._fold import turns
from foldline._fold.activity import files
from foldline._fold.activity.files import Region
from foldline._fold.activity.record import Activity
from foldline._fold.activity.steps import arguments_of
from foldline._fold.excerpt import ERROR_LINE
from foldline._fold.working_set import chunks
from foldline._fold.working_set.chunks import Chunk

_RECENT_CALLS, _READ_CHARACTERS = 6, 6000
_FILE_NAME = re.compile(r"(?<![\w.-])([\w@-][\w.@-]{0,99}\.[A-Za-z]{1,5})\b(?:[:(](\d{1,6}))?")
_NEAR_LINES = 5
_RECENT_FILES = 24
_CALLED_FOR = ("defines said", "defines error", "line failed", "small file named")
# Such text is worth at least this, which pays for a function of about a thousand tokens.
_NAMED = 0.04
_SMALL_FILE = 3000

# Text is chosen for a brief, or to go behind the newest round.
Moment = Literal["fold", "call"]


class Candidate(NamedTuple):
    path: str
    region: Region
    chunk: Chunk
    features: dict[str, float]

    def worth(self, moment: Moment) -> float:
        """The expected number of blind edits that showing it now would spare."""
        weights = _weights()[moment]
        odds = sum(weights.get(name, 0) * value for name, value in self.features.items())
        # Text that is called for by name is needed for more than edits, such as to read an error.
        named = any(self.features[name] for name in _CALLED_FOR)
        return max(1 / (1 + math.exp(-odds)), _NAMED * named)


class Mentions(NamedTuple):
    """The files, places and identifiers that some text names."""

    files: frozenset[str]
    places: frozenset[tuple[str, int]]
    identifiers: frozenset[str]

    @classmethod
    def of(cls, *texts: str) -> "Mentions":
        text = "\n".join(each[:_READ_CHARACTERS] for each in texts)
        named = _FILE_NAME.findall(text)
        places = frozenset((name, int(line)) for name, line in named if line)
        return cls(frozenset(name for name, _ in named), places, chunks.identifiers(text))


class Needs:
    def __init__(self, history: History, activity: Activity) -> None:
        self._activity, messages = activity, history.messages
        self._replies = [
            i
            for i, message in enumerate(messages)
            if message.role == "assistant" and (not i or messages[i - 1].role != "assistant")
        ]
        self._since = list(accumulate(size.tokens for size in reversed(history.sizes)))[::-1]
        newest = self._replies[-1] if self._replies else 0
        recent = messages[self._replies[-_RECENT_CALLS:][0] : newest] if self._replies else []
        results = [result.text for each in messages[newest:] for result in each.results]
        # A file's own text speaks of errors too, and reports none.
        read = {
            step.place.result.text
            for step in takewhile(lambda step: step.place.called >= newest, activity.steps[::-1])
            if step.place.result and [each.kind for each in step.digest.effects] == ["read"]
        }
        printed = (text[-4000:].split("\n") for text in results if text not in read)
        errors = [line for lines in printed for line in lines if ERROR_LINE.search(line)]
        self._asked = turns.last_request(history, len(history)) or 0
        said = [each.text for each in messages[newest:]]
        self._mentions = {
            "said": Mentions.of(*said),
            "called": Mentions.of(*map(_arguments, messages[newest:])),
            "result": Mentions.of(*results),
            "error": Mentions.of("\n".join(errors)),
            "said lately": Mentions.of(*(each.text for each in recent)),
            "called lately": Mentions.of(*map(_arguments, recent)),
            "asked": Mentions.of(messages[self._asked].text),
        }

    def recent(self) -> list[str]:
        """The files that were touched last, and those that the newest round names."""
        events = self._activity.events
        touched = sorted(events, key=lambda path: events[path][-1].place.answered)
        return list(dict.fromkeys([*touched[-_RECENT_FILES:], *self.named()]))

    def named(self) -> list[str]:
        """The known files that the newest round names, itself or by a symbol that it defines."""
        newest = [self._mentions[source] for source in ("said", "called", "result", "error")]
        names = frozenset[str]().union(*(each.files for each in newest))
        symbols = self._mentions["said"].identifiers | self._mentions["error"].identifiers
        events, namesakes = self._activity.events, self._activity.namesakes
        found = {path for name in names for path in namesakes.get(name, ())}
        found.update(
            path
            for symbol in symbols
            for path, own in events.items()
            for _, effect in own[-8:]
            if symbol in effect.text and any(symbol in c.defines for c in chunks.of(effect.text))
        )
        return [path for path in events if path in found]

    def candidates(self, path: str, line: int) -> Iterator[Candidate]:
        """The chunks of a file's latest text before `line`."""
        regions = self._activity.regions(path, line)
        if not regions:
            return
        name, events = files.name(path), self._activity.events[path]
        edits = [each for each in events if each.effect.kind in ("replace", "write")]
        of_file = self._of_file(path, sum(len(chunks.of(each.text)) for each in regions))
        # For each line that an edit wrote or matched, how many calls ago that was.
        written = {
            line: self._age(place.answered)
            for place, effect in edits[-12:]
            if effect.kind == "replace"
            for line in chunks.lines_of(effect.text)
        }
        named = of_file["file: said"] or of_file["file: error"]
        of_file["small file named"] = (
            named and sum(len(each.text) for each in regions) < _SMALL_FILE
        )
        for region in regions:
            own = chunks.of(region.text)
            of_region = {
                "region: age": math.log1p(self._age(region.place.answered)),
                "region: tokens ago": math.log1p(self._since[region.place.answered] / 4000),
                "region: chunks": math.log(len(own)),
                "region: changed": region.changed,
                "region: part": region.start != 1,
            }
            for chunk in own:
                ages = [written[each] for each in chunk.lines & written.keys()]
                features = of_file | of_region | self._of_chunk(name, region, chunk)
                features["edited"] = bool(ages)
                features["edited lately"] = 1 / math.sqrt(1 + min(ages)) if ages else 0
                features["edited share"] = len(ages) / max(len(chunk.lines), 1)
                yield Candidate(path, region, chunk, features)

    def _of_file(self, path: str, size: int) -> dict[str, float]:
        events = self._activity.events[path]
        edited = [self._age(at.answered) for at, effect in events if effect.kind != "read"]
        read = [self._age(at.answered) for at, effect in events if effect.kind == "read"]
        others = (own[-1].place.answered for own in self._activity.events.values())
        return {
            "bias": 1,
            "file: chunks": math.log(size),
            "file: age": math.log1p(min(edited + read)),
            "file: rank": math.log1p(sum(at > events[-1].place.answered for at in others)),
            "file: edited": bool(edited),
            "file: edits": math.log1p(len(edited)),
            "file: edited just now": bool(edited) and edited[-1] == 0,
            "file: edited lately": math.log1p(sum(1 / (1 + age / 4) for age in edited)),
            "file: read just now": bool(read) and read[-1] == 0,
            "file: reads": math.log1p(len(read)),
            "file: this turn": events[-1].place.answered > self._asked,
            "file: prose": path.endswith((".md", ".txt")),
            "file: only named": len(self._mentions["called"].files) == 1,
            "last call edited": bool(self._activity.steps)
            and self._activity.steps[-1].digest.kind == "edit",
            "last call failed": any(step.action.failed for step in self._activity.steps[-1:]),
            "recent edits": sum(step.digest.kind == "edit" for step in self._activity.steps[-10:])
            / 5,
            "file: test": "test" in path.lower().rpartition("/")[2],
        } | {f"file: {key}": files.name(path) in each.files for key, each in self._mentions.items()}

    def _of_chunk(self, name: str, region: Region, chunk: Chunk) -> dict[str, float]:
        lines = range(
            region.start + chunk.first - _NEAR_LINES, region.start + chunk.last + _NEAR_LINES
        )
        places = (
            at for each in self._mentions.values() for file, at in each.places if file == name
        )
        features = {
            "tokens": math.log(max(chunk.tokens, 1)) - 5,
            "opens file": region.start == 1 and chunk.first == 0,
            "ends region": chunk.stop >= len(region.text),
            "line named": bool(region.start) and any(at in lines for at in places),
        }
        failed = (at for file, at in self._mentions["error"].places if file == name)
        features["line failed"] = bool(region.start) and any(at in lines for at in failed)
        for key, each in self._mentions.items():
            features[f"defines {key}"] = not chunk.defines.isdisjoint(each.identifiers)
            features[f"uses {key}"] = math.log1p(len(chunk.identifiers & each.identifiers))
        return features

    def _age(self, index: int) -> int:
        """How many calls of the model ago a message came."""
        return len(self._replies) - bisect_right(self._replies, index)


def _arguments(message: Message) -> str:
    return "\n".join(
        text for call in message.calls for text in jsonutil.strings(arguments_of(call))
    )


@cache
def _weights() -> dict[Moment, dict[str, float]]:
    weights: dict[Moment, dict[str, float]] = json.loads(
        (resources.files(__package__) / "needs.json").read_bytes()
    )
    return weights
