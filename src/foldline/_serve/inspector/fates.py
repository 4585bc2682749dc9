"""What became of each message of a history in its view, and why."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from foldline._base.history import History, Message, original, rounds
from foldline._base.jsonutil import Json
from foldline._base.markup import one_line
from foldline._base.plan import Edit, Fold, Hidden, Plan
from foldline._fold.activity.effects import is_unchanged_notice
from foldline._serve.inspector import brief
from foldline._wire.base import Wire

_LINE, _PREVIEW, _EDITED = 140, 500, 50_000
_AS_IT_CAME = "Sent as it came."
# The fullest form first.
FOLDED = {
    "quoted": "Folded. The brief quotes it, whole or in part.",
    "summarised": "Folded. The brief has a model's summary of it, and may have a digest.",
    "digested": "Folded. The brief has some lines of it, chosen by code.",
    "hidden": "Folded, and not in the brief. The model can recall it.",
}


class Fate(NamedTuple):
    name: str
    why: str
    # What the view holds of the message, each text with its label in the brief.
    texts: tuple[tuple[str, str], ...] = ()


_WITHHELD = Fate("hidden", "The client had stopped sending it, so it was left out.")


def shown(plan: Plan, call: Json) -> set[int]:
    """The indexes of the messages that a call's view held."""
    lineage = call["lineage"] or {"lead": 0, "withheld": ()}
    kept = (*plan.fold.carried, *plan.fold.request) if plan.fold else ()
    indexes = {*range(lineage["lead"]), *kept, *range(plan.line, call["length"])}
    return indexes.difference(lineage["withheld"])


def of(wire: Wire, history: History, plan: Plan, call: Json) -> list[Json]:
    in_view, names = shown(plan, call), _tool_names(history)
    mentions = _mentions(history, plan.fold) if plan.fold else {}
    rows = []
    for i, message in enumerate(history.messages):
        text, tokens = original(message), history.sizes[i].tokens
        row: Json = {"role": message.role, "tokens": tokens, "characters": len(text)}
        row["tools"] = [names.get(result.call_id, "") for result in message.results[:3]]
        row["text"] = text[:_PREVIEW] if i in in_view else one_line(text, _LINE)
        if i in in_view:
            fate = _sent(wire, history, plan, i, call["window_tokens"])
        else:
            fate = _folded(mentions[i]) if i < plan.line else _WITHHELD
        if i in in_view and (edit := plan.edits.get(i)):
            _, sent = fate.texts[0]
            row |= {"sent": sent[:_EDITED], "sent_characters": len(sent)}
            row["sent_tokens"] = edit.size.tokens
        rows.append(row | {"fate": fate.name, "why": fate.why})
    return rows


def of_one(wire: Wire, history: History, plan: Plan, index: int, call: Json) -> Fate:
    if index in shown(plan, call):
        return _sent(wire, history, plan, index, call["window_tokens"])
    if not plan.fold or index >= plan.line:
        return _WITHHELD
    return _folded(_mentions(history, plan.fold)[index])


def hidden_rounds(wire: Wire, hidden: Hidden, count: int | None = None) -> list[Message]:
    """The messages of a reply's first `count` rounds, which is all that a call within it had."""
    messages = [wire.read(item) for item in (*hidden.items, *hidden.answers)]
    return messages[: rounds(messages)[:count][-1].stop]


def _mentions(history: History, fold: Fold) -> dict[int, list[brief.Mention]]:
    found = defaultdict(list)
    for mention in brief.mentions("".join(fold.brief)):
        for i in mention.span[: fold.line]:
            found[i].append(mention)
    # A digest is labelled with the result's handle, but covers the tool call too.
    for span in rounds(history.messages[: fold.line]):
        results = [each for i in span[1:] for each in found[i] if each.fate != "summarised"]
        for i in span:
            if history.messages[i].calls and all(each.fate == "summarised" for each in found[i]):
                found[i] += [each._replace(fate="digested") for each in results]
    return found


def _folded(mentions: list[brief.Mention]) -> Fate:
    ordered = sorted(mentions, key=lambda each: list(FOLDED).index(each.fate))
    name = ordered[0].fate if ordered else "hidden"
    return Fate(name, FOLDED[name], tuple((each.label, each.text) for each in ordered))


def _sent(wire: Wire, history: History, plan: Plan, index: int, window: int | None) -> Fate:
    message = history.messages[index]
    if edit := plan.edits.get(index):
        return _edited(wire, message, edit, history.sizes[index].tokens, window)
    return Fate("kept", _kept(index, plan.fold), (("", original(message)),))


def _kept(index: int, fold: Fold | None) -> str:
    if fold and index in fold.request:
        return "The live request outlasts a fold, and follows the brief."
    if fold and index in fold.carried:
        return "No brief can stand for it, so it outlasts every fold."
    if fold and index < fold.line:
        return "The client keeps it as it trims, so it goes before the brief."
    return _AS_IT_CAME


def _edited(wire: Wire, message: Message, edit: Edit, tokens: int, window: int | None) -> Fate:
    sent = wire.read(wire.edit(message.raw, edit))
    text = original(replace(sent, reasoning="") if edit.unsigned else sent)
    resupplied = any(is_unchanged_notice(result.text) for result in message.results)
    cut = bool(edit.texts and not resupplied)
    oversized = message.role == "tool" and window and tokens > window // 4
    reasons = [
        (cut and oversized, "It took over a quarter of the window, so it was cut."),
        (cut and not oversized, "It was cut so that the view would fit."),
        (edit.texts and resupplied, "It points at a read that is folded, so that text was added."),
        (edit.detached, "Some of its images or files did not fit."),
        (edit.images, "Its images were made smaller, or fetched."),
        (edit.note and not edit.detached, "Foldline added text after it."),
        (edit.unsigned, "Its thinking was signed over another prefix, so that was left out."),
        (edit.hidden, "The recall rounds behind this reply were put back."),
    ]
    if edit.hidden:
        text = f"[recalled]\n{edit.hidden.recalled}\n[end of what was recalled]\n{text}"
    why = " ".join(why for holds, why in reasons if holds)
    name = "cut" if cut or edit.detached else "edited" if why else "kept"
    return Fate(name, why or _AS_IT_CAME, (("", text),))


def _tool_names(history: History) -> dict[str, str]:
    return {call.id: call.name[:40] for message in history.messages for call in message.calls}
