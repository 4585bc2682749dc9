"""A history cut into passages that can be ranked, and the chosen ones quoted within a budget."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from foldline._base import jsonutil, markup, tokenizer, words
from foldline._base.errors import FoldlineError
from foldline._base.history import Message, handle, original, result_handle

# In bytes, a passage costs about the same tokens in every script.
_PASSAGE_BYTES = 900
# Where to end a passage, best first. A call's arguments are JSON, so their newlines are escaped.
_BREAKS = ("\n", "\\n", "。", ". ", " ")
# With less room than this, no further passage is worth trying.
_SMALLEST_QUOTE = 12
_MOST_MISFITS = 40
_NARROWEST = 20
_PAGE_NOTE = 32


class Passage(NamedTuple):
    # Its place in its segment of the index.
    number: int
    # The position of its message in the history.
    at: int
    handle: str
    # A role, or the name of the tool that gave it.
    source: str
    # Where it starts in the original that its handle names; None when it is all of that.
    offset: int | None
    text: str
    # The count of its terms.
    length: int
    # It ends in a question, so the next passage is likely the answer.
    asks: bool


class Original(NamedTuple):
    at: int
    handle: str
    source: str
    # What `look_up` returns, and how much of that an earlier original holds too.
    text: str
    skip: int = 0
    # It holds JSON, whose newlines are escaped.
    escaped: bool = False


def originals(messages: Sequence[Message], span: range) -> Iterator[Original]:
    tools: dict[str, str] = {}
    # Results at the start of the span answer calls before it.
    start = span.start
    while start and messages[start].results:
        start -= 1
    while start and messages[start].role == messages[start - 1].role == "assistant":
        start -= 1
    for at in range(start, span.stop):
        message = messages[at]
        for call in message.calls:
            # The label is outside the code fence, so the tool's name is sanitised.
            tools[call.id] = f"{markup.label(call.name)} result"
        if at < span.start:
            continue
        if not message.results:
            yield Original(at, handle(at), message.role, original(message), 0, bool(message.calls))
        for position, result in enumerate(message.results):
            name = result_handle(message, at, position)
            text = original(message) if name == handle(at) else result.text
            yield Original(at, name, tools.get(result.call_id, "tool result"), text)
        if message.results and message.text:
            results = Message(None, "tool", results=message.results, reasoning=message.reasoning)
            yield Original(at, handle(at), "user", original(message), len(original(results)) + 1)


def split(whole: Original, number: int) -> Iterator[tuple[Passage, list[str]]]:
    """Each passage with its terms: a short original whole, and a long one cut between lines."""
    text, start = whole.text, whole.skip
    while start < len(text):
        part = text[start : _end(text, start)]
        # A tool's result may be JSON too.
        terms = words.terms(jsonutil.unescaped(part) if whole.escaped or "\\u" in part else part)
        offset = None if len(part) == len(text) else start
        yield Passage(number, *whole[:3], offset, part, len(terms), words.asks(part)), terms
        start, number = start + len(part), number + 1


def _end(text: str, start: int) -> int:
    encoded = text[start : start + _PASSAGE_BYTES].encode(errors="replace")
    width = len(encoded[:_PASSAGE_BYTES].decode(errors="ignore"))
    limit = start + width
    if limit >= len(text):
        return len(text)
    for mark in _BREAKS:
        if (found := text.rfind(mark, start + width // 4, limit)) >= 0:
            return found + len(mark)
    return limit


def page(text: str, offset: int, max_tokens: int) -> str:
    """The rest of the text exactly, or as much as fits and then a line with the next offset."""
    if not 0 <= offset <= len(text):
        raise FoldlineError(f"The offset must be from 0 to {len(text)}, the original's length.")
    rest = text[offset:]
    if tokenizer.fits(rest, max_tokens):
        return rest
    page = tokenizer.head(rest, max_tokens - _PAGE_NOTE)
    if not page:
        raise FoldlineError(f"A page needs more than {_PAGE_NOTE} tokens; raise max_tokens.")
    return f"{page}\n[{len(rest) - len(page)} more characters: offset={offset + len(page)}]"


def quote(
    ranked: Iterable[Passage], max_tokens: int, times: Sequence[float], *, days: bool = False
) -> str:
    """As many of the best passages as fit, in the order of the conversation.

    A label gives the time where it changes, or with `days` only the date.
    """
    chosen: dict[str, Passage] = {}
    room, misfits = max_tokens, 0
    for passage in ranked:
        if room < _SMALLEST_QUOTE or misfits > _MOST_MISFITS:
            break
        if passage.text in chosen:
            continue
        cost = tokenizer.count(_write([passage], times if not chosen else (), days) + "\n")
        if cost <= room:
            chosen[passage.text] = passage
            room -= cost
        else:
            misfits += 1
    kept = list(chosen.values())
    while tokenizer.count(text := _write(kept, times, days)) > max_tokens and kept:
        kept.pop()
    return text


def narrow(
    passage: Passage, needles: Iterable[str], max_tokens: int, times: Sequence[float]
) -> str:
    """As much of one passage as fits, around the first of the `needles` that it holds."""
    matches = (re.search(re.escape(needle), passage.text, re.IGNORECASE) for needle in needles)
    middle = next((match.start() for match in matches if match), 0)
    width = len(passage.text)
    while (width := width * 4 // 5) >= _NARROWEST:
        start = max(0, middle - width // 3)
        offset = (passage.offset or 0) + start
        part = passage._replace(offset=offset, text=passage.text[start : start + width])
        if tokenizer.count(text := _write([part], times)) <= max_tokens:
            return text
    return ""


def _write(passages: Iterable[Passage], times: Sequence[float], days: bool = False) -> str:
    """Each passage has a fence of its own, so that no text can forge the label of another."""
    joined: list[Passage] = []
    for passage in sorted(passages, key=lambda each: (each.at, each.number)):
        last = joined[-1] if joined else None
        if (
            last
            and last.handle == passage.handle
            and (last.offset or 0) + len(last.text) == passage.offset
        ):
            joined[-1] = last._replace(text=last.text + passage.text)
        else:
            joined.append(passage)
    quotes, shown = [], ""
    for passage in joined:
        label = f"{passage.handle} {passage.source}"
        if passage.offset is not None:
            label += f", offset {passage.offset}"
        time = markup.when(times[passage.at]) if passage.at < len(times) else shown
        if (time := time.partition(" ")[0] if days else time) != shown:
            label += f", {time}"
            shown = time
        quotes.append(markup.fence(passage.text, label))
    return "\n".join(quotes)
