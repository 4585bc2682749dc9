"""A request's parameters, checked."""

from collections.abc import Mapping
from dataclasses import dataclass

from foldline._base.errors import FoldlineError

_LONGEST = 500


@dataclass(frozen=True, slots=True)
class Query:
    values: Mapping[str, str]

    def text(self, name: str) -> str:
        value = self.values.get(name, "").strip()
        if len(value) > _LONGEST or "\0" in value:
            raise FoldlineError(f"'{name}' must be text of at most {_LONGEST} characters.")
        return value

    def number(self, name: str, default: int = 0) -> int:
        value = self.text(name) or str(default)
        if not (value.isascii() and value.isdigit() and len(value) < 10):
            raise FoldlineError(f"'{name}' must be a whole number.")
        return int(value)
