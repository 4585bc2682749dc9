"""The passages for one turn of a chat, whose model has no tool to search with."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from foldline._base import words
from foldline._fold import voices
from foldline._fold.search import passages
from foldline._fold.search.index import Index
from foldline._fold.search.passages import Passage
from foldline._fold.search.ranking import Ranking, rank
from foldline._fold.topics import refers_back, without_switch

_QUERY_CHARACTERS = 2000
# Passages are paid for uncached. A message gets all their room when one passage covers this much
# of it, and less in proportion, down to the least share.
_FULL_COVERAGE, _LEAST_SHARE = 0.6, 0.25
# So does a question of up to this many subject words: its answer may be worded otherwise.
_SHORT_QUESTION = 10
# A passage must score this share of the best one's score.
_FLOOR = 0.15
_MOST_CANDIDATES = 200
# The best passages bring the later statements on their subjects, this many each.
_FOLLOWED, _LATER = 5, 2
_MOST_SUBJECTS = 16
_RARE_HOLDERS = 4


def for_turn(
    index: Index,
    request: str,
    max_tokens: int,
    *,
    before: str,
    shown: str,
    times: Sequence[float],
    nearness: Mapping[int, float],
) -> str:
    """The passages that bear on `request`, less those already `shown`; or "".

    `before` is the user's previous message, which a short follow-up takes its subject from.
    """
    query = _query(request)
    if not (subjects := words.subjects(query)) and not words.asks(query):
        return ""
    if len(subjects) < 2 and refers_back(query):
        query += " " + _query(before)
    ranking = rank(index, words.terms(query), nearness)
    share = min(max(ranking.coverage / _FULL_COVERAGE, _LEAST_SHARE), 1)
    if words.asks(query) and len(subjects) <= _SHORT_QUESTION:
        share = 1
    fresh = (each for each in _best_first(index, ranking, query) if each.text not in shown)
    return passages.quote(fresh, int(max_tokens * share), times, days=True)


def _query(text: str) -> str:
    text = without_switch(voices.query(text))
    # The question in a long message is at its start or its end.
    half = _QUERY_CHARACTERS // 2
    return text if len(text) <= 2 * half else f"{text[:half]} {text[-half:]}"


def _best_first(index: Index, ranking: Ranking, query: str) -> Iterator[Passage]:
    scores, asked = ranking.scores, set(words.subjects(query))
    order = sorted(scores, key=lambda i: (-scores[i], -i))[:_MOST_CANDIDATES]
    for place, i in enumerate(order):
        if scores[i] < _FLOOR * scores[order[0]]:
            return
        # The later ones go first, so that a lack of room never leaves only the outdated one.
        later = _later(index, i, asked) if place < _FOLLOWED else []
        yield from (index.passages[j] for j in chain(later, [i]))


def _later(index: Index, earlier: int, asked: set[str]) -> list[int]:
    """The same side's last statements on a passage's subjects, the rarest subject first.

    "I quit coffee" shares one word with "three cups of coffee a day", and so ranks far below it.
    """
    found = index.passages
    latest: list[tuple[bool, int, int]] = []
    for term in words.subjects(found[earlier].text)[:_MOST_SUBJECTS]:
        if term in asked or index.occurrences(term) <= _RARE_HOLDERS:
            holders = index.hits(term)
            same_side = (i for i in holders if found[i].source == found[earlier].source)
            if (last := max(same_side, default=0)) > earlier:
                latest.append((term not in asked, len(holders), last))
    return list(dict.fromkeys(last for *_, last in sorted(latest)))[:_LATER]
