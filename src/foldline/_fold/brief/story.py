"""The conversation so far, block by block: the user's words, the outcome, and the key facts.

A closed block is written from its own messages and a level of detail alone. So it comes out the
same at the next fold, and the cache holds up to the first block whose level has changed.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from foldline._base import cache as memo
from foldline._base import tokenizer
from foldline._base.history import FRAMING_TOKENS, History, handle, span_handle, turns
from foldline._base.markup import REMINDER, fence, label, one_line, tagged, when
from foldline._fold.brief.digests import sentences


class Level(NamedTuple):
    # The user's messages up to this many characters stay whole.
    whole: int
    # The characters kept of a longer one, and of the block's outcome.
    cut: int
    outcome: int
    facts: int
    # Beside a working set, it is used if the story then takes at most this share of its room.
    share: float


_LEVELS = (
    Level(10**9, 0, 240, 4, 0.55),
    Level(6000, 1200, 200, 3, 0.5),
    Level(2500, 600, 160, 2, 0.5),
    Level(1200, 300, 120, 1, 0.7),
    Level(1200, 200, 0, 0, 1),
    Level(400, 160, 0, 0, 1),
    Level(120, 100, 0, 0, 1),
)
# "I don't know" and "我不能理解" are no rules, and in a long chat would crowd out those that are.
_RULE = re.compile(
    r"(?<!\bI )(?<!\bthey )\b(?:never(?! mind)|always|do not|don['’]t|must|remember|make sure)\b"
    r"|\b(?:from now on|going forward)\b|(?<![我要能])(?:不要|不能)|不得(?!不)|不准(?![确確])"
    r"|必须|必須|务必|務必|禁止|记住|記住|一律|今[后後]|(?:^|[\s，。：！我你在从從])以[后後]",
    re.IGNORECASE,
)
# A rule that says how long it holds.
LASTING = re.compile(
    r"\b(?:never|always|from now on|going forward|remember)\b|[记記]住|一律|[以今][后後]",
    re.IGNORECASE,
)
_PROMISE = re.compile(
    r"[?？]\W*$|\b(?:TODO|still to|not yet|next step|remains?|I['’]ll)\b|下一步|尚未|还没"
)
_FACT = re.compile(
    r"\d{4}-\d\d-\d\d|[$€£¥#]\d|\b[A-Z]{2,}-?\d\d|(?<![\w.:/-])\d[\d,.:]{2,}|\d\s?[%年月日元]",
    re.ASCII,  # In Chinese no space comes before a number.
)
_MOST_RULES, _SENTENCE_WIDTH, _TOKENS_A_FACT = 4, 240, 50
# Without outcomes, headings would take the room of words, so this many blocks share one.
_MERGED = 8


class Story(NamedTuple):
    parts: list[str]
    # How many parts are of closed blocks.
    closed: int
    # The messages that it does not hold whole.
    cut: list[int]


@dataclass(frozen=True, slots=True)
class Teller:
    history: History
    # The files that each message's calls changed.
    changed: Mapping[int, list[str]]
    times: Sequence[float]
    # The messages that the view shows elsewhere: the live request, and the pins.
    asked: Collection[int]
    pinned: Collection[int]

    def tell(self, blocks: Sequence[range], stop: int, room: int, *, alone: bool) -> Story:
        """The blocks before `stop`, as finely as `room` allows. `alone`: no tools were used."""
        # A turn that the line falls in stands apart, so that finished work is not taken for it.
        apart = next(
            (t.start for t in turns(self.history.messages) if t.start < stop < t.stop), stop
        )
        starts = [block.start for block in blocks if block.start < apart]
        spans, merged = (
            [range(a, b) for a, b in pairwise([*each, apart, stop]) if a < b]
            for each in (starts, starts[::_MERGED])
        )
        spoken = [len(self._own(i)) for i in range(stop) if self._is_quoted(i)]
        for level in _LEVELS:
            most = room if alone else room * level.share
            # Prose takes more tokens than this, so most levels need not be written to fail.
            if sum(n if n <= level.whole else level.cut for n in spoken) // 8 <= most:
                parts = [self._block(span, level) for span in (spans if level.outcome else merged)]
                if size(parts) <= most:
                    return Story(
                        parts,
                        max(len(parts) - 1 - (apart < stop), 0),
                        self._cut(range(stop), level),
                    )
        return self._newest(spans, merged, room)

    def _newest(self, spans: list[range], merged: list[range], room: int) -> Story:
        """When not every request fits: the newest ones, and the rules and facts in the others."""
        stop = spans[-1].stop if spans else 0
        quoted = [i for i in range(stop) if self._is_quoted(i)]
        start, used, level = stop, 0, _LEVELS[-2]
        for i in reversed(quoted):
            used += tokenizer.count(self._words(i, level)) + 2
            if used > room * 0.6:
                break
            start = i
        while True:
            kept = [
                range(max(span.start, start), span.stop) for span in merged if span.stop > start
            ]
            parts = [self._block(span, level) for span in kept]
            if size(parts) <= room * 0.75 or not parts:
                break
            start = max(start + (stop - start) // 8, start + 1)
        earlier = self._earlier([i for i in quoted if i < start], spans, start, room - size(parts))
        return Story(
            [*filter(None, [earlier]), *parts],
            0,
            [i for i in quoted if i < start] + self._cut(range(start, stop), level),
        )

    def _earlier(self, quoted: list[int], spans: list[range], stop: int, room: int) -> str:
        heading = f"## {span_handle(range(stop))}: earlier turns, in part\n" if stop else ""
        rules = {rule: i for i in quoted for rule in rules_in(self._own(i))}
        openings = {span.start for span in spans}
        lines = [(rules[rule], rule) for rule in sorted(rules, key=lambda r: not LASTING.search(r))]
        facts = {fact: i for i in quoted for fact in facts_in(self._own(i))[:_MOST_RULES]}
        # However many numbers were given, they leave room for the openings.
        lines += [(i, fact) for fact, i in facts.items()][: room // _TOKENS_A_FACT]
        lines += [(i, one_line(self._own(i), 80)) for i in reversed(quoted) if i in openings]
        room -= tokenizer.count(heading) + 3 * FRAMING_TOKENS
        if room < 0:
            return ""
        kept = []
        for i, text in dict.fromkeys(lines):
            if (room := room - tokenizer.count(f"{handle(i)} {text}\n")) < 0:
                break
            kept.append((i, f"{handle(i)} {text}"))
        return heading + (
            fence("\n".join(text for _, text in sorted(kept)), "user") + "\n" if kept else ""
        )

    def _own(self, i: int) -> str:
        """The user's words, without the notes that an agent adds to them."""
        message = self.history.messages[i]
        if f"<{REMINDER}>" in message.text:
            return tagged(message.text, REMINDER)[0].strip()
        return message.text

    def _is_quoted(self, i: int) -> bool:
        message = self.history.messages[i]
        spoken = message.role == "user" or (message.role == "tool" and bool(self._own(i)))
        return spoken and i not in self.asked and i not in self.pinned and not message.carried

    def _cut(self, span: range, level: Level) -> list[int]:
        return [i for i in span if self._is_quoted(i) and len(self._own(i)) > level.whole]

    def _block(self, span: range, level: Level) -> str:
        messages = self.history.messages
        time = f", {when(self.times[span.start])}" if self.times else ""
        live = any(i in span for i in self.asked)
        lines = [f"## {span_handle(span)}{time}: {self._state(span, live)}"]
        # The same words again, such as "go on", are quoted once.
        said: dict[str, list[int]] = {}
        for i in filter(self._is_quoted, span):
            said.setdefault(self.history.keys[i], []).append(i)
        for i in span:
            # A skill follows its call in the user's name, and interrupts nothing.
            spoke = messages[i].role == "user" and i not in self.pinned
            if spoke and i > span.start and messages[i - 1].role == "tool":
                lines.append("(The user spoke before that work was finished.)")
            if i in self.asked and i == max(self.asked):
                lines.append(f"({handle(i)} is the current request, which follows this brief.)")
            elif (same := said.get(self.history.keys[i])) and i == same[0]:
                lines.append(self._words(i, level, same[1:]))
        if level.outcome and (outcome := self._outcome(span, level)):
            lines.append(fence(outcome, "outcome"))
        return "\n".join(lines) + "\n"

    def _state(self, span: range, live: bool) -> str:
        messages = self.history.messages
        if live:
            return "in progress"
        if span.stop < len(messages) and messages[span.stop].role != "user":
            return "goes on after this brief"
        last = next((messages[i] for i in reversed(span) if messages[i].role != "system"), None)
        return "finished" if last and last.role == "assistant" else "left unfinished"

    def _words(self, i: int, level: Level, again: Sequence[int] = ()) -> str:
        message = self.history.messages[i]
        text = self._own(i) or message.other
        if len(text) > level.whole:
            head, tail = text[: level.cut * 2 // 3], text[-(level.cut // 3) :]
            rules = [rule for rule in rules_in(text) if rule not in head and rule not in tail]
            text = "\n[…]\n".join([head, *rules, tail])
        places = " ".join(map(handle, [i, *again[-3:]]))
        attached = f", with {len(message.attachments)} attached" if message.attachments else ""
        return fence(text, f"user {places}{attached}")

    def _outcome(self, span: range, level: Level) -> str:
        messages = self.history.messages
        ends = [span.start + turn[-1] for turn in turns(messages[span.start : span.stop])]
        replies = [i for i in ends if messages[i].role == "assistant" and messages[i].text.strip()]
        lines = []
        if replies:
            text = messages[replies[-1]].text
            lines.append(f"{handle(replies[-1])} {one_line(text, level.outcome)}")
            closing = sentences(text[level.outcome :][-400:])[1:][-1:]
            lines += [
                f"open: {one_line(s, _SENTENCE_WIDTH)}" for s in closing if _PROMISE.search(s)
            ]
        facts = [(i, fact) for i in replies for fact in facts_in(messages[i].text)]
        facts = [(i, fact) for i, fact in facts if one_line(fact, 40)[:-1] not in lines[0]]
        lines[:0] = [f"{handle(i)} {fact}" for i, fact in facts[-level.facts :]]
        names = list(dict.fromkeys(label(path) for i in span for path in self.changed.get(i, ())))
        if names:
            lines.append(f"changed: {', '.join(names[:5])}{', …' * (len(names) > 5)}")
        return "\n".join(lines)


def size(parts: list[str]) -> int:
    return sum(tokenizer.count_each(parts)) + FRAMING_TOKENS * len(parts)


def rules_in(text: str) -> tuple[str, ...]:
    rules = _matching(text[:20_000], _RULE)
    return tuple(rule for rule in rules if rule[-1] not in "?？")[:_MOST_RULES]


def facts_in(text: str) -> tuple[str, ...]:
    return _matching(text[:4000], _FACT)


@memo.by_text(2)
def _matching(text: str, pattern: re.Pattern[str]) -> tuple[str, ...]:
    prose = "\n".join(text.split("```")[::2])
    found = sentences(prose) if pattern.search(prose) else []
    return tuple(s for s in found if _is_sentence(s) and pattern.search(s))


def _is_sentence(text: str) -> bool:
    return (8 if text.isascii() else 4) <= len(text) <= _SENTENCE_WIDTH
