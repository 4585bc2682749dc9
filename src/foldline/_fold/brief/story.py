"""The conversation so far, oldest first: each request, and what was found, decided and done.

The user's words come first and stay whole as far as room allows. The ranker fills the rest. The
oldest blocks of the last brief are used again while they take little more than their due, since
the cache holds as far as the text is the same.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple

from foldline._base import tokenizer, words
from foldline._base.history import FRAMING_TOKENS, History, handle, span_handle
from foldline._base.markup import fence, one_line, when
from foldline._fold import turns, voices
from foldline._fold.brief.material import SHORT, Material, Statement, tokens_of
from foldline._fold.brief.ranker import Ranker
from foldline._fold.brief.selection import Selection

_HEADING = 18
# The share of the room that is kept for the latest plan, when it cannot stay whole.
_CUT_PLAN = 0.22
_SPAN = re.compile(r"## m(\d+)(?:-m(\d+))?[:,]")
# Topics share a heading until there is this much room for each.
_ROOM_A_BLOCK = 150
# Blocks that are used again may take this share of the room more than a new choice would give them.
_SLACK = 0.2


class Entry(NamedTuple):
    at: int
    order: int
    # Entries with no label share a fence with their neighbours.
    label: str
    text: str


@dataclass(frozen=True, slots=True)
class Story:
    history: History
    material: Material
    # Where later topics start, and the line.
    topics: Sequence[int]
    stop: int
    times: Sequence[float]
    # The live request, which follows the brief.
    asked: Sequence[int]
    # How near each message is to it in meaning, where embeddings are ready.
    nearness: Mapping[int, float]
    strictness: float

    def write(self, room: int, shown: str, earlier: Sequence[str]) -> list[str]:
        """One part for each block, within `room`.

        `shown` is the rest of the brief. `earlier` is what stood in this place of the last one.
        """
        last = turns.last_request(self.history, len(self.history))
        request = "" if last is None else voices.users_words(self.history.messages, last)
        passages = self.material.passages
        ranker = Ranker(self.history, passages, frozenset(words.subjects(request[:4000])))
        selection = Selection(passages, ranker, self.nearness, self.material.is_chat)
        old = {span: part for part in earlier if (span := _span_of(part))}
        # A block ends where the last brief did, so that the next one can keep what is before it.
        cuts = [span.stop for span in old][-1:]

        spans = self._spans(0, cuts, room)
        whole = self._choose(selection, spans, room, shown, "")
        if kept := self._reusable(old, whole, selection, room):
            room -= size(kept)
            spans = self._spans(list(old)[len(kept) - 1].stop, cuts, room)
            whole = self._choose(selection, spans, room, shown, "".join(kept))

        # The cost of fences and headings was an estimate, so the least worthy may have to go again.
        while (over := size(parts := self._blocks(spans, whole, selection)) - room) > 0:
            if not selection.taken and not whole:
                return kept
            while over > 0 and selection.taken:
                over -= sum(passages[at].sentences[i].tokens for at, i in selection.taken.pop())
            while over > 0 and whole:
                over -= whole.pop(0).tokens
        return [*kept, *parts]

    def _choose(
        self, selection: Selection, spans: list[range], room: int, shown: str, kept: str
    ) -> list[Statement]:
        """Fill the selection for these blocks, and return what they quote whole."""
        passages, start = self.material.passages, spans[0].start if spans else self.stop
        room -= _HEADING * len(spans)
        whole = self.material.whole(start, room)
        room -= tokens_of(whole)
        first = bisect_left(passages, start, key=lambda passage: passage.at)
        selection.start(words.subjects(shown + kept), first)
        quoted = {each.passage for each in whole if each.passage is not None}
        for at in sorted(quoted):
            selection.whole(at)
        for key in selection.retractions_of(kept):
            selection.take(key, room)
        self._reserve(selection, quoted, start, room)
        selection.fill(range(first, len(passages)), room, self.strictness)
        return whole

    def _reserve(self, selection: Selection, whole: set[int], start: int, room: int) -> None:
        """Some sentences do not wait for the ranker."""
        for each in reversed(self.material.spoken):
            if (at := each.passage) is None or each.at < start or each.question:
                continue
            # A long message says what it wants at its start or its end.
            last = len(self.material.passages[at].sentences) - 1
            ends = [(at, 0), (at, last)] * (len(each.text) > SHORT)
            keys = selection.questions(at) if at in whole else ends
            if not all(selection.take(key, room // 3) for key in keys):
                break
        for each in self.material.documents[-1:]:
            if each.passage is not None and each.at >= start:
                selection.fill([each.passage], min(selection.tokens + int(room * _CUT_PLAN), room))

    def _reusable(
        self, old: dict[range, str], whole: list[Statement], selection: Selection, room: int
    ) -> list[str]:
        """The first of the last brief's blocks, as far as they are still true and small enough."""
        passages = self.material.passages
        costs = [(each.at, each.tokens) for each in whole]
        keys = (key for taken in selection.taken for key in taken)
        costs += [(passages[at].at, passages[at].sentences[i].tokens + 2) for at, i in keys]
        kept: list[str] = []
        used = start = 0
        for span, part in old.items():
            used += size([part])
            due = sum(tokens for at, tokens in costs if at < span.stop) + _HEADING * len(kept)
            complete = all(each.text in part for each in whole if start <= each.at < span.stop)
            # The user's later words and the notices have the first claim on the room.
            later = tokens_of(each for each in whole if each.at >= span.stop)
            fits = used <= min(due + room * _SLACK, room - 2 * later, room * (1 - _SLACK))
            same = span.stop <= self.stop and part.startswith(self._heading(span))
            if not (same and fits and complete):
                break
            kept.append(part)
            start = span.stop
        return kept

    def _spans(self, start: int, cuts: list[int], room: int) -> list[range]:
        # The turn that the line falls in stands apart, so that finished work is not taken for it.
        last = turns.last_request(self.history, self.stop)
        if self._goes_on(self.stop):
            cuts = [*cuts, turns.opening(self.history, last or 0)]
        topics = [at for at in self.topics if start < at < self.stop]
        topics = [start, *(at for at in topics if turns.opens_turn(self.history, at))]
        step = 1
        while len(topics) // step > max(room // _ROOM_A_BLOCK, 1):
            step *= 2
        starts = {*topics[::step], *(at for at in cuts if start < at < self.stop), self.stop}
        return [range(a, b) for a, b in pairwise(sorted(starts))]

    def _goes_on(self, stop: int) -> bool:
        return stop < len(self.history) and not turns.opens_turn(self.history, stop)

    def _blocks(
        self, spans: list[range], whole: list[Statement], selection: Selection
    ) -> list[str]:
        entries = sorted([*self._quoted(whole), *self._chosen(selection)])
        places = [entry.at for entry in entries]
        parts = []
        for span in spans:
            own = entries[bisect_left(places, span.start) : bisect_left(places, span.stop)]
            if own or any(at in span for at in self.asked):
                runs = groupby(own, key=lambda entry: entry.label)
                fences = (
                    fence("\n".join(e.text for e in run), name or "work") for name, run in runs
                )
                parts.append(self._heading(span) + "".join(f"{each}\n" for each in fences))
        return parts

    def _quoted(self, whole: list[Statement]) -> Iterator[Entry]:
        for each in whole:
            order = 2 * (len(self.material.passages) if each.passage is None else each.passage)
            if each.question:
                asked = f"{handle(each.at - 1)} asked: {one_line(each.question, 300)}"
                yield Entry(each.at, order - 1, "", asked)
            yield Entry(each.at, order, each.label, each.text)

    def _chosen(self, selection: Selection) -> Iterator[Entry]:
        labelled = {
            each.passage: each for each in (*self.material.spoken, *self.material.documents)
        }
        keys = sorted(key for taken in selection.taken for key in taken)
        for at, run in groupby(keys, key=lambda key: key[0]):
            passage, chosen = self.material.passages[at], [index for _, index in run]
            if own := labelled.get(at):
                yield from self._quoted([own._replace(text=passage.write(chosen, " […] "))])
            else:
                source = " report:" if passage.kind == "report" else ""
                text = f"{passage.handle}{source} {passage.write(chosen, ' … ')}"
                yield Entry(passage.at, 2 * at, "", text.removesuffix(" …"))

    def _heading(self, span: range) -> str:
        time = f", {when(self.times[span.start])}" if self.times else ""
        heading = f"## {span_handle(span)}{time}: "
        if self.asked and self.asked[-1] in span:
            request = handle(self.asked[-1])
            return f"{heading}in progress\n({request} is the request that follows this brief.)\n"
        if self._goes_on(span.stop):
            return f"{heading}goes on\n"
        replies = (i for i in reversed(span) if self.history.messages[i].role == "assistant")
        last = next(replies, None)
        ended = last is not None and turns.ends_turn(self.history, last)
        answered = ended and turns.last_request(self.history, span.stop, last or 0) is None
        return f"{heading}{'answered' if answered else 'left unanswered'}\n"


def size(parts: Sequence[str]) -> int:
    return sum(tokenizer.count_each(list(parts))) + FRAMING_TOKENS * len(parts)


def _span_of(part: str) -> range | None:
    match = _SPAN.match(part)
    return range(int(match[1]) - 1, int(match[2] or match[1])) if match else None
