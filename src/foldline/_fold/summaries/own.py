"""What to ask of the conversation's own model, and whether a fold waits for its answer.

The question follows a view that the upstream has cached. So notes are written on messages that
are still raw in a view: before the fold that hides them, or from the view that it replaced.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from foldline._base import tokenizer
from foldline._base.history import History, Size, rounds
from foldline._base.plan import Plan, size_of
from foldline._fold.budget import PlanInputs
from foldline._fold.lineage import cut
from foldline._fold.summaries import prompts
from foldline._fold.summaries.types import OwnNotes, Summary, widest
from foldline._fold.summaries.wanted import length_for

_MOST_CALLS_A_FOLD = 2
# Merged notes must fit the smallest output limit that models commonly have.
_LONGEST_MERGED = 3200
# What the heading and the fence of one note add to the brief.
_FRAME_TOKENS = 40


class Question(NamedTuple):
    # The messages that the notes will stand for. The view ends where this does.
    span: range
    # The plan of that view, and the tokens of its history.
    plan: Plan
    read: int
    text: str
    # The length that it asks for.
    tokens: int


def noted_until(history: History, plan: Plan, inputs: PlanInputs) -> int:
    """The end of the notes that were written for the next fold and are still fresh, or 0."""
    notes = inputs.sources.own_notes
    stop = _covered(notes.done) if notes else 0
    return stop if _is_fresh(history, plan, stop, inputs) else 0


def is_awaited(history: History, plan: Plan, size: Size, inputs: PlanInputs) -> bool:
    """Whether a fold that is due waits for a later call. It never does after a failure."""
    room = inputs.room
    # With a cold cache, a wait would cost a cache write of the whole view.
    if inputs.cold or size.messages > room.messages or size.tokens > room.tokens * 31 // 32:
        return False
    if not (notes := inputs.sources.own_notes) or max(notes.failed, default=0) > _sent_at_fold(
        plan
    ):
        return False
    return notes.running or before_fold(history, plan, notes, inputs) is not None


def before_fold(
    history: History, plan: Plan, notes: OwnNotes, inputs: PlanInputs
) -> Question | None:
    """The question for a fold that is near, unless it has its notes or has had its tries."""
    since, covered = _sent_at_fold(plan), _covered(notes.done)
    calls = [stop for stop in (*notes.failed, *(n.span.stop for n in notes.done)) if stop > since]
    # A history that arrives whole may never be sent again.
    if notes.running or len(calls) >= _MOST_CALLS_A_FOLD or not inputs.calls:
        return None
    if _is_fresh(history, plan, covered, inputs):
        return None
    ends = [end for end in _request_ends(history, plan) if end > max(calls, default=since)]
    # Only results are sure to stay: a client may add a temporary block, or ask a side question.
    kept_last = inputs.repeat or inputs.previous in ends[:1]
    if kept_last and history.messages[-1].role == "tool" and len(history) not in calls:
        ends.insert(0, len(history))
    return _question(history, plan, ends, notes.done, inputs, _least(inputs))


def after_fold(
    history: History, before: Plan, line: int, notes: OwnNotes, inputs: PlanInputs
) -> Question | None:
    """The question on what a fold hid with no notes. The view before it is still cached."""
    missed = range(max(_covered(notes.done), before.line), line)
    failed = max(notes.failed, default=0) > _sent_at_fold(before)
    if notes.running or failed or inputs.cold or not inputs.previous or not inputs.calls:
        return None
    # What the client itself has cut is not sent again.
    if inputs.least_line > before.line:
        return None
    # Under signed thinking the line is at the very end, and the brief quotes the newest rounds.
    if _is_fresh(history, before, _covered(notes.done), inputs):
        return None
    if size_of(history, before.edits, missed).tokens < _least(inputs):
        return None
    ends = list(_request_ends(history, before))
    return _question(history, before, ends, notes.done, inputs, _least(inputs))


def lacks_notes(history: History, plan: Plan, line: int, inputs: PlanInputs) -> bool:
    """Whether a fold at `line` that may wait has anything to wait for."""
    if inputs.focus or not (notes := inputs.sources.own_notes):
        return True
    return _covered(notes.done) < line and not noted_until(history, plan, inputs)


def at_once(history: History, plan: Plan, inputs: PlanInputs) -> Question | None:
    """The question for a fold that waits, unless no view that fits holds enough of the history."""
    ends = list(_request_ends(history, plan))
    question = _question(history, plan, ends, inputs.sources.summaries(), inputs, 1)
    unread = range(question.span.stop if question else 0, len(history))
    return None if size_of(history, plan.edits, unread).tokens > inputs.scope else question


def _question(
    history: History,
    plan: Plan,
    ends: Sequence[int],
    known: Sequence[Summary],
    inputs: PlanInputs,
    least: int,
) -> Question | None:
    """For the first of `ends` that leaves room for the answer, and has `least` new tokens."""
    # The view from before a deletion still shows what was deleted.
    if inputs.lineage.in_doubt and cut.outdates(plan, inputs.lineage):
        return None
    known, start = widest(known), _covered(known)
    # A little is left over, since notes that overran their room would be shortened.
    pinned = plan.fold.pinned if plan.fold else 0
    room = inputs.beside_pins(inputs.summary_tokens, pinned) * 9 // 10
    used = sum(tokenizer.count(each.text) + _FRAME_TOKENS for each in known)
    brief, shown = ("".join(plan.fold.brief), plan.fold.summarised) if plan.fold else ("", ())
    # The brief lacks notes that came after its fold, and may have had to shorten others.
    unseen = [each.text for each in known if each.text not in brief]
    for end in ends:
        new = size_of(history, plan.edits, range(max(start, plan.line), end)).tokens
        if new < least and not inputs.focus:
            return None
        tokens, free = length_for(new, room, first=not known), room - used - _FRAME_TOKENS
        # Each merge loses a little and costs more output, so somewhat shorter notes come first.
        # A focus, though, may ask for just what the earlier notes left out.
        merge = bool(known) and bool(inputs.focus or free < tokens * 2 // 3)
        tokens = min(room * 3 // 5, used + tokens, _LONGEST_MERGED) if merge else min(tokens, free)
        asked = prompts.summary(inputs.settings.summary_prompt, inputs.focus, tokens)
        text = prompts.of_own_conversation(asked, in_brief=bool(shown), unseen=unseen, merge=merge)
        view = Plan(plan.fold, {i: edit for i, edit in plan.edits.items() if i < end})
        size = view.size(history.first(end))
        # Models overrun the length that they are given.
        needed = size.tokens + tokenizer.count(text) + tokens * 3 // 2
        fits = size.bytes + 6 * len(text) <= inputs.room.bytes
        if fits and needed <= inputs.room.tokens + inputs.reserve:
            return Question(range(0 if merge else start, end), view, size.tokens, text, tokens)
    return None


def _request_ends(history: History, plan: Plan) -> Iterator[int]:
    """The lengths of the earlier requests that were sent under this fold, the latest first."""
    for span in reversed(rounds(history.messages, plan.line)):
        if history.messages[span.start].role == "assistant" and span.start > _sent_at_fold(plan):
            yield span.start


def _sent_at_fold(plan: Plan) -> int:
    """Every request from the fold's own on is longer than this."""
    return plan.fold.reach + 1 if plan.fold else 0


def _covered(known: Sequence[Summary]) -> int:
    return max((each.span.stop for each in known), default=0)


def _is_fresh(history: History, plan: Plan, stop: int, inputs: PlanInputs) -> bool:
    """Whether notes up to `stop` serve the next fold: the tail can hold nearly all that follows."""
    if stop <= _sent_at_fold(plan):
        return False
    since = size_of(history, plan.edits, range(stop, len(history))).tokens
    return since <= inputs.unnoted_tokens + _least(inputs)


def _least(inputs: PlanInputs) -> int:
    """The tokens of new messages that are worth a call."""
    return min(inputs.scope // 4, 4000)
