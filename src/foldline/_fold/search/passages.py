"""A history cut into passages that can be ranked, and the chosen ones quoted within a budget."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from foldline._base import cache, markup, tokenizer, words
from foldline._base.errors import FoldlineError
from foldline._base.history import Message, handle, original, result_handle

# In bytes, a passage costs about the same tokens in every script.
_PASSAGE_BYTES = 900
# Where to end a passage, best first. A call's arguments are JSON, so their newlines are escaped.
_BREAKS = ("\n", "\\n", "。", ". ", " ")
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|[nrt\\])")
_PIECE_BYTES, _TERM_BYTES = 500, 60
# With less room than this, no further passage is worth trying.
_SMALLEST_QUOTE = 12
_MOST_MISFITS = 40
_NARROWEST = 20
_PAGE_NOTE = 32


class Passage(NamedTuple):
    # Its place among all the passages.
    number: int
    # The position of its message in the history.
    at: int
    handle: str
    # A role, or the name of the tool that gave it.
    source: str
    # Where it starts in the original that its handle names; None when it is all of that.
    offset: int | None
    text: str
    terms: Counter[str]
    length: int
    # It ends in a question, so the next passage is likely the answer.
    asks: bool


class _Piece(NamedTuple):
    start: int
    end: int
    terms: Counter[str]
    length: int
    asks: bool


def split(messages: Sequence[Message]) -> list[Passage]:
    """Every passage, in order: a short original whole, and a long one cut between lines."""
    passages: list[Passage] = []
    for at, name, source, text, skip in _originals(messages):
        for start, end, terms, length, asks in _pieces(text[skip:], bool(messages[at].calls)):
            offset = None if end - start == len(text) else skip + start
            part = text[skip + start : skip + end]
            passages.append(
                Passage(len(passages), at, name, source, offset, part, terms, length, asks)
            )
    return passages


def _originals(messages: Sequence[Message]) -> Iterator[tuple[int, str, str, str, int]]:
    """Position, handle, source, what `look_up` returns, and how much of that was given before."""
    tools: dict[str, str] = {}
    for at, message in enumerate(messages):
        for call in message.calls:
            # The label is outside the code fence, so the tool's name is sanitised.
            tools[call.id] = f"{markup.label(call.name)} result"
        if not message.results:
            yield at, handle(at), message.role, original(message), 0
        for position, result in enumerate(message.results):
            name = result_handle(message, at, position)
            text = original(message) if name == handle(at) else result.text
            yield at, name, tools.get(result.call_id, "tool result"), text, 0
        if message.results and message.text:
            results = Message(None, "tool", results=message.results, reasoning=message.reasoning)
            yield at, handle(at), "user", original(message), len(original(results)) + 1


def _cost(pieces: tuple[_Piece, ...]) -> int:
    """Roughly the bytes that a text and its terms take in the cache."""
    sizes = (each.end - each.start + _TERM_BYTES * len(each.terms) for each in pieces)
    return sum(sizes) + _PIECE_BYTES * (len(pieces) + 1)


def _pieces(text: str, escaped: bool) -> tuple[_Piece, ...]:
    return cache.get((text, escaped), _cost, _cut, text, escaped)


def _cut(text: str, escaped: bool) -> tuple[_Piece, ...]:
    pieces, start = [], 0
    while start < len(text):
        end = _end(text, start)
        part = text[start:end]
        terms = words.terms(_ESCAPE.sub(_unescape, part) if escaped else part)
        pieces.append(_Piece(start, end, Counter(terms), len(terms), words.asks(part)))
        start = end
    return tuple(pieces)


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


def _unescape(match: re.Match[str]) -> str:
    return chr(int(match[1], 16)) if match[1] else " "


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


def quote(ranked: Iterable[Passage], max_tokens: int, times: Sequence[float]) -> str:
    """As many of the best passages as fit, in the order of the conversation."""
    chosen: dict[str, Passage] = {}
    room, misfits = max_tokens, 0
    for passage in ranked:
        if room < _SMALLEST_QUOTE or misfits > _MOST_MISFITS:
            break
        if passage.text in chosen:
            continue
        cost = tokenizer.count(_write([passage], times if not chosen else ()) + "\n")
        if cost <= room:
            chosen[passage.text] = passage
            room -= cost
        else:
            misfits += 1
    kept = list(chosen.values())
    while tokenizer.count(text := _write(kept, times)) > max_tokens and kept:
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


def _write(passages: Iterable[Passage], times: Sequence[float]) -> str:
    """Each passage has a fence of its own, so that no text can forge the label of another."""
    joined: list[Passage] = []
    for passage in sorted(passages, key=lambda each: each.number):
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
        if passage.at < len(times) and (time := markup.when(times[passage.at])) != shown:
            label += f", {time}"
            shown = time
        quotes.append(markup.fence(passage.text, label))
    return "\n".join(quotes)
