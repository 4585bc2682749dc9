"""Where a fold's line goes, and which messages before it are still sent."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from foldline._base.history import History, Size, rounds, total, turns
from foldline._base.plan import Plan, size_of
from foldline._fold import voices
from foldline._fold.budget import PlanInputs
from foldline._fold.edits import reply_at
from foldline._fold.summaries import own
from foldline._fold.turns import ends_turn, last_request, opens_turn


class Line(NamedTuple):
    """One way to fold."""

    # The rounds just before the line that the brief quotes in full. The line is at their end.
    quoted_rounds: range
    # The messages of the live request that lie before the line, and are sent all the same.
    live_request: tuple[int, ...]
    may_cut_request: bool


def choices(history: History, plan: Plan, inputs: PlanInputs) -> Iterator[Line]:
    """Every way to fold, the least harmful first."""
    raw, end = _tail_start(history, plan, inputs), len(history)
    # When the newest round cannot go raw, the brief quotes it. Later user messages still go raw.
    quoted = range(raw, max(_unanswered(history, inputs), raw))
    for may_cut_request in (False, True):
        yield Line(range(raw, raw), live_request(history, raw, inputs), may_cut_request)
        if quoted:
            yield Line(quoted, live_request(history, quoted.stop, inputs), may_cut_request)
    # A request may be of a kind that cannot be cut, and then it is folded like anything else.
    yield Line(range(raw, raw), (), True)
    yield Line(range(raw, end), (), True)


def at_cut(history: History, inputs: PlanInputs) -> Line:
    """The fold of just what the client has cut."""
    at = inputs.least_line
    # The brief goes inside a user message there, such as the client's summary.
    asked = () if history.messages[at].role == "user" else live_request(history, at, inputs)
    return Line(range(at, at), asked, False)


def newest(history: History, inputs: PlanInputs) -> int:
    """The start of the unseen messages and their round, which go raw if at all possible."""
    anchor = history.anchor
    if anchor >= 0 and _goes_on(history):
        return max(reply_at(history, anchor).start, inputs.least_line)
    return _unanswered(history, inputs)


def live_request(history: History, line: int, inputs: PlanInputs) -> tuple[int, ...]:
    """The user messages before `line` that the last reply is still answering."""
    messages, anchor = history.messages, history.anchor
    last = last_request(history, anchor) if anchor >= 0 and _goes_on(history) else None
    # After a final reply, it was a notice or a timer that set the model to work again.
    replies = (i for i in range(last or 0, anchor) if messages[i].role == "assistant")
    if last is None or any(ends_turn(history, i) for i in replies):
        return ()
    spoken = [i for i in _user_run(history, last + 1) if voices.is_request(history, i)]
    asked = _last_of(history, spoken, inputs.scope // 8)
    return tuple(
        i
        for i in asked
        if i < line
        and not messages[i].carried
        and type(messages[i].raw) is dict
        and i not in inputs.lineage.withheld
    )


def _goes_on(history: History) -> bool:
    """Whether the last reply is still at work: results follow it, or no user message does."""
    after = range(history.anchor + 1, len(history))
    return any(voices.is_result(history, i) for i in after) or all(
        history.messages[i].role != "user" for i in after
    )


def carried(history: History, line: int, inputs: PlanInputs) -> tuple[int, ...]:
    withheld = inputs.lineage.withheld
    return tuple(i for i in range(line) if history.messages[i].carried and i not in withheld)


def _tail_start(history: History, plan: Plan, inputs: PlanInputs) -> int:
    """Keep the newest rounds raw, as far back as the budgets and `keep_last_turns` allow."""
    messages, room, anchor = history.messages, inputs.room, history.anchor
    least = max(plan.line, inputs.least_line)
    line = max(newest(history, inputs), least)
    starts = (turn.start for turn in turns(messages) if turn.start <= anchor)
    answered = [start for start in starts if not start or opens_turn(history, start)]
    kept_turns = answered[max(len(answered) - inputs.settings.keep_last_turns, 0) :]
    first = kept_turns[0] if kept_turns else line

    # The live request and the brief take their room before any older round.
    held = size_of(
        history, {}, [*carried(history, line, inputs), *live_request(history, line, inputs)]
    )
    free = Size(inputs.high - inputs.brief_tokens, room.bytes * 3 // 4, room.images).less(held)
    # A chat has no files to quote, so its last turns get their room.
    tail = inputs.tail_tokens * (1 if any(message.calls for message in messages) else 2)
    budget = Size(tail, room.bytes // 4, room.images // 4, room.messages // 2)
    # The last reply gets a larger budget if it holds recalled text.
    recalled = anchor in plan.edits and plan.edits[anchor].hidden
    generous = room._replace(tokens=inputs.high // 2, messages=room.messages - 1)

    # So do the rounds since the notes: the next notes can cover them only if they stay raw.
    noted = own.noted_until(history, plan, inputs)
    unnoted = budget._replace(tokens=inputs.unnoted_tokens)

    used = size_of(history, plan.edits, range(line, len(history)))
    for span in reversed([span for span in rounds(messages, least) if span.stop <= line]):
        used = total([used, size_of(history, plan.edits, span)])
        fresh = recalled and anchor in span
        limit = generous if fresh else unnoted if 0 < noted < span.stop else budget
        fits = used.within(free) and used.within(limit) and used.messages <= limit.messages
        if not fits or (span.start < first and not fresh):
            break
        # A result that came as a user message stays with its call.
        line = line if voices.is_result(history, span.start) else span.start
    return line


def _unanswered(history: History, inputs: PlanInputs) -> int:
    """Where the user messages that end the history begin, or its length if there are none."""
    run, room = _user_run(history, len(history)), inputs.room
    run = [i for i in run if i >= inputs.least_line]
    size = size_of(history, {}, run)
    fits = size.within(room._replace(tokens=room.tokens * 7 // 8))
    # Many users may speak in a row, as in a group chat, and then only the last ones can stay.
    if not fits:
        run = _last_of(history, run, inputs.scope // 8)
    if len(run) > room.messages:
        run = run[-max(room.messages // 2, 1) :]
    return run[0] if run else len(history)


def _user_run(history: History, stop: int) -> list[int]:
    """The user messages just before `stop` that no reply or result comes between."""
    start = stop
    while start and history.messages[start - 1].role in ("user", "system"):
        start -= 1
    return [i for i in range(start, stop) if history.messages[i].role == "user"]


def _last_of(history: History, run: Sequence[int], tokens: int) -> list[int]:
    """The end of a run, with the message that passes `tokens`: a reminder may follow a request."""
    start = len(run)
    while start and tokens >= 0:
        start -= 1
        tokens -= history.sizes[run[start]].tokens
    return list(run[start:])
