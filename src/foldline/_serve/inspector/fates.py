"""What became of each message of a history in its view, and why."""

import re
from collections.abc import Iterator
from dataclasses import replace

from foldline._base.history import History, Message, original, rounds
from foldline._base.jsonutil import Json
from foldline._base.markup import one_line
from foldline._base.plan import Edit, Fold, Plan
from foldline._fold.activity.effects import is_unchanged_notice
from foldline._wire.base import Wire

_LINE, _PREVIEW, _EDITED = 140, 500, 50_000
_FENCED = re.compile(r"^(`{3,})([^`\n]*)\n(.*?)\n\1$", re.MULTILINE | re.DOTALL)
_HANDLE = re.compile(r"(?<!\S)m(\d{1,9})\b(?!-m)")
_OPENING = re.compile(r"^m(\d{1,9})(?:\.\d+)? ", re.MULTILINE)
# Blocks with these labels hold digests, each line with the handles that it covers.
_DIGESTS = ("data", "work", "outcome")
_SUMMARY = re.compile(r"(?:notes on|steps of|reasoning in) m(\d{1,9})(?:-m(\d{1,9}))?")
_AS_IT_CAME = "Sent as it came."

Fate = tuple[str, str]

_HIDDEN = "hidden", "Folded, and not in the brief. The model can recall it."
_DIGESTED = "digested", "Folded. The brief has some lines of it, chosen by code."
_SUMMARISED = "summarised", "Folded. The brief has a model's summary of it, and may have a digest."
_QUOTED = "quoted", "Folded. The brief quotes it, whole or in part."


def of(wire: Wire, history: History, plan: Plan, window: int | None) -> list[Json]:
    shown, names = set(plan.shown(history)), _tool_names(history)
    folded = _in_brief(history, plan.fold) if plan.fold else {}
    rows = []
    for i, message in enumerate(history.messages):
        text, tokens = original(message), history.sizes[i].tokens
        row: Json = {"role": message.role, "tokens": tokens, "characters": len(text)}
        row["tools"] = [names.get(result.call_id, "") for result in message.results[:3]]
        if i not in shown:
            row["fate"], row["why"] = folded.get(i, _HIDDEN)
            row["text"] = one_line(text, _LINE)
        elif edit := plan.edits.get(i):
            row |= {"text": text[:_PREVIEW]} | _edited(wire, message, edit, tokens, window)
        else:
            row |= {"text": text[:_PREVIEW], "fate": "kept", "why": _kept(i, plan.fold)}
        rows.append(row)
    return rows


def pieces(brief: str) -> list[Json]:
    """Split a brief into plain text and fenced quotes. Only the quotes have a label."""
    found: list[Json] = []
    end = 0
    for match in _FENCED.finditer(brief):
        found += [{"text": brief[end : match.start()]}, {"label": match[2], "text": match[3]}]
        end = match.end()
    found.append({"text": brief[end:]})
    return [piece for piece in found if piece["text"].strip()]


def _in_brief(history: History, fold: Fold) -> dict[int, Fate]:
    """The fullest form in which the brief holds each message."""
    found = sorted(
        _mentions(fold), key=lambda each: [_DIGESTED, _SUMMARISED, _QUOTED].index(each[1])
    )
    fates = dict(found)
    # A digest is labelled with the result's handle, but covers the tool call too.
    for span in rounds(history.messages[: fold.line]):
        if any(fates.get(i) in (_DIGESTED, _QUOTED) for i in span[1:]):
            fates |= {i: _DIGESTED for i in span if history.messages[i].calls and i not in fates}
    return fates


def _mentions(fold: Fold) -> Iterator[tuple[int, Fate]]:
    for piece in pieces("".join(fold.brief)):
        label = piece.get("label", "")
        if told := _SUMMARY.fullmatch(label):
            span = range(int(told[1]) - 1, min(int(told[2] or told[1]), fold.line))
            yield from ((i, _SUMMARISED) for i in span)
        elif label in _DIGESTS:
            yield from ((int(n) - 1, _DIGESTED) for n in _OPENING.findall(piece["text"]))
        else:
            # A file's label also names the call that may have changed it, which is not quoted.
            named = _HANDLE.findall(label.partition(", may be stale")[0])
            yield from ((int(n) - 1, _QUOTED) for n in named)


def _kept(index: int, fold: Fold | None) -> str:
    if fold and index in fold.request:
        return "The live request outlasts a fold, and follows the brief."
    if fold and index in fold.carried:
        return "No brief can stand for it, so it outlasts every fold."
    return _AS_IT_CAME


def _edited(wire: Wire, message: Message, edit: Edit, tokens: int, window: int | None) -> Json:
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
    return {
        "fate": "cut" if cut or edit.detached else "edited" if why else "kept",
        "why": why or _AS_IT_CAME,
        "sent": text[:_EDITED],
        "sent_characters": len(text),
        "sent_tokens": edit.size.tokens,
    }


def _tool_names(history: History) -> dict[str, str]:
    return {call.id: call.name[:40] for message in history.messages for call in message.calls}
