"""One message through every call of its conversation: in what form the model had it, and why."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from foldline._base import jsonutil
from foldline._base.errors import NotFound
from foldline._base.history import History, Message, handle, original
from foldline._base.jsonutil import Json, as_dict, as_text
from foldline._base.markup import one_line
from foldline._base.plan import Edit, Plan
from foldline._engine import Core
from foldline._fold.supplements import without_memory
from foldline._serve.inspector import brief, fates
from foldline._serve.inspector.conversation import describe, history_up_to
from foldline._serve.inspector.query import Query
from foldline._serve.inspector.words import Words
from foldline._store import Store, lives
from foldline._store.calls import calls_of
from foldline._wire.base import RECALL_NAMES, Wire

_EXCERPT, _MOST_EXCERPTS = 400, 4
_ABSENT = fates.Fate("absent", "The client did not send it: it changed it, or went back.")
_FAILED = fates.Fate("failed", "The call was refused, or broke off.")


class Return(NamedTuple):
    """Some of the message, brought back into a view."""

    # "recalled" by the model, or "added" by Foldline to a newer message.
    kind: str
    how: str
    text: str


def life(core: Core, query: Query) -> Json:
    """`point` tells apart the messages that one handle names on different branches."""
    store, id, words = core.store, query.text("id"), Words(query.text("q"))
    name = query.text("handle")
    index = int(name[1:]) - 1 if re.fullmatch("m[0-9]{1,9}", name) else -1
    head = describe(store, id)["head"]
    wire, history, times = history_up_to(store, head)
    if (point := query.text("point") or head) not in history.points:
        wire, history, times = history_up_to(store, point)
    if not 0 <= index < len(history):
        raise NotFound(f"There is no message {name[:40]}; they run from m1 to m{len(history)}.")
    message = history.messages[index]
    return {
        "handle": handle(index),
        "point": history.points[index],
        "role": message.role,
        "tokens": history.sizes[index].tokens,
        "time": times[index],
        "excerpt": words.excerpt(original(message), _EXCERPT),
        "stages": _stages(store, id, _Follower(wire, history, index, words)),
    }


def _stages(store: Store, conversation: str, follower: "_Follower") -> list[Json]:
    """The runs of calls that had the message in one form, from the first that sent it."""
    calls = [row for row in calls_of(store, conversation) if row["point"]]
    plans = lives.plans_by_call(store, conversation)
    held_at = lives.held_by_point(store, conversation, follower.keys)
    asked = store.hidden_at([call["point"] for call in calls if call["kind"] == "recall"])
    stages: list[Json] = []
    last: Json = {}
    round = 0
    for number, call in enumerate(calls, 1):
        round = round + 1 if call["kind"] == "recall" else 0
        held = held_at.get(call["point"], ())
        if not stages and follower.index not in held:
            continue
        if call["error"]:
            # A retry would split a stage in two, and tell nothing.
            form = last or follower.described(_FAILED, [])
        elif follower.index in held:
            pending = [each for (at, _), each in asked.items() if round and at == call["point"]]
            made = [m for each in pending for m in fates.hidden_rounds(follower.wire, each, round)]
            form = follower.form(call, plans[call["id"]], held, made)
        else:
            form = follower.described(_ABSENT, [])
        if form != last:
            stages.append({"first": number, "fold": call["fold"], **form})
        stages[-1]["last"], last = number, form
    return stages


class _Follower:
    """Finds one message in many views. What views share, such as a brief, is read once."""

    def __init__(self, wire: Wire, history: History, index: int, words: Words) -> None:
        self.wire, self._history, self._words = wire, history, words
        self._has_words = cache(lambda text: words.all_in([text]))
        # The message, and the others that hold the words.
        texts = enumerate(map(original, history.messages)) if words.terms else ()
        repeats = [i for i, text in texts if words.all_in([text])]
        self.index, self.keys = index, {i: history.keys[i] for i in (index, *repeats)}
        # With the library or MCP, `recall` is the client's own tool, and is in the history.
        self._recalled = list(_recalls(history.messages, index))
        self._by_edit: dict[int | None, list[Return]] = {}
        self._forms: dict[object, Json] = {}

    def form(self, call: Json, plan: Plan, held: Sequence[int], pending: list[Message]) -> Json:
        """`held` says which of `keys` the call had, and `pending` holds its hidden rounds."""
        shown = fates.shown(plan, call)
        edits = [edit for i, edit in plan.edits.items() if i in shown]
        back = [each for i, each in self._recalled if i in shown]
        back += [each for edit in edits for each in self._brought_by(edit)]
        back += [each for _, each in _recalls(pending, self.index)]
        own = plan.edits.get(self.index)
        key = plan.fold and plan.fold.id, self.index in shown, own and own.id, *back
        if key not in self._forms:
            fate = fates.of_one(self.wire, self._history, plan, self.index, call)
            self._forms[key] = self.described(fate, list(dict.fromkeys(back)))
        if (form := self._forms[key])["found"] != "gone":
            return form
        others = shown.intersection(held) - {self.index}
        texts = [*(plan.fold.brief if plan.fold else ()), *map(original, pending)]
        for edit in edits:
            texts += [*edit.texts.values(), edit.note, edit.hidden.recalled if edit.hidden else ""]
        uncut = any(i not in plan.edits or not plan.edits[i].texts for i in others)
        return form | {"found": "elsewhere"} if uncut or any(map(self._has_words, texts)) else form

    def described(self, fate: fates.Fate, back: list[Return]) -> Json:
        words = self._words
        texts = [*(text for _, text in fate.texts), *(each.text for each in back)]
        found = None
        if words.terms and fate not in (_ABSENT, _FAILED):
            found = "here" if words.all_in(texts) else "gone"
        held = sorted(fate.texts, key=lambda each: not words.all_in([each[1]]))[:_MOST_EXCERPTS]
        return {
            "fate": fate.name,
            "why": fate.why,
            "found": found,
            "texts": [{"label": n, "parts": words.excerpt(text, _EXCERPT)} for n, text in held],
            "back": [
                {"kind": kind, "how": how, "parts": words.excerpt(text, _EXCERPT)}
                for kind, how, text in back
            ],
        }

    def _brought_by(self, edit: Edit) -> list[Return]:
        if edit.id not in self._by_edit:
            hidden = fates.hidden_rounds(self.wire, edit.hidden) if edit.hidden else []
            found = [each for _, each in _recalls(hidden, self.index)]
            if text := _quoted(without_memory(edit.note), self.index):
                found.append(Return("added", "Foldline added it after a newer message.", text))
            self._by_edit[edit.id] = found
        return self._by_edit[edit.id]


def _recalls(messages: Sequence[Message], index: int) -> Iterator[tuple[int, Return]]:
    """The results of `recall` that hold some of a message, each with its own position."""
    name, asked = handle(index), {}
    for at, message in enumerate(messages):
        for call in message.calls:
            # An MCP client puts the server's name before the tool's.
            ours = call.name.endswith(RECALL_NAMES)
            asked[call.id] = as_dict(jsonutil.parsed(call.arguments)) if ours else {}
        for result in message.results:
            if not (arguments := asked.get(result.call_id)) or arguments.get("conversation"):
                continue
            if not (wanted := str(arguments.get("handle") or "").strip()):
                how = f"a search for “{one_line(as_text(arguments.get('query')), 80)}”"
                text = _quoted(result.text, index)
            elif re.fullmatch(rf"m?{index + 1}(\.i?\d+)?", wanted, re.IGNORECASE):
                how, text = "its handle", result.text
            else:
                # A span's messages each open with their handle and role.
                how = f"the span {one_line(wanted, 40)}"
                own = re.search(rf"(?ms)^\[{name} \w+\]\n(.*?)(?=^\[m\d+ \w+\]$|\Z)", result.text)
                text = own[1] if own and re.search("[-–]", wanted) else ""
            if text:
                yield at, Return("recalled", f"The model recalled it by {how}.", text)


def _quoted(passages: str, index: int) -> str:
    return "\n…\n".join(each.text for each in brief.mentions(passages) if index in each.span)
