"""Keep the last plan, or make a new fold."""

from dataclasses import replace

from foldline._base import jsonutil, tokenizer
from foldline._base.errors import CannotFit
from foldline._base.history import FRAMING_TOKENS, History, Size, total, turns
from foldline._base.plan import Fold, Plan, size_of
from foldline._base.settings import Settings
from foldline._fold import edits as editing
from foldline._fold import line as lines
from foldline._fold import supplements, timing, topics
from foldline._fold.activity import record
from foldline._fold.brief import material, pins
from foldline._fold.brief.write import SMALLEST_BRIEF, write_brief
from foldline._fold.budget import PlanInputs
from foldline._fold.line import Line
from foldline._fold.lineage import cut
from foldline._fold.summaries import own
from foldline._fold.timing import Ahead
from foldline._fold.working_set import chunks

_BYTES_A_TOKEN = 6
_LEAST_BRIEF = Size(SMALLEST_BRIEF, 2 * _BYTES_A_TOKEN * SMALLEST_BRIEF)


def next_plan(history: History, before: Plan, seen: int, inputs: PlanInputs) -> Plan:
    """`before` was made for the first `seen` messages. Those are sent as they were, or folded."""
    if cut.outdates(before, inputs.lineage):
        before, seen, inputs = Plan(), 0, replace(inputs, stale_thinking=True)
    if seen < len(history):
        before = supplements.without_passages(history, before, inputs)
    plan = _first_sending(history, before, seen, inputs)
    plan = _fitted(history, plan, inputs, cut.due(history, plan, seen, inputs))
    plan = supplements.append_related(history, plan, seen, inputs)
    plan = supplements.append_files(history, plan, seen, inputs)
    return supplements.append_memory(history, plan, seen, inputs)


def nears_fold(
    history: History, plan: Plan, inputs: PlanInputs, *, turn_over: bool = False, cold: bool = False
) -> bool:
    """Whether a fold is due, or soon will be, once this request has been answered."""
    # An agent adds about this much while a model writes its notes.
    ahead = Ahead(max(inputs.tail_tokens, inputs.scope // 10), turn_over)
    inputs = replace(inputs, repeat=False, cold=cold)
    plan = supplements.without_passages(history, plan, inputs)
    return _due(history, plan, plan.size(history), inputs, ahead) is not None


def is_personal(plan: Plan) -> bool:
    """Whether a plan holds anything that a model wrote for one person."""
    return bool(plan.fold and plan.fold.personal) or any(
        edit.hidden or supplements.without_memory(edit.note) != edit.note
        for edit in plan.edits.values()
    )


def note_ahead(history: History, settings: Settings) -> None:
    """Analyse the newest round now and cache it, so that the next fold has less to do."""
    start = _newest_round(history)
    activity = record.read(history, settings, start)
    material.gather(history, activity, range(start, len(history)), start)
    for step in activity.steps:
        for effect in step.digest.effects:
            chunks.of(effect.text)
    topics.read_ahead(history.messages[start:])


def _newest_round(history: History) -> int:
    return editing.reply_at(history, history.anchor).start if history.anchor > 0 else 0


def _first_sending(history: History, plan: Plan, seen: int, inputs: PlanInputs) -> Plan:
    """Edit the messages that the model has not seen: that breaks no cache and no signature."""
    unseen = range(max(seen, plan.line), len(history))
    edits = plan.edits
    if inputs.window and (large := editing.oversized(history, unseen, inputs.largest_result)):
        newest = record.read(history, inputs.settings, _newest_round(history))
        pinned = {pin.at for pin in pins.in_results(newest, len(history), inputs.settings)}
        others = (i for i in large if i not in pinned)
        edits = editing.cut_oversized(history, edits, others, inputs.largest_result)
    return Plan(plan.fold, supplements.resupply(history, edits, unseen, plan.line, inputs))


def _fitted(history: History, plan: Plan, inputs: PlanInputs, client_cut: str | None) -> Plan:
    if client_cut and not inputs.compacting:
        at_cut = _fold(history, plan, lines.at_cut(history, inputs), client_cut, inputs)
        if at_cut and cut.is_enough(at_cut.size(history), inputs):
            return at_cut
    forced = timing.forced(size := plan.size(history), inputs) or client_cut
    if inputs.stale_thinking and _signed_turn_is_open(history, plan):
        forced = forced or "prefix changed under signed thinking"
    elif inputs.stale_thinking:
        plan = Plan(plan.fold, editing.unsign(history, plan.edits, plan.shown(history)))
        size = plan.size(history)

    why = _compacted(history, plan, inputs) or forced
    if not why:
        why = _due(history, plan, size, inputs)
        if not why or own.is_awaited(history, plan, size, inputs):
            return plan
    for line in lines.choices(history, plan, inputs):
        if folded := _fold(history, plan, line, why, inputs):
            return folded
    if not forced:
        return plan
    raise CannotFit(
        "The system prompt, the tools and the reply's reserve leave too little of the window "
        f"(about {max(inputs.room.tokens, 0):,} tokens) for even the newest message."
    )


def _compacted(history: History, plan: Plan, inputs: PlanInputs) -> str | None:
    if not inputs.compacting:
        return None
    line = next(lines.choices(history, plan, inputs))
    return (
        "compacted" if line.quoted_rounds.start > max(plan.line, len(line.live_request)) else None
    )


def _due(
    history: History, plan: Plan, size: Size, inputs: PlanInputs, ahead: Ahead | None = None
) -> str | None:
    """Why a view that fits should fold all the same."""
    crowded = size.messages > inputs.room.messages
    if inputs.repeat or (size.tokens <= inputs.brief_tokens and not crowded):
        return None
    newest = lines.newest(history, inputs)
    asked = lines.live_request(history, newest, inputs)
    if newest <= max(plan.line, 1 if crowded and asked else len(asked)):
        return None
    tail = size_of(history, plan.edits, range(newest, len(history))).tokens
    least = _usual_brief(plan, inputs) + size_of(history, plan.edits, asked).tokens
    return timing.due(
        history, plan, size, least + max(tail, inputs.tail_tokens), inputs, ahead or Ahead()
    )


def _usual_brief(plan: Plan, inputs: PlanInputs) -> int:
    pinned = plan.fold.pinned if plan.fold else 0
    return pinned + inputs.beside_pins(inputs.brief_tokens, pinned)


def _fold(history: History, plan: Plan, line: Line, why: str, inputs: PlanInputs) -> Plan | None:
    """The plan that folds at this line, or None if that view would not fit or not be valid."""
    quoted, anchor = line.quoted_rounds, history.anchor
    at = quoted.stop
    carried = lines.carried(history, at, inputs)
    kept = [*carried, *line.live_request, *range(at, len(history))]
    # With nothing to hide there is no brief, unless `max_messages` needs it to join messages.
    briefed = len(kept) < len(history) or (at > 1 and len(kept) > inputs.room.messages)
    plan = Plan(
        plan.fold,
        supplements.resupply(history, plan.edits, quoted, quoted.start, inputs),
    )
    quoted_tokens = size_of(history, plan.edits, quoted).tokens
    wanted = cut.brief_tokens(history, at, inputs) + quoted_tokens * 11 // 10 if briefed else 0

    # Drop earlier cuts of the live request: it goes verbatim whenever it fits.
    edits = {i: plan.edits[i] for i in plan.edits.keys() & set(kept) - set(line.live_request)}
    edits = supplements.resupply(history, edits, kept, at, inputs)
    new_prefix = briefed or plan.fold or inputs.stale_thinking
    if new_prefix:
        edits = editing.unsign(history, edits, kept)
    room = inputs.room.less(_LEAST_BRIEF) if briefed else inputs.room
    # Reserve room for the rounds that the brief quotes.
    room = room.less(Size(min(quoted_tokens, room.tokens // 8)))
    wish = Size(min(wanted, room.tokens // 5), min(wanted * _BYTES_A_TOKEN, room.bytes // 5))
    if briefed and size_of(history, edits, kept).within(room):
        # Results that only just fit would leave the brief no room even for the user's words.
        tighter = room.less(Size(min(wanted, room.tokens // 8)))
        edits = editing.squeeze(history, edits, kept, tighter, Size(), False) or edits
    squeezed = editing.squeeze(history, edits, kept, room, wish, line.may_cut_request)
    if squeezed is None:
        return None

    # Signed thinking is invalid after any change, and an open turn may not drop its thinking.
    changes = (i for i in kept if new_prefix or squeezed.get(i) != plan.edits.get(i))
    changed = next(changes, len(history))
    if max(changed, at) <= anchor and _signed_turn_is_open(history, plan):
        return None
    edits = editing.unsign(history, squeezed, (i for i in kept if i >= changed))
    if not briefed:
        return Plan(None, edits)

    spare = inputs.room.less(size_of(history, edits, kept))
    attached, extra = _unseen_attachments(history, line, spare.less(_LEAST_BRIEF))
    spare = spare.less(extra)
    most = min(spare.tokens, spare.bytes // _BYTES_A_TOKEN)
    told = inputs.lineage.quotable(history)
    while most > 0:
        brief = write_brief(told, plan, quoted, line.live_request, min(wanted, most), most, inputs)
        if (size := _brief_size(brief.parts)).within(spare):
            recalled = any(plan.edits[i].hidden for i in quoted if i in plan.edits)
            fold = Fold(
                line=at,
                brief=brief.parts,
                stable=brief.stable,
                request=line.live_request,
                carried=carried,
                size=total([size, extra]),
                # A history that goes on without the client's cut must not find this fold.
                reach=max(anchor, at - 1, inputs.least_line),
                why=why,
                omits=inputs.lineage.in_doubt,
                attached=attached,
                pinned=brief.pinned,
                cut_pins=brief.cut_pins,
                summarised=tuple((span.start, span.stop) for span in brief.summarised),
                personal=bool(brief.summarised or recalled or inputs.memory_text()),
            )
            return Plan(fold, edits)
        # The brief is budgeted in tokens, and broke the byte limit: try a smaller one.
        most = min(most, size.tokens) * 3 // 4
    return None


def _brief_size(brief: tuple[str, ...]) -> Size:
    frames = len(brief) + 1
    tokens = sum(tokenizer.count_each(list(brief))) + FRAMING_TOKENS * frames
    return Size(tokens, len(jsonutil.dumps(brief)) + 96 * frames, messages=1)


def _unseen_attachments(history: History, line: Line, room: Size) -> tuple[tuple[int, ...], Size]:
    """The newest quoted messages whose attachments fit, and the size of those."""
    chosen, used = [], Size()
    for i in reversed(line.quoted_rounds):
        if i > history.anchor and history.messages[i].attachments:
            more = total([used, editing.attachments_size(history, i)])
            if more.within(room):
                chosen.append(i)
                used = more
    return tuple(reversed(chosen)), used


def _signed_turn_is_open(history: History, plan: Plan) -> bool:
    """The last reply made calls or paused, and signed thinking from its turn is sent."""
    anchor, messages = history.anchor, history.messages
    after = {message.role for message in messages[anchor + 1 :]}
    if anchor < plan.line or ("user" in after and "tool" not in after):
        return False
    turn = range(max(turns(messages[: anchor + 1])[-1].start, plan.line), anchor + 1)
    return any(editing.is_signed(history, plan.edits, i) for i in turn)
