"""An inverted index of a history's passages.

It is made of segments, each cached under its own content. So a search reads only what is new, it
can find nothing that its history lacks, and `forget` drops the index with the rest of the cache.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from foldline._base import cache
from foldline._base.history import Message
from foldline._fold.search import passages
from foldline._fold.search.passages import Original, Passage

# For one term: the index of each passage that holds it, and how many times.
Hits = dict[int, int]

_SEGMENT_MESSAGES = 256
_PASSAGE_BYTES, _TERM_BYTES, _POSTING_BYTES = 300, 130, 8


class _Segment(NamedTuple):
    passages: tuple[Passage, ...]
    # For each term, a passage's number for each time that it occurs.
    postings: dict[str, tuple[int, ...]]
    # Sorted.
    vocabulary: tuple[str, ...]
    length: int


class Index:
    def __init__(self, messages: Sequence[Message], points: Sequence[str] = ()) -> None:
        """With the messages' `points`, a cached segment is found without reading its text."""
        self.passages: list[Passage] = []
        self._segments: list[_Segment] = []
        self._firsts: list[int] = []
        for span in _spans(len(messages)):
            found: Iterable[Original] = passages.originals(messages, span)
            key: Hashable = tuple(points[span.start : span.stop])
            if not points:
                key = found = tuple(found)
            segment = cache.get((span.start, key), _bytes, _segment, found)
            self._segments.append(segment)
            self._firsts.append(len(self.passages))
            self.passages += segment.passages
        terms = sum(segment.length for segment in self._segments)
        self.mean_length = terms / len(self.passages) if terms else 1

    def hits(self, *terms: str) -> Hits:
        """The hits on any of the terms."""
        return Counter(
            first + number
            for term in terms
            for first, segment in zip(self._firsts, self._segments, strict=True)
            for number in segment.postings.get(term, ())
        )

    def occurrences(self, term: str) -> int:
        return sum(len(segment.postings.get(term, ())) for segment in self._segments)

    def terms_from(self, prefix: str) -> list[str]:
        found: set[str] = set()
        for segment in self._segments:
            terms = segment.vocabulary
            rest = map(terms.__getitem__, range(bisect_left(terms, prefix), len(terms)))
            found.update(takewhile(lambda term: term.startswith(prefix), rest))
        return sorted(found)


def _spans(count: int) -> Iterator[range]:
    """Whole segments, and then one for each message, so that a new message changes none."""
    whole = count - count % _SEGMENT_MESSAGES
    yield from (range(i, i + _SEGMENT_MESSAGES) for i in range(0, whole, _SEGMENT_MESSAGES))
    yield from (range(i, i + 1) for i in range(whole, count))


def _segment(originals: Iterable[Original]) -> _Segment:
    found: list[Passage] = []
    postings: dict[str, list[int]] = defaultdict(list)
    for original in originals:
        for passage, terms in passages.split(original, len(found)):
            found.append(passage)
            for term in terms:
                postings[term].append(passage.number)
    frozen = {term: tuple(numbers) for term, numbers in postings.items()}
    return _Segment(tuple(found), frozen, tuple(sorted(frozen)), sum(p.length for p in found))


def _bytes(segment: _Segment) -> int:
    texts = sum(2 * len(each.text) + _PASSAGE_BYTES for each in segment.passages)
    return 1 + texts + _TERM_BYTES * len(segment.postings) + _POSTING_BYTES * segment.length
