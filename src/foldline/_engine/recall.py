"""Answer a `recall` from all that the engine holds: originals, whole outputs and captions."""

from collections.abc import Sequence

from foldline._base.errors import FoldlineError
from foldline._base.history import History, look_up
from foldline._engine.core import Core
from foldline._fold.search import page, search
from foldline._store import outputs


def recall_from(
    core: Core,
    history: History,
    times: Sequence[float],
    handle: str | None,
    query: str | None,
    offset: int,
    max_tokens: int,
) -> str:
    if handle:
        whole = outputs.named_in(core.store, history.messages, handle)
        return page(
            look_up(history.messages, handle) if whole is None else whole, offset, max_tokens
        )
    if not query or not query.strip():
        raise FoldlineError("Give a handle, such as m12, or a query.")
    messages, nearness = (
        core.images.captioned(history),
        core.embeddings.to_query(history.keys, query),
    )
    return search(messages, query, max_tokens, times=times, nearness=nearness)
