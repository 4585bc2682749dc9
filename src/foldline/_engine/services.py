"""What all work with helper models is given: notes, summaries, embeddings and captions."""

from collections.abc import Callable
from typing import NamedTuple

from foldline._base.settings import Settings
from foldline._engine.client import HelperClient
from foldline._engine.types import HelperCall
from foldline._store import Store
from foldline._wire.base import Usage


class Services(NamedTuple):
    # As they were at the start. A reload does not change them.
    settings: Settings
    store: Store
    client: HelperClient
    emit: Callable[[HelperCall], None]
    clock: Callable[[], float]

    def bill(
        self, conversation: str, kind: str, model: str, took: float, usage: Usage, estimated: bool
    ) -> None:
        self.emit(HelperCall(conversation, kind, model, self.clock(), took, usage, estimated))
