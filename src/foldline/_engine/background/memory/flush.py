"""Write a span's lasting facts to the note of its day, before a fold hides the span."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from foldline._base import words
from foldline._base.credentials import has_secret
from foldline._base.errors import FoldlineError, in_full
from foldline._base.history import Message, handle, original, span_handle
from foldline._base.markup import one_line
from foldline._engine.background.memory.evidence import cited, users_own_words
from foldline._engine.background.model import SHRINKS, Model, TooLong, answer_tokens, room_for
from foldline._engine.background.work import Span
from foldline._fold import voices
from foldline._fold.brief import cues
from foldline._fold.summaries import prompts, record
from foldline._fold.summaries.source import Source as Originals
from foldline._fold.summaries.types import Rejected
from foldline.memory import Source, _text
from foldline.memory._files import MemoryFiles
from foldline.memory._pinned import NOTES
from foldline.memory._records import Change

_INSTRUCTION = """\
List what a later conversation with this user would need to know: who they are, what they prefer, \
decisions and their reasons, lasting facts about their projects. Leave out passing states, the \
steps of the work, guesses, and any key or password. Answer in exactly this form:

Topic: a few words on what the record is about
- One fact, in a sentence that stands alone. [m3]

End each fact with the handles of the messages that show it. Give at most 12. Copy names and \
numbers exactly, and write in the user's language. If nothing is worth keeping, answer NONE."""

_MOST_FACTS, _LONGEST_FACT = 12, 400
_SAID = "The user said: "
_FULL_NOTE = 20_000
_TOPIC = re.compile(r"^\W*topic\W+(\w.*)", re.IGNORECASE | re.MULTILINE)
_FACT = re.compile(r"\s*(?:[-*•]|\d+[.)])\s+(.+?)\s*[\[(（【](m\d[^a-ln-z]*)", re.IGNORECASE)
_NONE = re.compile(r"\W*none\W*", re.IGNORECASE)
_JOB = re.compile(r"flush (\w+) (\d+)-(\d+)")


class _Fact(NamedTuple):
    text: str
    evidence: list[int]


def flush(memory: MemoryFiles, model: Model | None, span: Span) -> str:
    """Each chunk is committed as it is done, so an interrupted job resumes after it."""
    jobs = filter(None, map(_JOB.fullmatch, memory.jobs_done()))
    at = max([span.start, *(int(job[3]) for job in jobs if job[1] == span.point)])
    written = shrinks = 0
    if model is None and (rest := range(at, span.stop)):
        written = _write(memory, span, rest, "", _said(span.messages, rest))
    while model and at < span.stop:
        room = room_for(model, _INSTRUCTION)
        pieces = record.pieces(span.messages, range(at, span.stop), room - 1)
        chunk = record.joined(next(record.packed(pieces, room)))
        try:
            topic, facts = _ask(model, span.messages, chunk, answer_tokens(model))
        except TooLong:
            if (shrinks := shrinks + 1) > SHRINKS:
                raise
            continue
        written += _write(memory, span, chunk.span, topic, facts)
        at = chunk.span.stop
    return f"{written} facts noted"


def _ask(
    model: Model, messages: Sequence[Message], chunk: record.Piece, tokens: int
) -> tuple[str, list[_Fact]]:
    """After two rejected answers, fall back on the user's own rules and facts."""
    question = prompts.of_record(chunk.text, _INSTRUCTION)
    for _ in range(2):
        try:
            return _read(model.ask(prompts.SYSTEM, question, tokens), messages, chunk.span)
        except Rejected as flaw:
            question = prompts.again(question, in_full(flaw))
    return "", _said(messages, chunk.span)


def _said(messages: Sequence[Message], span: range) -> list[_Fact]:
    """The rules and facts that the user stated. Over the limit, lasting rules are preferred."""
    said = [
        _Fact(f'{_SAID}"{one_line(sentence, _LONGEST_FACT)}"', [i])
        for i in span
        if (text := users_own_words(messages, i))
        for sentence in cues.rules_and_facts(text)
        if not has_secret(sentence)
    ]
    said.sort(key=lambda fact: bool(cues.LASTING.search(fact.text)))
    return sorted(said[-_MOST_FACTS:], key=lambda fact: fact.evidence)


def _read(answer: str, messages: Sequence[Message], span: range) -> tuple[str, list[_Fact]]:
    """Parse the topic and facts, dropping each fact that its cited messages do not support."""
    if _NONE.fullmatch(_TOPIC.sub("", answer)):
        return "", []
    source = Originals(messages, span)
    facts, flaw = [], Rejected("it has no fact that ends with a handle")
    for match in filter(None, (_FACT.fullmatch(line[:1000]) for line in answer.splitlines())):
        fact = _Fact(one_line(match[1], _LONGEST_FACT), cited(match[2], span))
        shown = {term for i in fact.evidence for term in words.terms(original(messages[i]))}
        try:
            source.check_facts(fact.text)
            if shown.isdisjoint(words.subjects(fact.text)):
                raise Rejected("a fact is not in the messages that it cites", fact.text)
            facts.append(fact)
        except Rejected as error:
            flaw = error
    if not facts:
        raise flaw
    topic = one_line(found[1].strip("*_ "), 60) if (found := _TOPIC.search(answer)) else ""
    try:
        source.check_facts(topic.lower())
    except Rejected:
        topic = ""
    safe = [fact for fact in facts if not has_secret(fact.text)]
    return "" if has_secret(topic) else topic, safe[:_MOST_FACTS]


def _write(memory: MemoryFiles, span: Span, chunk: range, topic: str, facts: list[_Fact]) -> int:
    """A fact that the memory holds in the same words is not noted again."""
    known = "\n".join(each.text for each in memory.current().values())
    new = list({fact.text: fact for fact in facts if f"- {fact.text}" not in known}.values())
    evidence = tuple(map(handle, sorted({i for fact in new for i in fact.evidence})))
    job = f"flush {span.point} {chunk.start}-{chunk.stop}"
    day, changes = datetime.fromtimestamp(span.time), []
    if new:
        name, before = _note(memory, day)
        topic = topic or one_line(new[0].text.removeprefix(_SAID).strip('"'), 60)
        lines = [f"\n## {day:%H:%M} {topic}", *(_line(fact, span.messages) for fact in new)]
        earlier = _text.description(before or "").split("; ")
        about = "; ".join(dict.fromkeys(filter(None, [topic, *earlier])))
        after = _text.described((before or "").rstrip("\n") + "\n" * bool(before), about)
        changes.append(Change(name, before, after + "\n".join(lines) + "\n"))
    subject = f"Note {topic or span_handle(chunk)}"
    memory.apply(changes, subject, Source(span.conversation, evidence, "flush"), job)
    return len(new)


def _line(fact: _Fact, messages: Sequence[Message]) -> str:
    """A note's line. It is marked if its only evidence is a tool's output."""
    tool_only = all(voices.outputs(messages, i) for i in fact.evidence)
    return f"- {fact.text}" + (" (from a tool's output)" if tool_only else "")


def _note(memory: MemoryFiles, day: datetime) -> tuple[str, str | None]:
    """The day's note and its text. If it is full or unreadable, the next numbered one."""
    files = memory.current()
    for number in range(1, 100):
        suffix = f"_{number}" if number > 1 else ""
        name = f"{memory.folder.prefix}{NOTES}{day:%Y-%m-%d}{suffix}.md"
        if name not in files:
            return name, None
        if not files[name].file.problem and files[name].file.tokens < _FULL_NOTE:
            return name, files[name].text
    raise FoldlineError(f"The notes of {day:%Y-%m-%d} are full.")
