"""Answer a `recall` from all that the engine holds: originals, whole outputs and captions."""

from collections.abc import Sequence
from functools import partial

from foldline._base.history import History
from foldline._engine.core import Core
from foldline._fold.recall import page, recall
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
    if handle and (whole := outputs.named_in(core.store, history.messages, handle)) is not None:
        return page(whole, offset, max_tokens)
    return recall(
        history.messages if handle else core.pictures.captioned(history),
        times,
        handle=handle,
        offset=offset,
        query=query,
        max_tokens=max_tokens,
        nearness=partial(core.embeddings.to_query, history.keys),
    )
