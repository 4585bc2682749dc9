"""What the folded messages offer a story: texts to quote whole, and passages to choose from."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal, NamedTuple

from foldline._base import cache, tokenizer
from foldline._base.history import History, handle
from foldline._base.markup import label, one_line
from foldline._fold import turns, voices
from foldline._fold.activity.record import Activity, Step
from foldline._fold.activity.steps import text_call
from foldline._fold.brief import pins, sentences
from foldline._fold.brief.sentences import Kind, Passage

# A message up to this many characters is typed, and a longer one most likely pasted.
SHORT = 1200
# The shares of the story's room that these may take whole: the user's short messages, the newest
# of them when not all fit, the user's words with the long ones, the plan, and the agent's notices.
_ALL_SHORT, _NEWEST, _ALL_LONG, _PLAN, _NOTICES = 0.8, 0.45, 0.45, 0.3, 0.25
# In a chat the newest messages are as likely to be small talk as any.
_NEWEST_IN_CHAT = 0.15
# About what a fence and its label take.
_FENCE = 12
_LABELS = {"user": "user {}", "plan": "plan {}, approved", "handover": "agent's summary {}"}
_PROPOSED = re.compile(r"<proposed_plan>((?:(?!<proposed_plan>).)*?)</proposed_plan>", re.DOTALL)
_PLAN_FILE = re.compile(
    r"(?<![a-z])(?:plan|spec|design|todo|task|roadmap|prd|hand-?off|proposal)s?(?![a-z])"
    r"[^/]*(?:/[^/]*){0,2}\.(?:md|txt)$",
    re.IGNORECASE,
)
_STEP_BYTES = 12_000
# A text that comes more often than this, or takes more tokens, is not quoted each time.
_FEW_TIMES, _FEW_TOKENS = 4, 40


class Statement(NamedTuple):
    """A text that the story shows whole if it can."""

    at: int
    label: str
    text: str
    tokens: int
    # Its passage, from which sentences are chosen otherwise.
    passage: int | None = None
    question: str = ""


@dataclass(frozen=True, slots=True)
class Material:
    passages: list[Passage]
    spoken: list[Statement]
    # Plans, and the agent's own summaries.
    documents: list[Statement]
    notices: list[Statement]
    is_chat: bool

    def whole(self, start: int, room: int) -> list[Statement]:
        """Those from `start` on that stay whole. The first are the first to give way."""
        spoken, documents, notices = (
            [each for each in own if each.at >= start]
            for own in (self.spoken, self.documents, self.notices)
        )
        spoken = _once(spoken)
        short = [each for each in spoken if len(each.text) <= SHORT]
        if tokens_of(short) > room * _ALL_SHORT:
            short = _within(short[::-1], room * (_NEWEST_IN_CHAT if self.is_chat else _NEWEST))[
                ::-1
            ]
        long = sorted((each for each in spoken if len(each.text) > SHORT), key=lambda q: q.tokens)
        # Without tools there is little else to tell.
        works = any(passage.kind == "step" for passage in self.passages)
        long = _within(long, room * (_ALL_LONG if works else _ALL_SHORT) - tokens_of(short))
        left = room - tokens_of(short) - tokens_of(long)
        documents = _within(documents[::-1], min(room * _PLAN, left))
        notices = _within(
            _latest(notices)[::-1], min(room * _NOTICES, (left - tokens_of(documents)) / 2)
        )
        return [*notices[::-1], *long[::-1], *documents[::-1], *short]


def gather(history: History, activity: Activity, hidden: Sequence[int], horizon: int) -> Material:
    """What the `hidden` messages offer. Before `horizon`, only the user's words and plans count."""
    found = Material([], [], [], [], not activity.steps and turns.is_chat(history))
    steps: dict[int, list[Step]] = {}
    for step in activity.steps:
        steps.setdefault(step.place.answered, []).append(step)

    def add(kind: Kind, i: int, name: str, split: sentences.Split) -> int | None:
        if not split.sentences:
            return None
        found.passages.append(Passage(kind, i, name, *split))
        return len(found.passages) - 1

    plans = _plan_files(history, activity, max(hidden, default=-1) + 1)
    for i in hidden:
        message = history.messages[i]
        for name, text in plans.get(i, ()):
            at = add("plan", i, handle(i), sentences.of_text(text, "plan"))
            found.documents.append(Statement(i, name, text, _tokens(text), at))
        for step in steps.get(i, ()) if i >= horizon else ():
            if step.digest.kind != "todo" and not _is_dialogue(history, step):
                add("step", i, step.place.handle, _of_step(history, step))
        for kind, text, question in _texts(history, i):
            if kind == "user" and pins.is_marked(text):
                continue
            if kind in ("user", "plan", "handover"):
                at = add(kind, i, handle(i), sentences.of_text(text, kind))
                name = _LABELS[kind].format(handle(i))
                name += _speaker(message.name) if kind == "user" else ""
                if message.attachments and kind == "user":
                    name += f", with {len(message.attachments)} attached"
                quote = Statement(i, name, text, _tokens(text) + _tokens(question), at, question)
                (found.spoken if kind == "user" else found.documents).append(quote)
            elif kind == "notice":
                found.notices.append(Statement(i, f"notice {handle(i)}", text, _tokens(text)))
            elif i >= horizon:
                add(kind, i, handle(i), sentences.of_text(text, kind))
    return found


def _plan_files(
    history: History, activity: Activity, line: int
) -> dict[int, list[tuple[str, str]]]:
    """By where it came, the label and latest text of the plan that the work follows from a file.

    That is the last such file that the user named, or that the model wrote.
    """
    paths = [path for path in activity.events if _PLAN_FILE.search(path[-200:])]
    spoken = (p for i in range(line if paths else 0) for p in voices.parts(history, i))
    said = "\n".join(part.text for part in spoken if part.voice == "user")
    for path in sorted(paths, key=lambda path: -activity.events[path][0].place.answered):
        wrote = activity.events[path][0].effect.kind == "write"
        if wrote or re.split(r"[/\\]", path)[-1] in said:
            found: dict[int, list[tuple[str, str]]] = {}
            for region in activity.regions(path, line):
                name = f"{label(path, 2)} {region.label}"
                found.setdefault(region.place.answered, []).append((name, region.text))
            return found
    return {}


def finished_skill(pin: pins.Pin) -> Statement:
    """A skill whose work is over shrinks to its name and handle, unless it is short anyway."""
    text = pin.quote.text
    if len(text) > SHORT:
        text = f"Used the skill {one_line('/'.join(pin.key.split('/')[-2:]) or text, 60)}"
    return Statement(pin.at, f"notice {pin.quote.handle}", text, _tokens(text))


def _of_step(history: History, step: Step) -> sentences.Split:
    key = history.keys[step.place.called], history.keys[step.place.answered], step.digest[:3]
    return cache.get((*key, step.place.call.id), _STEP_BYTES, sentences.of_step, step)


@cache.by_text(1)
def _tokens(text: str) -> int:
    return tokenizer.count(text) + _FENCE * bool(text)


def _speaker(name: str) -> str:
    return f", named {label(name)}" if label(name) else ""


def _is_dialogue(history: History, step: Step) -> bool:
    """The user's answers and the approved plan are quoted as such."""
    parts = voices.parts(history, step.place.answered)
    told = any(part.question or part.voice == "plan" for part in parts)
    return told and len(history.messages[step.place.answered].results) == 1


def _texts(history: History, i: int) -> Iterator[tuple[Kind | Literal["notice"], str, str]]:
    message = history.messages[i]
    if message.role == "assistant":
        ends = turns.ends_turn(history, i)
        call = None if ends or message.calls else text_call(message.text)
        text = message.text[: call[1]] if call else message.text
        if (plan := _PROPOSED.search(text)) and ends and turns.goes_ahead(history, i + 1):
            yield "plan", plan[1].strip(), ""
            text = text[: plan.start()] + text[plan.end() :]
        yield ("reply" if ends else "aside"), text or _conclusion(message.reasoning), ""
        return
    parts = voices.parts(history, i)
    if message.role == "user" and not parts and (message.other or message.attachments):
        yield "user", message.other, ""
    machine = all(part.voice in ("notice", "report") for part in parts)
    if parts and machine and message.role == "user" and len(message.text) <= SHORT:
        if "idle_notification" not in message.text:
            yield "notice", message.text.strip(), ""
        return
    for part in parts:
        if part.voice in ("user", "plan", "handover", "report"):
            yield part.voice, part.text, part.question
        elif part.voice == "notice" and len(part.text) <= SHORT:
            yield "notice", part.text, ""


def _conclusion(reasoning: str) -> str:
    """A reply without words may still have thought, and its last paragraph says what it decided."""
    return reasoning.rstrip()[-600:].rpartition("\n\n")[2]


def tokens_of(statements: Iterable[Statement]) -> int:
    return sum(each.tokens for each in statements)


def _within(statements: list[Statement], room: float) -> list[Statement]:
    return statements[: bisect_right(list(accumulate(each.tokens for each in statements)), room)]


def _once(spoken: list[Statement]) -> list[Statement]:
    """A text that keeps coming, such as "go on", is quoted where it came last."""
    places: dict[tuple[str, str], list[Statement]] = {}
    for each in spoken:
        places.setdefault((each.text, each.question), []).append(each)
    return [
        each
        for each in spoken
        if (same := places[each.text, each.question])[-1] is each
        or (len(same) <= _FEW_TIMES and each.tokens <= _FEW_TOKENS)
    ]


def _latest(notices: list[Statement]) -> list[Statement]:
    """Of a notice that repeats, if only with a new time or count, the last."""
    notices = sorted(notices, key=lambda each: each.at)
    kinds = [re.sub(r"\d+", "#", each.text) for each in notices]
    counts = Counter(kinds)
    pairs = zip(kinds, notices, strict=True)
    last = {kind if counts[kind] > _FEW_TIMES else each.text: each for kind, each in pairs}
    return sorted(last.values(), key=lambda each: each.at)
