"""The part of a brief that lists the folded images, each with its handle and its caption."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from foldline._base import jsonutil, tokenizer
from foldline._base.history import FRAMING_TOKENS, History, Size, image_handle, images_in, total
from foldline._base.markup import label, one_line, section
from foldline._base.plan import Fold, Plan
from foldline._fold.budget import PlanInputs

Place = tuple[int, int]

_LARGEST = 2000
_LEAST_A_LINE = 12
_CALL_WIDTH = 60
_PART_BYTES = 96


def folded(history: History, fold: Fold) -> list[Place]:
    """The images that a fold hides."""
    sent = {*fold.request, *fold.carried, *fold.attached}
    return images_in(history.messages, (i for i in range(fold.line) if i not in sent))


def budget(inputs: PlanInputs) -> int:
    return min(inputs.scope // 12, _LARGEST)


def listable(places: Sequence[Place], inputs: PlanInputs) -> Sequence[Place]:
    """The newest, as many as could get a line."""
    return places[max(len(places) - budget(inputs) // _LEAST_A_LINE, 0) :]


def added(
    history: History,
    plan: Plan,
    captions: Mapping[Place, str],
    inputs: PlanInputs,
    recall: str | None,
) -> Plan:
    """A new fold's plan with the list in its brief, in room that the fold has left free."""
    assert plan.fold
    fold, size = plan.fold, plan.size(history)
    tokens = min(budget(inputs), (inputs.high - size.tokens) // 3)
    text = _written(history, folded(history, fold), captions, tokens, recall)
    extra = Size(tokenizer.count(text) + FRAMING_TOKENS, len(jsonutil.dumps(text)) + _PART_BYTES)
    if not text or not total([size, extra]).within(inputs.room):
        return plan
    # The last part ends the brief.
    brief = (*fold.brief[:-1], text, *fold.brief[-1:])
    return Plan(replace(fold, brief=brief, size=total([fold.size, extra])), plan.edits)


def _written(
    history: History,
    places: Sequence[Place],
    captions: Mapping[Place, str],
    tokens: int,
    recall: str | None,
) -> str:
    title = "Folded images" + (f": `{recall}` with a handle shows one again" if recall else "")
    tokens -= tokenizer.count(section(title, [f"and {len(places)} earlier, from m000.i00"]))
    lines: list[str] = []
    for place in reversed(places):
        line = _line(history, place, captions.get(place, ""))
        if (tokens := tokens - tokenizer.count(line) - 1) < 0:
            break
        lines.append(line)
    if lines and len(lines) < len(places):
        first = image_handle(history.messages[places[0][0]], *places[0])
        lines.append(f"and {len(places) - len(lines)} earlier, from {first}")
        return section(title, [*lines[-2::-1], lines[-1]])
    return section(title, lines[::-1])


def _line(history: History, place: Place, caption: str) -> str:
    i, position = place
    message = history.messages[i]
    size = tokenizer.image_size(message.attachments[position].data)
    line = image_handle(message, i, position) + (" {}x{}".format(*size) if size else "")
    return f"{line} from {_source(history, place)}" + (f": {caption}" if caption else "")


def _source(history: History, place: Place) -> str:
    message = history.messages[place[0]]
    position = message.attachments[place[1]].result
    # Beside results that say which images are theirs, any other image is the user's.
    if position is None and isinstance(message.raw, dict) and message.raw.get("role") == "user":
        return "the user"
    if not message.results:
        return f"the {message.role}"
    id = message.results[position or 0].call_id
    earlier = (history.messages[i] for i in reversed(range(place[0])))
    call = next((call for each in earlier for call in each.calls if call.id == id), None)
    if not call:
        return "a tool"
    arguments = one_line(" ".join(jsonutil.strings(jsonutil.parsed(call.arguments))), _CALL_WIDTH)
    return f"{label(call.name)} {arguments}".strip()
