"""Answer a `recall`: a page of the original that a handle names, or the results of a search."""

from collections.abc import Callable, Mapping, Sequence

from foldline._base import tokenizer
from foldline._base.errors import FoldlineError
from foldline._base.history import Message, look_up
from foldline._fold.search import search

_PAGE_NOTE = 32


def recall(
    messages: Sequence[Message],
    times: Sequence[float],
    *,
    handle: str | None,
    offset: int,
    query: str | None,
    max_tokens: int,
    nearness: Callable[[str], Mapping[int, float]] = lambda query: {},
) -> str:
    if handle:
        return page(look_up(messages, handle), offset, max_tokens)
    if query and query.strip():
        return search(messages, query, max_tokens, times=times, nearness=nearness(query))
    raise FoldlineError("Give a handle, such as m12, or a query.")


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
