"""Rank the passages of a history against a query, in memory and with no model.

Scores are summed in the order of the query's terms, never of a set, so every process ranks alike.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from foldline._base import jsonutil, tokenizer, words
from foldline._base.history import Message
from foldline._fold import voices
from foldline._fold.search import passages
from foldline._fold.search.index import Hits, Index
from foldline._fold.search.passages import Passage
from foldline._fold.topics import without_switch

_NOTHING = "Nothing in the conversation matches. Try other words, or fewer."
_NO_ROOM = "Something matches, but it needs more tokens than were allowed."

# BM25's usual constants.
_K1, _B = 1.2, 0.75
# The share of a hit that goes to the passages 1, 2, 3... away: talk stays on a subject for a while
# without naming it again. An answer is about whatever its question named.
_SPREAD = (0.55, 0.55, 0.4, 0.35, 0.3, 0.25, 0.2, 0.15)
_ANSWER = 0.9
_QUESTION = 0.85
_PREFIX_MATCH = 0.7
_RECENCY = 0.1
_NEARNESS = 0.6
# These bound the work that a pasted log can cause.
_QUERY_CHARACTERS = 4000
_MOST_TERMS = 32
# Of a common term, only the newest hits are scored.
_MOST_HITS = 250

_QUOTED = re.compile(r'["`“「]([^"`”」\n]{2,200})["`”」]')
_PROPER = re.compile(r"(?<=[a-z,] )[A-Z][a-z]{2,}")
# How `related` tells a return from a coincidence. A term that one passage alone holds weighs 1.
_RARE = 0.6
_PROPER_WEIGHT = 1.5
_EVIDENCE = 1.2
_COVERAGE = 0.5
_PLENTY = 4.0
_MOST_RELATED = 6
_FEW_HOLDERS = 8


class Ranking(NamedTuple):
    hits: dict[str, Hits]
    # By passage. The best hit on the terms scores about 1.
    scores: dict[int, float]
    # How much of the query that hit holds, weighed by rarity: from 0 to about 1.
    coverage: float


def search(
    messages: Sequence[Message],
    query: str,
    max_tokens: int,
    *,
    times: Sequence[float] = (),
    nearness: Mapping[int, float] | None = None,
) -> str:
    """The passages that best answer `query`, verbatim and labelled, within `max_tokens`.

    `nearness` is the cosine similarity of the query to the message at each index that has one.
    """
    index, query = Index(messages), query[:_QUERY_CHARACTERS].strip()
    found, (hits, scores, _) = index.passages, rank(index, words.terms(query), nearness or {})
    exact = _exact(found, query)
    order = sorted(scores.keys() | exact, key=lambda i: (-exact.get(i, 0), -scores.get(i, 0), -i))
    # With no hit on any term, fall back to a substring match.
    ranked = [found[i] for i in order] or [p for p in found[::-1] if query and query in p.text]
    if not ranked:
        return tokenizer.head(_NOTHING, max_tokens)
    # The best hit comes back in part rather than give way to lesser ones that fit.
    if passages.quote(ranked[:1], max_tokens, times):
        return passages.quote(ranked, max_tokens, times)
    needles = [query, *sorted(hits, key=lambda term: len(hits[term]))]
    return passages.narrow(ranked[0], needles, max_tokens, times) or tokenizer.head(
        _NO_ROOM, max_tokens
    )


def related(
    messages: Sequence[Message],
    request: str,
    max_tokens: int,
    *,
    times: Sequence[float] = (),
    shown: str = "",
) -> str:
    """The passages that `request` clearly returns to, less those already `shown`; or ""."""
    request = voices.query(request)[:_QUERY_CHARACTERS]
    subjects = words.subjects(without_switch(request))
    if not subjects:
        return ""
    index = Index(_worth_reading(messages, words.names(request)[:_MOST_TERMS]))
    found, hits = index.passages, _hits(index, subjects)
    anchors = _named(found, hits, request) | _discussed(found, hits, request, messages)
    if not anchors:
        return ""
    scores = _blend(found, _scores(index, hits, {}), {})
    # What follows a question or a call is its answer.
    answers = {i + 1 for i in anchors if found[i].asks or messages[found[i].at].calls}
    order = sorted((anchors | answers) & scores.keys(), key=lambda i: (-scores[i], -i))
    best = [found[i] for i in order if found[i].text not in request][:_MOST_RELATED]
    return passages.quote([each for each in best if each.text not in shown], max_tokens, times)


def rank(index: Index, terms: Iterable[str], nearness: Mapping[int, float]) -> Ranking:
    hits = _hits(index, terms)
    scores = _scores(index, hits, _prefix_hits(index, hits))
    # A term that nothing holds counts as a rare one: the history has no word on it.
    rarities = sorted(words.rarity(len(each) or 1, len(index.passages)) for each in hits.values())
    most = sum(rarities[-_MOST_TERMS:]) / (1 + _K1)
    coverage = max(scores.values(), default=0) / most if most > 0 else 0
    return Ranking(hits, _blend(index.passages, scores, nearness), coverage)


def _worth_reading(messages: Sequence[Message], names: Sequence[str]) -> list[Message]:
    """Calls and results count only for a name that few of them hold. The rest are left blank."""
    work = {
        i: "\n".join(
            [*(call.arguments for call in m.calls), *(result.text for result in m.results)]
        )
        for i, m in enumerate(messages)
        if names and (m.calls or m.results)
    }
    holders = ([i for i, text in work.items() if name in text] for name in names)
    kept = {i for each in holders if len(each) <= _FEW_HOLDERS for i in each}
    kept |= {i + 1 for i in kept if messages[i].calls}
    return [
        m if i in kept or not (m.calls or m.results) else Message(None, m.role)
        for i, m in enumerate(messages)
    ]


def _hits(index: Index, terms: Iterable[str]) -> dict[str, Hits]:
    return {term: index.hits(term) for term in dict.fromkeys(terms)}


def _prefix_hits(index: Index, terms: Iterable[str]) -> dict[str, Hits]:
    """Hits on terms that start alike, which stemming misses: "injury", "injured"; a short hash."""
    return {term: index.hits(*_alike(index, term)) for term in terms if len(term) > 3}


def _alike(index: Index, term: str) -> list[str]:
    if not term.isalpha():
        return index.terms_from(term)
    return list(dict.fromkeys([term[:4], *index.terms_from(term[:5])]))


def _scores(
    index: Index, hits: Mapping[str, Hits], by_prefix: Mapping[str, Hits]
) -> dict[int, float]:
    """BM25, where a passage scores for each term by the best hit on it or near it."""
    found = index.passages
    present = [term for term in hits if hits[term] or by_prefix.get(term)]
    scores: dict[int, float] = defaultdict(float)
    for term in sorted(present, key=lambda term: len(hits[term]))[:_MOST_TERMS]:
        own: dict[int, float] = {}
        for weight, counts in ((1.0, hits[term]), (_PREFIX_MATCH, by_prefix.get(term, {}))):
            rarity = weight * words.rarity(len(counts), len(found))
            for i in sorted(counts)[-_MOST_HITS:]:
                count = counts[i]
                damping = _K1 * (1 - _B + _B * found[i].length / index.mean_length)
                own.setdefault(i, rarity * count / (count + damping))
        for i, score in _spread(found, own).items():
            scores[i] += score
    return scores


def _spread(found: Sequence[Passage], own: dict[int, float]) -> dict[int, float]:
    best = dict(own)
    for i, score in own.items():
        for step in (-1, 1):
            for distance, share in enumerate(_SPREAD, 1):
                j = i + step * distance
                if j == i + 1 and found[i].asks:
                    share = _ANSWER
                # Stop at a hit that is as good: its own spread reaches further.
                if not 0 <= j < len(found) or own.get(j, 0) >= score:
                    break
                if score * share > best.get(j, 0):
                    best[j] = score * share
    return best


def _blend(
    found: Sequence[Passage], scores: Mapping[int, float], nearness: Mapping[int, float]
) -> dict[int, float]:
    """Add nearness on the same scale; then favour recent passages, and answers over questions."""
    top = max(scores.values(), default=1)
    blended = {i: score / top for i, score in scores.items()}
    # Models differ in what unrelated texts score, so only the lead over the average counts.
    usual = fmean(nearness.values()) if len(nearness) > 1 else 0
    lead = max(nearness.values(), default=0) - usual
    for i, passage in enumerate(found if lead > 0 else ()):
        near = (nearness.get(passage.at, usual) - usual) / lead
        # One vector stands for a whole message, and must not bring in every page of a long one.
        if near > 0 and (i in scores or not passage.offset):
            blended[i] = blended.get(i, 0) + _NEARNESS * near
    return {
        i: score * (1 + _RECENCY * i / len(found)) * (_QUESTION if found[i].asks else 1)
        for i, score in blended.items()
    }


def _exact(found: Sequence[Passage], query: str) -> dict[int, float]:
    """For each passage, the rarity of what it holds verbatim: the query, a quotation, a name."""
    phrases = [query.rstrip("?？"), *_QUOTED.findall(query), *words.names(query)]
    texts = [_plain(passage.text) for passage in found]
    exact: dict[int, float] = defaultdict(float)
    for phrase in list(dict.fromkeys(filter(None, map(_plain, phrases))))[:_MOST_TERMS]:
        # Only in a script with spaces can a match be told from the inside of a longer word.
        before = r"(?<!\w)" if re.match(r"\w", phrase, re.ASCII) else ""
        after = r"(?!\w)" if re.match(r"\w", phrase[-1], re.ASCII) else ""
        whole = re.compile(before + re.escape(phrase) + after, re.ASCII)
        holders = [i for i, text in enumerate(texts) if phrase in text and whole.search(text)]
        # A name that is everywhere would bury what the rest of the query asks for.
        if phrase == _plain(phrases[0]) or len(holders) <= max(10, len(found) // 50):
            for i in holders:
                exact[i] += words.rarity(len(holders), len(found))
    return exact


def _plain(text: str) -> str:
    """Without case, JSON escapes or line breaks, none of which should part a phrase from a hit."""
    return " ".join(jsonutil.unescaped(text).lower().split())


def _weight(holders: int, among: int) -> float:
    # Smooth the passage count, or no term could be rare in a short history.
    return words.rarity(max(holders, 1), among + 50) / words.rarity(1, among + 50)


def _named(found: Sequence[Passage], hits: Mapping[str, Hits], request: str) -> set[int]:
    """The passages that hold a rare identifier or path of the request."""
    holders = {
        name: [i for i in hits.get(name.casefold(), ()) if name in found[i].text]
        for name in words.names(request)
    }
    # A log about something else shares a name or two by chance.
    if 2 * sum(map(bool, holders.values())) < len(holders):
        return set()
    return {i for each in holders.values() if _weight(len(each), len(found)) >= _RARE for i in each}


def _discussed(
    found: Sequence[Passage], hits: Mapping[str, Hits], request: str, messages: Sequence[Message]
) -> set[int]:
    """The passages of dialogue that share much with the request.

    Tool output is left out: enough of it holds any few words together by chance.
    """
    spoken = {
        i
        for i, passage in enumerate(found)
        if passage.source in ("user", "assistant")
        and (passage.offset or 0) < len(messages[passage.at].text)
    }
    shared: dict[int, float] = defaultdict(float)
    proper = set(words.terms(" ".join(_PROPER.findall(request))))
    whole = 0.0
    for term, holders in hits.items():
        weight = _weight(len(holders), len(found)) * (_PROPER_WEIGHT if term in proper else 1)
        # An unseen character bigram may not be a word at all, so it weighs less.
        whole += weight if holders or not words.is_unspaced(term) else weight / 3
        for i in holders.keys() & spoken:
            shared[i] += weight
    bar = max(_EVIDENCE, min(_COVERAGE * whole, _PLENTY + whole / 5))
    return {i for i, evidence in shared.items() if evidence >= bar}
