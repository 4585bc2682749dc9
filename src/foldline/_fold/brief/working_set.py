"""Choose what the next calls are likely to need, by worth per token, and write it out."""

from bisect import bisect_right, insort
from collections.abc import Collection, Iterable, Sequence
from functools import cache, partial

from foldline._base import tokenizer
from foldline._base.history import span_handle
from foldline._base.markup import label, section
from foldline._fold.brief import mentions
from foldline._fold.brief.notes import Note
from foldline._fold.brief.offers import RUN_TOKENS, Offer, Offers
from foldline._fold.brief.quotables import Chunk, Quotable

# About what the headings take, and an excerpt's label.
_HEADINGS, _LABEL = 45, 16
_SHORT = 240
_SPEAKERS = {"user": "dialogue", "reply": "dialogue", "output": "results"}


def write(
    offers: Offers, blocks: Sequence[range], shown: str, cut: Collection[int], room: int
) -> str:
    """`shown` is the rest of the brief, and `cut` the user's messages that are not whole in it."""
    if room <= _HEADINGS:
        return ""
    choice = _Choice(offers, blocks, room - _HEADINGS)
    choice.cover(shown)
    for note in offers.notes.texts:
        if note.at >= offers.line:
            choice.cover_names(note.text.names)
            choice.lines.update(note.text.lines)

    found = [*offers.steps(), *offers.files(), *offers.names(choice.names, room)]
    excerpts = offers.excerpts(choice.lines, cut, room)
    # The story may hold a short reply whole.
    found += [e for e in excerpts if len(e.text) > _SHORT or e.text.strip() not in shown]
    choice.fill(found)
    # The labels' cost was an estimate, so the least worthy may have to go again.
    while (over := tokenizer.count(text := choice.write()) - room) > 0:
        while over > 0 and choice.taken:
            over -= choice.taken.popitem()[1].tokens
    return text


class _Choice:
    def __init__(self, offers: Offers, blocks: Sequence[range], room: int) -> None:
        self._offers, self._blocks = offers, blocks
        self.room = room
        # Bare names are cheap, but a brief made of them would say nothing.
        self._room_for_names = room * 3 // 5
        # By its text, the worthiest first.
        self.taken: dict[str, Offer] = {}
        # What the view shows so far.
        self.names: set[str] = set()
        self.lines: set[str] = set()
        self._homes: dict[int, str] = {}
        self._path = cache(partial(label, parts=2))
        self._labels: set[str | Quotable] = set()
        self._edges: set[tuple[Quotable, int]] = set()

    def fill(self, offers: list[Offer]) -> None:
        """The most worth per token first. A chunk is worth less once others show its lines."""
        heat, at_first = self._offers.heat.lines, set(self.lines)
        densities = [offer.worth / offer.tokens for offer in offers]
        # The best comes last, and of equals the first that was offered.
        queue = sorted(range(len(offers)), key=densities.__getitem__, reverse=True)[::-1]
        while queue and self.room > 2:
            offer = offers[i := queue.pop()]
            if offer.tokens >= self.room:
                continue
            if offer.section == "names":
                self._take_name(offer)
                continue
            since = [x for x in offer.chunk.lines if x in self.lines] if offer.chunk else ()
            lost = sum([heat.get(line, 0) for line in since if line not in at_first])
            if lost and (now := (offer.worth - lost) / offer.tokens) < densities[i]:
                densities[i] = now
                insort(queue, i, key=lambda at: (densities[at], -at))
            else:
                self._take(offer)

    def _take_name(self, offer: Offer) -> None:
        name, cost = offer.text, offer.tokens
        if name in self.names or cost > self._room_for_names:
            return
        heading = self._home(self._offers.heat.homes[name])
        if heading not in self._labels:
            cost += tokenizer.count(heading) + 2
        if cost > self.room:
            return
        self.room -= cost
        self._room_for_names -= offer.tokens
        self._labels.add(heading)
        self.names.add(name)
        if shorter := mentions.within(name):
            self._covered(shorter)
        self.taken[name] = offer

    def _take(self, offer: Offer) -> None:
        cost, source, chunk, edges = offer.tokens, offer.source, offer.chunk, set()
        if source and chunk:
            shown = sum([line in self.lines for line in chunk.lines])
            if offer.text in self.taken or 2 * shown > len(chunk.lines):
                return
            edges = {(source, chunk.start), (source, chunk.stop)}
            cost -= RUN_TOKENS if edges & self._edges else 0
            cost += 0 if source in self._labels else _LABEL
        if cost > self.room:
            return
        self.room -= cost
        if source and chunk:
            self._labels.add(source)
            self._edges |= edges
            self.lines.update(chunk.lines)
        self.cover_names(mentions.names(offer.text))
        self.taken[offer.text] = offer

    def cover(self, text: str) -> None:
        self.cover_names(mentions.names(text))
        self.lines.update(mentions.lines_of(text))

    def cover_names(self, names: Iterable[str]) -> None:
        self._covered([each for name in names for each in (name, *mentions.within(name))])

    def _covered(self, names: list[str]) -> None:
        """A name that other text now shows need not be listed."""
        self.names.update(names)
        for name in names:
            if name in self.taken and self.taken[name].section == "names":
                freed = self.taken.pop(name).tokens
                self.room += freed
                self._room_for_names += freed

    def write(self) -> str:
        by_section: dict[str, list[Offer]] = {"steps": [], "files": [], "names": [], "excerpts": []}
        for offer in sorted(self.taken.values(), key=lambda offer: offer.at):
            by_section[offer.section].append(offer)
        chunks: dict[Quotable, list[Chunk]] = {}
        for offer in by_section["excerpts"]:
            if offer.source and offer.chunk:
                chunks.setdefault(offer.source, []).append(offer.chunk)
        excerpts = "".join(source.write(chosen) for source, chosen in chunks.items())
        return (
            section("Files", [offer.text for offer in by_section["files"]])
            + section("Names, by where they appeared", self._grouped(by_section["names"]))
            + (f"## Excerpts\n{excerpts}" if excerpts else "")
            + section("Steps already taken", [offer.text for offer in by_section["steps"]])
        )

    def _grouped(self, offers: list[Offer]) -> list[str]:
        """Each name under its home and in that text's order, so that it reads as an outline."""
        homes = self._offers.heat.homes
        listed = {offer.text for offer in offers}
        notes = {id(homes[offer.text]): homes[offer.text] for offer in offers}
        groups: dict[str, list[str]] = {}
        for note in sorted(notes.values(), key=lambda note: note.at):
            names = [name for name in note.text.names if name in listed and homes[name] is note]
            groups.setdefault(self._home(note), []).extend(names)
        return [f"{home}: {' '.join(names)}" for home, names in groups.items()]

    def _home(self, note: Note) -> str:
        if (key := id(note)) not in self._homes:
            self._homes[key] = self._path(note.text.path) or self._elsewhere(note)
        return self._homes[key]

    def _elsewhere(self, note: Note) -> str:
        block = self._blocks[bisect_right(self._blocks, note.at, key=lambda b: b.start) - 1]
        span = span_handle(range(block.start, min(block.stop, self._offers.line)))
        return f"{span} {_SPEAKERS.get(note.text.source, 'calls')}"
