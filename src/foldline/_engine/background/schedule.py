"""Queue the work that a history calls for. Queueing is idempotent."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from foldline._base.history import History, rounds, total
from foldline._engine.types import Origin, Prepared
from foldline._fold import voices
from foldline._fold.brief import cues
from foldline._fold.budget import PlanInputs
from foldline._fold.summaries.wanted import length_for, wanted
from foldline._store.jobs import Job, Queue
from foldline._wire.request import Request

# A conversation that has been silent for this long is linked into its thread as it stands.
_SILENT_SECONDS = 300
_QUIET_SECONDS = 60
_REMEMBER = re.compile(
    r"\bremember\b|\b(?:don['’]t|do not|never) forget\b|[记記]住|不要忘", re.IGNORECASE
)
# Requests that come in quick succession are scheduled as one, so look back this many messages.
_RECENT = 16
# A flush that failed gets one more try at each later fold, up to this many in all.
_MOST_FLUSH_TRIES = 12


class StoredRequest(NamedTuple):
    """A request whose history is stored."""

    request: Request
    prepared: Prepared
    inputs: PlanInputs
    origin: Origin | None


def flush(queue: Queue, request: Request, line: int, conversation: str, now: float) -> None:
    """Each message before the line belongs to exactly one flush."""
    earlier = [job for job in queue.on_chain(request.history.points) if job.kind == "flush"]
    start = max((job.stop for job in earlier), default=0)
    if start < line:
        queue.add([queue.job("flush", range(start, line), request, conversation)], now)
        again = [
            job._replace(state="queued", result={"tries": job.tries + 1})
            for job in earlier
            if job.state in ("failed", "rejected") and job.tries < _MOST_FLUSH_TRIES
        ]
        queue.add(again, now, anew=True)


def flush_when_quiet(queue: Queue, seen: StoredRequest, now: float) -> None:
    """Debounce a flush after "please remember": a short conversation may never fold."""
    request, history = seen.request, seen.request.history
    earlier = [job for job in queue.on_chain(history.points) if job.kind == "flush"]
    last = earlier[-1] if earlier else None
    start = last.stop if last else 0
    if last and last.state == "queued" and last.result.get("quiet"):
        longer = last._replace(point=history.points[-1], stop=len(history))
        # A fold has hidden part of its span, so it is put off no more.
        delay = 0 if seen.prepared.plan.line > last.start else _QUIET_SECONDS
        queue.add([longer], now, delay=delay, anew=True)
    elif any(_asks_to_remember(history, i) for i in range(start, len(history))[-_RECENT:]):
        span = range(start, len(history))
        job = queue.job("flush", span, request, seen.prepared.conversation, quiet=True)
        queue.add([job], now, delay=_QUIET_SECONDS)


def _asks_to_remember(history: History, index: int) -> bool:
    said = voices.users_words(history.messages, index)
    return any(_REMEMBER.search(each) and cues.is_rule(each) for each in cues.rules_and_facts(said))


def new_jobs(queue: Queue, seen: StoredRequest) -> list[Job]:
    history, inputs, settings = seen.request.history, seen.inputs, seen.inputs.settings
    if not settings.named_summarizer:
        return []
    known = queue.on_chain(history.points)
    queue.adopt(known)
    spans: list[tuple[str, range]] = []
    if not settings.own_model_writes_notes:
        blocks = wanted(history, inputs.block_starts(history), inputs.scope // 4)
        spans += [("summary", span) for span in blocks]
    if settings.memory:
        spans += _reflection(seen, known)
    conversation, names = seen.prepared.conversation, {job.name for job in known}
    jobs = (
        queue.job(kind, span, seen.request, conversation, tokens=_length(seen, span))
        for kind, span in spans
    )
    return [job for job in jobs if job.name not in names]


def thread(queue: Queue, seen: StoredRequest, now: float) -> None:
    """Debounce one job that summarises the last block, which no later topic closes."""
    history, conversation = seen.request.history, seen.prepared.conversation
    span = range(max(seen.inputs.block_starts(history), default=0), history.anchor + 1)
    if span:
        tokens = seen.inputs.settings.thread_tokens
        job = queue.job("thread", span, seen.request, conversation, tokens=tokens)
        name = f"thread:{conversation}:{job.name.rpartition(':')[2]}"
        queue.add([job._replace(name=name)], now, delay=_SILENT_SECONDS, anew=True)


def _length(seen: StoredRequest, span: range) -> int:
    read = total(seen.request.history.sizes[span.start : span.stop]).tokens
    return length_for(read, seen.inputs.summary_tokens, first=not span.start)


def _reflection(seen: StoredRequest, known: Sequence[Job]) -> list[tuple[str, range]]:
    history, every = seen.request.history, seen.inputs.settings.reflect_every
    start = max((job.stop for job in known if job.kind == "reflection"), default=0)
    # What follows the last reply may be temporary.
    span = range(start, history.anchor + 1)
    steps = sum(
        history.messages[r.start].role == "assistant" for r in rounds(history.messages, start)
    )
    due = start < seen.prepared.plan.line or 0 < every <= steps
    return [("reflection", span)] if due and span else []
