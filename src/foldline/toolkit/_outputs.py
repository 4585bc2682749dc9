"""A tool's output, in a form that can be cut to any budget."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from foldline._base import forking, tokenizer
from foldline._base.errors import FoldlineError, Unavailable
from foldline._fold.excerpt import excerpt
from foldline.toolkit import _data
from foldline.toolkit._preview import preview
from foldline.toolkit._reading import FilePage

log = logging.getLogger("foldline")


class Resizable(NamedTuple):
    """An output that can be requested again, so it is rendered to size and never stored."""

    within: Callable[[int], str]


@dataclass(frozen=True)
class StoredText:
    """A text that is stored under a handle when it is first cut."""

    text: str
    store: Callable[[str], str]
    cell_chars: int

    def within(self, tokens: int) -> str:
        if tokenizer.fits(self.text, tokens):
            return self.text
        try:
            handle = self.handle
        except Unavailable as error:
            log.warning("%s A tool's output is passed on whole, since a cut would lose it", error)
            return self.text
        if self._value is None:
            return excerpt(self.text, tokens, handle)
        advice = f"Use query to select more; the whole is {handle}"
        return preview(self._value, tokens, self.cell_chars, advice)

    @forking.cached_property
    def handle(self) -> str:
        return self.store(self.text)

    @forking.cached_property
    def _value(self) -> Any:
        if self.text[:100].lstrip().startswith(("[", "{")):
            with suppress(FoldlineError):
                return _data.parse(self.text, "The output")
        return None


Output = FilePage | Resizable | StoredText
