"""Link the summaries of one piece of work, and show them when a conversation returns to it.

Questions are matched with questions: people return to a subject in the words of their first
question, which a summary has often lost.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from foldline._base import jsonutil, tokenizer, words
from foldline._base.credentials import without_secrets
from foldline._base.errors import Unavailable
from foldline._base.markup import MEMORY_THREAD, fence, one_line, when
from foldline._base.settings import Settings
from foldline._engine.background.embeddings import Embeddings
from foldline._engine.background.work import Span
from foldline._fold import voices
from foldline._fold.topics import without_switch
from foldline._store import Store, threads
from foldline._store.threads import NewPart, ThreadPart

# These bound the time that a request can spend here.
_MOST_PARTS, _MOST_VECTORS = 1000, 200
_MOST_QUESTIONS, _QUESTION_WIDTH = 6, 400
_MOST_SUMMARIES = 8
# The least lexical or semantic similarity at which two questions match.
_WORDS, _MEANING = 0.4, 0.55
# A question matches if this share of its term weight is found in an earlier, longer one.
_COVERED = 0.75
# The discount on a match of only two terms.
_TWO_WORDS = 0.7
_LEAST_PART = 60
_EMPTY_SECTION = re.compile(r"^[^\n]+:\n- none(?:\n|\Z)", re.MULTILINE)


class Threads:
    def __init__(
        self, store: Store, settings: Settings, embeddings: Embeddings, project: str = ""
    ) -> None:
        self._store, self._embeddings, self._tokens = store, embeddings, settings.thread_tokens
        self._model = settings.embeddings_model or ""
        self._on = bool(settings.memory and settings.thread_tokens)
        folder = Path(settings.memory or "").resolve()
        # A project's own threads, and those of no known project.
        self._folders = [jsonutil.content_hash(str(folder / each)) for each in (project, "")]

    def link(self, span: Span, summary: str) -> None:
        """Add a block's summary to the thread that its questions belong to, or begin one."""
        if not self._on or not (questions := _questions(span)):
            return
        parts, summary = self._parts(), without_secrets(summary)
        vector = self._embeddings.centroid(questions)
        # Later questions of a block, such as "now run the tests", could come from any work.
        thread = self._match(questions[0], parts, hurry=False)
        terms = "\n".join(" ".join(_terms(question)) for question in questions)
        # The block has grown since its last summary, or this job has been done before.
        stale = [
            p.id for p in parts if (p.conversation, p.start) == (span.conversation, span.start)
        ]
        part = NewPart(
            span.point,
            span.start,
            self._folders[0],
            span.time,
            questions,
            terms,
            summary,
            self._model,
            vector,
        )
        threads.add(self._store, part, thread, replaces=stale)

    def best(
        self,
        conversation: str,
        question: str,
        *,
        tokens: int | None = None,
        points: Collection[str] = (),
        shown: str = "",
    ) -> str:
        """Text to append to a question, or "". Nothing comes from `points`, or is in `shown`."""
        tokens = self._tokens if tokens is None else min(tokens, self._tokens)
        question, own = _typed(question), set(points)
        if not self._on or tokens < _LEAST_PART or not _terms(question):
            return ""
        try:
            parts = [
                p for p in self._parts() if p.conversation != conversation and p.point not in own
            ]
            thread = self._match(question, parts, hurry=True)
            if not (ids := [part.id for part in parts if part.thread == thread]):
                return ""
            rows = threads.summaries(self._store, ids, _MOST_SUMMARIES)
        except Unavailable:
            return ""
        found = [(f"[{when(at)}] Asked: {one_line(asked, 160)}", text) for at, asked, text in rows]
        return "" if not found or found[0][0] in shown else _render(found, tokens)

    def _parts(self) -> list[ThreadPart]:
        return threads.parts(self._store, self._folders, _MOST_PARTS)

    def _match(self, question: str, parts: Sequence[ThreadPart], *, hurry: bool) -> int | None:
        """The best matching thread. Both scores are scaled so that their threshold is 1."""
        scores = {id: score / _WORDS for id, score in _by_words(question, parts).items()}
        for id, near in self._embeddings.to_groups(
            question, self._vectors(parts), hurry=hurry
        ).items():
            scores[id] = max(scores.get(id, 0), near / _MEANING)
        best = max(scores, key=lambda id: (scores[id], id), default=None)
        return best if best is not None and scores[best] >= 1 else None

    def _vectors(self, parts: Sequence[ThreadPart]) -> Mapping[int, list[bytes]]:
        ids = [part.id for part in parts[:_MOST_VECTORS]]
        return threads.vectors(self._store, ids, self._model) if self._model and ids else {}


def _questions(span: Span) -> list[str]:
    """A span that begins inside a turn still answers that turn's request."""
    users = [i for i in range(span.stop) if span.messages[i].role == "user"]
    users = [i for i in users if voices.users_words(span.messages, i)]
    first = max((i for i in users if i <= span.start), default=0)
    asked = dict.fromkeys(_typed(span.messages[i].text) for i in users if i >= first)
    return [text for text in asked if len(_terms(text)) > 1][:_MOST_QUESTIONS]


def _typed(text: str) -> str:
    # Read past the width, so that no secret is cut too short to be recognised.
    return without_secrets(voices.query(text)[: 8 * _QUESTION_WIDTH])[:_QUESTION_WIDTH].strip()


def _terms(question: str) -> list[str]:
    return words.subjects(without_switch(question))


def _by_words(question: str, parts: Sequence[ThreadPart]) -> dict[int, float]:
    """For each thread, the cosine of its nearest question, with rare words weighing most."""
    asked = set(_terms(question))
    earlier = [(part.thread, line.split()) for part in parts for line in part.terms.split("\n")]
    vocabularies = defaultdict[int, set[str]](set)
    for thread, terms in earlier:
        vocabularies[thread].update(terms)
    holders = Counter(term for terms in vocabularies.values() for term in terms)
    among = len(vocabularies) + 10  # Smoothing, so that a term can be rare among few threads.

    def weight(terms: Collection[str]) -> float:
        return math.fsum(math.log(among / max(holders[term], 1)) for term in terms)

    whole, scores = weight(asked), defaultdict[int, float](float)
    for thread, terms in earlier:
        # One word in common is a coincidence, and two often are.
        if len(common := asked.intersection(terms)) > 1:
            shared = weight(common)
            score = shared / math.sqrt(whole * weight(terms))
            if len(common) == 2:
                score *= _TWO_WORDS
            elif shared >= _COVERED * whole:
                score = max(score, _WORDS)
            scores[thread] = max(scores[thread], score)
    return scores


def _render(parts: Sequence[tuple[str, str]], tokens: int) -> str:
    """The newest part gets the most room, and they are shown in the order of events."""
    room, shown = tokens - tokenizer.count(MEMORY_THREAD) - 12, list[str]()
    for position, (title, summary) in enumerate(parts):
        share = room * 2 // 3 if position == 0 < len(parts) - 1 and room > 4 * _LEAST_PART else room
        if (share := share - tokenizer.count(title) - 2) < _LEAST_PART // 2:
            break
        text = _EMPTY_SECTION.sub("", summary).strip()
        if not tokenizer.fits(text, share):
            # Keep the tail too, since a summary ends with the current state.
            text = (
                f"{tokenizer.head(text, share // 2)}\n[…]\n{tokenizer.tail(text, share // 2 - 6)}"
            )
        shown.insert(0, f"{title}\n{text}")
        room -= tokenizer.count(shown[0]) + 2
    text = MEMORY_THREAD + fence("\n\n".join(shown), "data")
    return text if shown and tokenizer.fits(text, tokens) else ""
