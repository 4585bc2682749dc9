"""Record each call's cost. The work is proportional to what is new in the call."""

from array import array
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter, eq

from cachetools import LRUCache

from foldline._base import forking, jsonutil, people, tokenizer
from foldline._base.jsonutil import Json
from foldline._base.plan import size_of
from foldline._base.prices import Prices
from foldline._engine import folders
from foldline._engine.billing import alone, bill
from foldline._engine.billing.bill import Bill, Prompt, columns
from foldline._engine.billing.clients import Frame, SubagentFinder, frame_change, read_frame
from foldline._engine.models.agents import user_agent
from foldline._engine.models.limits import Models
from foldline._engine.types import FailedCall, HelperCall, ModelCall, Prepared
from foldline._store import Store, calls
from foldline._store.calls import CallWriter, EarlierCall
from foldline._store.codec import to_name, to_text
from foldline._wire.request import Request

_SETUP_LENGTH = 8
_NAME_LENGTH = 100
_UPSTREAM: Json = {"cause": "upstream"}
_tokens_of = attrgetter("tokens")


class Recorder:
    def __init__(self, store: Store, models: Models) -> None:
        self._store, self._models = store, models
        # The working folder of a client that does not state one, where the process knows it.
        self.folder: str | None = None
        self._lock = forking.lock()
        self._frames: LRUCache[str, Frame] = LRUCache(64)
        # By conversation: the hash of each part of the brief that it last sent.
        self._briefs: LRUCache[str, list[int]] = LRUCache(1000)
        # By conversation: the hash of each point that its client last sent, if not the whole one.
        self._sent: LRUCache[str, Sequence[int]] = LRUCache(1000)
        self._subagents = SubagentFinder()

    def __call__(self, call: ModelCall | HelperCall) -> None:
        if isinstance(call, HelperCall):
            self._record_helper_call(call, self._models.prices(call.model))
        # A view that was sent while the store was failing belongs to no conversation.
        elif call.prepared.conversation:
            self._record_model_call(call, self._models.prices(call.request.model))

    def failed(self, call: FailedCall) -> None:
        """Give a call a row that no bill counts, and that no later call is compared with."""
        request, prepared = call.request, call.prepared
        with calls.writing(self._store) as rows:
            id = prepared.conversation if prepared else rows.store_unsent(request, call.time)
            if rows.parent_of(id) is None:
                return
            rows.label(id, call.agent)
            with self._lock:
                sent = self._sent_tokens(request)
            counted = prepared.budget.counted if prepared else int
            rows.add(
                **_view_columns(rows, request, prepared),
                conversation=id,
                time=call.time,
                kind="failed",
                measured=0,
                output=0,
                error=to_text({"status": call.status, "message": call.message}),
                **Bill(counted(prepared.size.tokens) if prepared else 0)._asdict(),
                **columns("plain", Bill(counted(sent))),
            )

    def _record_helper_call(self, work: HelperCall, prices: Prices) -> None:
        sent = bill.with_output(work.usage, prices)
        with calls.writing(self._store) as rows:
            if rows.parent_of(work.conversation) is not None:
                rows.add(
                    conversation=work.conversation,
                    time=work.time,
                    seconds=work.seconds,
                    kind=work.kind,
                    model=to_name(work.model[:_NAME_LENGTH]),
                    measured=int(not work.estimated),
                    output=work.usage.output,
                    price=prices.input_price,
                    **sent._asdict(),
                    **columns("plain", Bill()),
                )

    def _record_model_call(self, call: ModelCall, prices: Prices) -> None:
        request, prepared, history = call.request, call.prepared, call.request.history
        conversation = prepared.conversation
        model, setup = to_name(request.model[:_NAME_LENGTH]), request.frame[:_SETUP_LENGTH]
        with calls.writing(self._store) as rows:
            if not (recent := rows.recent(conversation)):
                if (parent := rows.parent_of(conversation)) is None:
                    return
                rows.label(conversation, call.agent)
                recent = rows.recent(parent) if parent and history.anchor >= 0 else []
            alike = (each for each in recent if (each.model, each.setup) == (model, setup))
            earlier = next(alike, recent[0] if recent else None)
            shared = rows.shared_length(history, earlier) if earlier else 0

            # This call is the first to send a fold made by a failed request or a user's command.
            if prepared.plan.line > (earlier.line if earlier else 0):
                call = replace(call, prepared=replace(prepared, folded=True))
            with self._lock:
                broke = self._cache_break(call, earlier, model, shared)
                plain, view = self._prompts(call, earlier, shared, broke)
                since = earlier.time if earlier else call.time
                links = self._subagents.links(conversation, request, shared, since, call.time)
                folder = folders.folder_of(self._frame(request).system, request, self.folder)
            if folder:
                rows.add_project(folder, conversation, history, call.time)
            bills, lost = _bills(call, earlier, shared, plain, view, prices)
            broke = broke or lost
            rows.add(
                **_view_columns(rows, request, prepared),
                conversation=conversation,
                time=call.time,
                kind=call.kind,
                measured=int(call.usage is not None),
                output=call.usage.output if call.usage else 0,
                fold=_fold_reason(call.prepared),
                report=prepared.report or None,
                broke=to_text(broke) if broke else None,
                price=prices.input_price,
                **bills | call.bills,
            )
            for parent, child in links:
                rows.link(parent, child)

    def _frame(self, request: Request) -> Frame:
        setup = request.frame[:_SETUP_LENGTH]
        if setup not in self._frames:
            self._frames[setup] = read_frame(request)
        return self._frames[setup]

    def _sent_tokens(self, request: Request) -> int:
        """Without Foldline the model would read what the client sent, and not the whole history."""
        lineage = request.lineage
        sent = lineage.tokens - lineage.beside or sum(map(_tokens_of, request.history.sizes))
        return request.fixed.tokens - self._frame(request).declared + sent

    def _cache_break(
        self, call: ModelCall, earlier: EarlierCall | None, model: str, shared: int
    ) -> Json:
        """What the client changed in the prefix that it had sent before."""
        if earlier is None:
            return {}
        if earlier.model != model:
            return {"cause": "model", "was": earlier.model}
        if not call.request.frame.startswith(earlier.setup):
            if call.request.history.anchor < 0 and len(call.request.history) < earlier.length:
                # This is a new conversation with the same opening as the old one.
                return {"cause": "anew"}
            was, now = self._frames.get(earlier.setup), self._frame(call.request)
            return frame_change(was, now, quote=bool(was and _may_quote(call, earlier, was)))
        if shared < earlier.length:
            # An edited message is followed by old replies; a rewind drops them.
            cause = "message" if call.request.history.anchor > shared else "branch"
            return {"cause": cause, "index": shared, "call": earlier.id}
        return {}

    def _prompts(
        self, call: ModelCall, earlier: EarlierCall | None, shared: int, broke: Json
    ) -> tuple[Prompt, Prompt]:
        """The sizes of the history and of the view, each with its uncacheable part."""
        history, fixed, prepared = call.request.history, call.request.fixed.tokens, call.prepared
        whole, size, plan = self._sent_tokens(call.request), prepared.size.tokens, prepared.plan
        unchanged, changed = self._unchanged_brief_tokens(call), self._changed_tokens(call, shared)
        if earlier is None or (broke and "index" not in broke):
            return Prompt(whole, whole), Prompt(size, size)
        if prepared.folded or (shared < plan.line and shared < earlier.length):
            fresh = size - fixed - unchanged
        elif call.kind == "recall":
            fresh = max(size - round(earlier.prompt / prepared.budget.scale), 0)
        else:
            fresh = size_of(history, plan.edits, range(shared, len(history))).tokens
        new = max(sum(map(_tokens_of, history.sizes[shared:])), changed)
        return Prompt(whole, min(new, whole)), Prompt(size, fresh)

    def _changed_tokens(self, call: ModelCall, shared: int) -> int:
        """A client that trims or blanks messages would break its own cache from there on."""
        sent, conversation = call.request.unlinked, call.prepared.conversation
        lineage, before = call.request.lineage, self._sent.get(conversation)
        self._sent[conversation] = now = array("q", map(hash, sent.history.points if sent else ()))
        # A note that only moves is in the view too, and breaks both caches alike.
        if not sent or before is None or (lineage.asides and not lineage.cut):
            return 0
        before = before or [*map(hash, call.request.history.points[:shared])]
        same = sum(map(eq, before, now))
        return sum(map(_tokens_of, sent.history.sizes[same:]))

    def _unchanged_brief_tokens(self, call: ModelCall) -> int:
        """The length of the prefix that a new brief shares with the previous one."""
        prepared = call.prepared
        if not prepared.folded or not prepared.plan.fold:
            return 0
        parts, before = prepared.plan.fold.brief, self._briefs.get(prepared.conversation, [])
        self._briefs[prepared.conversation] = now = list(map(hash, parts))
        same = next((i for i, key in enumerate(now) if before[i : i + 1] != [key]), len(now))
        return sum(tokenizer.count_each(list(parts[:same])))


def _view_columns(rows: CallWriter, request: Request, prepared: Prepared | None) -> Json:
    """The columns that say which history a call had, and which view."""
    point = request.history.points[-1]
    row = {
        "model": to_name(request.model[:_NAME_LENGTH]),
        "setup": request.frame[:_SETUP_LENGTH],
        "point": point,
        "length": len(request.history),
        "seconds": prepared.seconds if prepared else 0,
    }
    if prepared:
        row["decisions"] = rows.decisions(point, request.frame, prepared.budget.reserve)
        row |= {"window_tokens": prepared.budget.window, "line": prepared.plan.line}
        lead, withheld = request.lineage.lead, request.lineage.withheld
        if lead or withheld:
            left_out = withheld.intersection(prepared.plan.shown(request.history))
            row["lineage"] = to_text({"lead": lead, "withheld": sorted(left_out)})
    return row


def _may_quote(call: ModelCall, earlier: EarlierCall, was: Frame) -> bool:
    """Quote only this conversation's own prompts, since another's would outlive its `forget`."""
    history = call.request.history
    if earlier.conversation != call.prepared.conversation or history.anchor < 0:
        return False
    if any(each.role == "user" for each in history.messages[earlier.length : history.anchor]):
        return False  # The earlier call was of a shorter history with the same opening.
    by_prompt = call.request.person.startswith(people.PROMPT)
    return not by_prompt or was.person == call.request.person


def _bills(
    call: ModelCall,
    earlier: EarlierCall | None,
    shared: int,
    plain: Prompt,
    view: Prompt,
    prices: Prices,
) -> tuple[Json, Json]:
    """The columns of the three bills, and the reason for a miss that is not due to the client."""
    usage, folded, scale = call.usage, call.prepared.folded, call.prepared.budget.scale
    idle = call.time - earlier.time if earlier else 0
    asked = call.request.wire.cache_lifetime(call.request.body) or 0
    expired = prices.cache_lifetime is not None and idle > max(prices.cache_lifetime, asked)
    prices, warm, blind = bill.as_written(prices, usage, asked), not expired, False
    if usage is not None:
        # A fold changes the prefix, so judge by the previous call whether the cache was warm.
        blind = folded or bool(call.prepared.plan.fold and bill.too_short(view, usage))
        silent = bool(earlier and jsonutil.parsed(earlier.broke or "") == _UPSTREAM)
        warm = not (expired or silent) if blind else not bill.missed(view, usage)
        scale = max(usage.prompt, 1) / max(view.tokens, 1)
    basis = bill.Basis(view, usage, prices, scale, warm, blind)
    sent, priced = basis.paid, basis.priced

    name, window = user_agent(call.request) or call.agent, call.prepared.budget.window
    agent = alone.compactor(name, window, call.request.sender.long_context)
    step, event = _alone(call, earlier, shared, agent, plain, scale)
    whole, without = Bill() if call.kind == "recall" else priced(plain), priced(step.prompt)
    if call.kind == "recall" or event == "repair":
        # Bill the previous round's output too: it asked for what the agent alone still had.
        sent, without = sent.plus(earlier.output * prices.output if earlier else 0), Bill()
    elif step.read:
        without = without.plus(agent.cost(round(step.read * scale), warm, prices))
    lost = {} if warm else {"cause": "expired", "idle": round(idle)} if expired else _UPSTREAM
    bills = sent._asdict() | columns("plain", whole) | columns("alone", without)
    return bills | columns("alone", step.state) | {"alone_event": event}, lost


def _alone(
    call: ModelCall,
    earlier: EarlierCall | None,
    shared: int,
    agent: alone.Compactor,
    plain: Prompt,
    scale: float,
) -> tuple[alone.Step, str | None]:
    """The call as the agent alone would make it, and whether it is a compaction or a repair."""
    history, cut = call.request.history, call.request.lineage.cut
    state = alone.State(earlier.alone_line, earlier.alone_spared) if earlier else alone.State()
    start, newest = cut.stop if cut else 0, max(history.anchor, 0)
    # A rewind to before its summary, or the client's own cut after it, voids that state.
    if shared < state.line or start > state.line or not newest:
        state = alone.State()
    if call.kind == "recall":
        return alone.Step(plain, state), None
    sizes = list(map(_tokens_of, history.sizes))
    held = max(state.line, start)
    if 0 < shared <= newest and alone.is_repair(history, held, call.prepared.plan.line):
        return alone.Step(
            plain, state._replace(spared=state.spared + sum(sizes[newest:]))
        ), "repair"
    step = alone.step(agent, sizes, plain, state, start=start, newest=newest, scale=scale)
    return step, "compaction" if step.read else None


def _fold_reason(prepared: Prepared) -> str | None:
    if not prepared.folded:
        return None
    return prepared.plan.fold.why if prepared.plan.fold else "cut to fit"
