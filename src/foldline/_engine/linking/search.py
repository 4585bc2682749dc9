"""One request's search for its conversation. A wrong link is a leak, so doubt means no link."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

from foldline._base.history import History, rounds
from foldline._base.lineage import WHOLE, Cause, Cut, Lineage, Link
from foldline._engine.linking.ancestors import Ancestors
from foldline._fold.lineage import align, evidence, handover
from foldline._fold.lineage.align import Alignment
from foldline._fold.lineage.evidence import Places
from foldline._store.links import LinkReader
from foldline._wire import content
from foldline._wire.base import Wire
from foldline._wire.request import read_items

_MOST_CANDIDATES = 4
_RECENT_POINTS = 64
# A cut of no more rounds than this may be a user's deletion.
_ONE_EXCHANGE = 2
# Clients put up to this many messages of their own between a summary and the tail that they keep.
_AFTER_SUMMARY = 3


class Found(NamedTuple):
    history: History
    lineage: Lineage


def is_ordinary(history: History, known: int) -> bool:
    """Whether a history only adds to its `known` stored messages, or changes a temporary block."""
    return not any(
        message.role in ("assistant", "system") or any(map(align.is_blank, message.results))
        for message in history.messages[known : evidence.last_reply(history)]
    )


@dataclass(frozen=True, slots=True)
class Search:
    reader: LinkReader
    ancestors: Ancestors
    wire: Wire
    user: str

    def run(self, sent: History) -> Found | None:
        known, found = self.reader.known_length(sent), None
        at = handover.summary_at(sent)
        if at is not None and known <= at and (found := self._compacted(sent, at)):
            known = self.reader.known_length(found.history)
        history, lineage = found or (sent, WHOLE)
        if is_ordinary(history, max(known, lineage.cut.stop if lineage.cut else 0)) or lineage.link:
            return found
        return self._edited(history, lineage) or found

    # Compaction: the whole history is the stored one, and then all that the client sent.

    def _compacted(self, sent: History, at: int) -> Found | None:
        earlier = self.reader.links(sent.points[at])
        links = [each for each in earlier if each.through in sent.points]
        points = self.reader.summaries(handover.hashes(sent, at))
        asked = [each for each in map(self._stored, points) if each]
        # A side request holds the conversation as a transcript, and has no replies of its own.
        aside = tuple(each.points[-1] for each in asked if each.anchor < 0)
        base: History | None
        if earlier and not links and (again := self._by_changed_link(sent, at, earlier)):
            base, through = again, max(sent.anchor, at + 1)
        elif own := [each for each in asked if each.anchor >= 0 and self._is_own(each)]:
            if earlier and not links:
                return None
            base, through = self._by_summary(sent, at, own, links)
        elif links:
            base, through = self._by_link(sent, links), at
        elif tail := self._by_tail(sent, at, summarised=bool(aside)):
            base, through = tail
        else:
            return None
        if not base:
            return None
        is_new = all(each.base != base.points[-1] for each in earlier)
        lineage = Lineage(
            cut=Cut(0, len(base), "compacted"),
            restored=frozenset(range(len(base))),
            withheld=frozenset(_not_in_force(base, range(len(base)))),
            link=Link(sent.points[at], sent.points[through], base.points[-1], aside)
            if is_new
            else None,
        )
        return Found(align.appended(base, sent), lineage)

    def _is_own(self, asked: History) -> bool:
        """The summariser may have a system prompt of its own, so the request before counts too."""
        return self.reader.served(asked.points[max(evidence.last_reply(asked) - 1, 0) :])

    def _by_summary(
        self, sent: History, at: int, asked: list[History], links: list[Link]
    ) -> tuple[History | None, int]:
        """The history that this summary was written of, unless it was written of two."""
        last = max(asked, key=len)
        if any(each.points[each.anchor] not in last.points for each in asked):
            return None, at
        base = last if sent.messages[at].carried else self._without_instruction(last)
        for link in links:
            linked = self._stored(link.base)
            # It is shorter if its user has removed some of a tail that the client kept.
            has_tail = link.through != link.summary
            if linked and (_extends(linked, base) or (has_tail and _extends(base, linked))):
                return linked, at
        # A person may also paste a summary into a new chat, while the old one goes on.
        if not handover.is_agents(sent, at) and not self.reader.is_head(last.points[-1]):
            return None, at
        # The summariser may not have been shown the last rounds, which the client keeps.
        tail = self._by_tail(sent, at, summarised=True)
        return tail if tail and _extends(tail[0], base) else (base, at)

    def _by_link(self, sent: History, links: list[Link]) -> History | None:
        if len(links) > 1:
            return None
        # Until it has replies of its own, a look-alike's history may be the very same.
        is_first = evidence.last_reply(sent) <= sent.points.index(links[0].through) + 1
        if is_first and len(self._holders(sent, self._places(sent))) != 1:
            return None
        return self._stored(links[0].base)

    def _by_changed_link(self, sent: History, at: int, links: list[Link]) -> History | None:
        """The base of a link whose kept tail has since changed, less what its user removed."""
        if len(holders := self._holders(sent, self._places(sent))) != 1:
            return None
        [(_, stored)], bases = holders, {each.base for each in links}
        starts = (i + 1 for i, point in enumerate(stored.points) if point in bases)
        opening = sent.keys[: at + 1]
        start = next((i for i in starts if stored.keys[i : i + at + 1] == opening), 0)
        base = stored.first(start)
        if not start or not (kept := _kept_tail(stored, start + at, base)):
            return None
        # The base holds the tail too, so it ends where the two now differ.
        differs = align.from_start(align.appended(base, sent), stored).stop
        return base.first(min((j for j, i in kept.pairs.items() if i >= differs), default=start))

    def _without_instruction(self, asked: History) -> History:
        """The request for the summary is not the user's, and no brief may quote it as a rule."""
        last = max(i for i, message in enumerate(asked.messages) if message.role != "system")
        base, message = asked.first(last), asked.messages[last]
        parts = content.parts(message.raw.get("content"))
        # An agent may add its instruction to the message that holds results or the user's words.
        if len(parts) < 2 or not content.is_text(parts[-1]):
            return base
        return align.appended(base, read_items(self.wire, [message.raw | {"content": parts[:-1]}]))

    def _by_tail(self, sent: History, at: int, *, summarised: bool) -> tuple[History, int] | None:
        """The history whose end the client kept after its summary, and where that end is."""
        places = self._places(sent)
        if len(holders := self._holders(sent, places)) != 1:
            return None
        [(conversation, stored)] = holders
        # A summary that it already holds replaces nothing.
        tail = None if sent.keys[at] in stored.keys else _kept_tail(sent, at, stored)
        if not tail or evidence.rarest(sent, places) not in tail.pairs.values():
            return None
        # Without a known wording it may be the user's: edited, or the first in a sliding window.
        replaces = handover.is_agents(sent, at) or (
            _rounds_in(stored, tail.cut) > _ONE_EXCHANGE and not self.reader.trims(conversation)
        )
        enough = evidence.suffices(sent, stored, tail, places, summarised=summarised)
        mine = self._has_sent(stored, tail, tail.cut.stop)
        if replaces and enough and mine and tail.stop > stored.anchor:
            return stored.first(tail.stop), tail.sent_stop - 1
        return None

    # Trimming, blanked results and moving notes

    def _edited(self, sent: History, before: Lineage) -> Found | None:
        places = self._places(sent)
        readings = [
            (stored, found, *align.joined(sent, stored, found))
            for conversation, stored in self._holders(sent, places)
            for found in [self._best(sent, conversation, stored, before)]
        ]
        # Look-alikes hold the same messages after different pasts.
        if len({whole.points[-1] for _, _, whole, _ in readings}) != 1:
            return None
        stored, found, whole, asides = max(readings, key=lambda each: len(each[1].pairs))
        own = set(sent.keys)
        # What the client itself sent needs no evidence, wherever it goes.
        unsent = [j for j in (*found.restored, *found.stripped) if stored.keys[j] not in own]
        if unsent and not (
            evidence.suffices(sent, stored, found, places)
            and self._has_sent(stored, found, max(unsent))
            and not self._forks_before(stored, found, evidence.rarest(sent, places), max(unsent))
        ):
            return None
        if before.cut and whole.points[: before.cut.stop] != sent.points[: before.cut.stop]:
            return None
        lineage = replace(
            before,
            restored=before.restored.union(found.restored),
            withheld=before.withheld.union(found.dropped),
            asides=asides,
        )
        return Found(whole, _with_cut(lineage, whole, found) if found.cut else lineage)

    def _best(
        self, sent: History, conversation: str, stored: History, before: Lineage
    ) -> Alignment:
        """The longest match, and one without a cut if that is as long."""
        whole = align.from_start(sent, stored)
        if before.cut or whole.stop > stored.anchor:
            return whole
        cuts = (
            each
            for each in align.trimmed(sent, stored)
            if self._is_trim(each, conversation, stored)
        )
        return max([whole, *cuts], key=lambda each: len(each.pairs))

    def _is_trim(self, found: Alignment, conversation: str, stored: History) -> bool:
        """Whether a cut is one that a client makes. One further in is a user's deletion."""
        cut = found.cut
        # Only a client that is known to trim may also rewind or edit.
        if found.stop <= stored.anchor and not self.reader.trims(conversation):
            return False
        if not cut.start:
            return True
        if all(
            m.role == "assistant" and not m.calls for m in stored.messages[cut.start : cut.stop]
        ):
            return False
        if all(message.role != "assistant" for message in stored.messages[: cut.start]):
            return True
        # The client keeps its few-shot examples, and perhaps the request that came with them.
        opening = self.reader.first_request(stored.points[: cut.start + _AFTER_SUMMARY])
        if opening and opening < cut.start:
            return False
        if opening and all(m.role != "assistant" for m in stored.messages[cut.start : opening]):
            return True
        # It was trimming before Foldline first saw it, and has cut at this same place before.
        return self.reader.forks([stored.points[cut.start - 1]])

    # Candidates

    def _places(self, sent: History) -> Places:
        probes = evidence.probes(sent)
        found = self.reader.places([sent.keys[i] for i in probes])
        return {i: found[sent.keys[i]] for i in probes if sent.keys[i] in found}

    def _holders(self, sent: History, places: Places) -> list[tuple[str, History]]:
        """All the conversations that hold the rarest message, or none. The client's own is one."""
        rarest = evidence.rarest(sent, places)
        names = {place.conversation for place in places[rarest]} if rarest is not None else set()
        if len(names) > _MOST_CANDIDATES:
            return []
        found = [(name, self._stored(self.reader.head(name))) for name in sorted(names)]
        loaded = [(name, stored) for name, stored in found if stored]
        return loaded if len(loaded) == len(found) else []

    def _forks_before(
        self, stored: History, found: Alignment, rarest: int | None, index: int
    ) -> bool:
        """Whether a look-alike may have shared the rarest message, and parted ways by `index`."""
        at = next((j for j, i in found.pairs.items() if i == rarest), index)
        return self.reader.forks(stored.points[at:index])

    def _has_sent(self, stored: History, found: Alignment, index: int) -> bool:
        """Whether this same person once sent the stored history, at least as far as `index`."""
        return self.reader.served(stored.points[index : found.stop][-_RECENT_POINTS:])

    def _stored(self, point: str) -> History | None:
        return self.ancestors.up_to(self.reader, self.wire, self.user, point)


def _with_cut(lineage: Lineage, whole: History, found: Alignment) -> Lineage:
    cut, messages = found.cut, whole.messages
    # A client that counts messages may cut inside a round, which is then sent whole.
    stop = next(span.start for span in rounds(messages, cut.start) if cut.stop in span)
    if stop == cut.start:
        return lineage
    doubtful = _rounds_in(whole, cut) <= _ONE_EXCHANGE or _is_one_turn(whole, cut)
    cause: Cause = "trimmed or deleted" if doubtful else "trimmed"
    gone = range(cut.start, stop)
    # Thinking may be dropped from the front of a view, but not from behind messages that lag.
    lags = not doubtful and not found.stripped
    return replace(
        lineage,
        cut=Cut(cut.start, stop, cause, lags),
        withheld=lineage.withheld.union(gone if doubtful else _not_in_force(whole, gone)),
        lead=next((i for i in reversed(range(cut.start + 1)) if messages[i].role == "user"), 0),
    )


def _kept_tail(sent: History, at: int, stored: History) -> Alignment | None:
    """The longest match of what follows the summary at `at`."""
    starts = range(at + 1, at + 2 + _AFTER_SUMMARY)
    tails = filter(None, (align.after_cut(sent, stored, 0, first) for first in starts))
    return max(tails, key=lambda each: len(each.pairs), default=None)


def _extends(history: History, start: History) -> bool:
    return history.points[len(start) - 1 : len(start)] == start.points[-1:]


def _not_in_force(history: History, span: range) -> Iterator[int]:
    """A client sends again whatever still holds of its notices and declarations."""
    return (i for i in span if history.messages[i].role == "system" or history.messages[i].carried)


def _is_one_turn(history: History, span: range) -> bool:
    """Whether it is a request and all the work on it, however many calls that took."""
    roles = (each.role for each in history.messages[span.start : span.stop + 1])
    runs = groupby(role == "user" for role in roles if role != "system")
    return [is_user for is_user, _ in runs] == [True, False, True]


def _rounds_in(history: History, span: range) -> int:
    return len(rounds(history.messages[span.start : span.stop][-_RECENT_POINTS:]))
