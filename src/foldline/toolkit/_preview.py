"""The largest part of some data that fits a budget and is still valid JSON."""

import json
import re
from bisect import bisect_left
from collections.abc import Callable
from itertools import islice
from typing import Any, NamedTuple

from foldline._base import jsonutil, tokenizer
from foldline._base.markup import one_line

# A row keeps its columns while the rows are cut.
_COLUMNS = 64
_NAMED_CUTS = 3
_PLAIN_KEY = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class _Shape(NamedTuple):
    items: int
    keys: int
    chars: int
    depth: int = jsonutil.MAX_DEPTH


def preview(value: Any, tokens: int, cell_chars: int, advice: str) -> str:
    """One line of JSON and, if anything is left out, a second line that says what."""

    def rendered(shape: _Shape) -> str | None:
        cutter = _Cutter(shape, tokens)
        try:
            text = jsonutil.dumps(cutter.cut(value, "", 0)).decode()
        except _TooManyError:
            return None
        text += f"\n[Preview: {cutter.describe()}. {advice}]" if cutter.cuts else ""
        return text if tokenizer.fits(text, tokens) else None

    def largest(shape: Callable[[int], _Shape], low: int, high: int) -> str | None:
        if not rendered(shape(low)):
            return None
        more = bisect_left(range(low + 1, high + 1), True, key=lambda n: not rendered(shape(n)))
        return rendered(shape(low + more))

    most = tokens * 16
    # Cut in this order: nothing; long cells; rows; the cells of one row; its columns; nesting.
    return (
        rendered(_Shape(tokens, tokens, most))
        or largest(lambda n: _Shape(tokens, tokens, n), cell_chars, most)
        or largest(lambda n: _Shape(n, max(n, _COLUMNS), cell_chars), 1, tokens)
        or largest(lambda n: _Shape(1, _COLUMNS, n), 16, cell_chars)
        or largest(lambda n: _Shape(1, n, 16), 1, _COLUMNS)
        or largest(lambda n: _Shape(1, 1, 16, n), 0, jsonutil.MAX_DEPTH)
        or f"null\n[Too large to preview. {advice}]"
    )


class _TooManyError(Exception):
    """Ends an attempt early: each value costs at least a token, so large data is never copied."""


class _Cutter:
    def __init__(self, shape: _Shape, tokens: int) -> None:
        self._shape, self._left = shape, tokens
        # By path: what was left out there, the first time. Long strings go under None.
        self.cuts: dict[str | None, str] = {}

    def cut(self, value: Any, path: str, depth: int) -> Any:
        self._left -= 1
        if self._left < 0:
            raise _TooManyError
        if isinstance(value, str):
            return self._text(value)
        if not isinstance(value, list | dict):
            return value
        shape, listed = self._shape, isinstance(value, list)
        most = 0 if depth >= shape.depth else shape.items if listed else shape.keys
        if len(value) > most:
            where = f" at {one_line(path.removeprefix('.'), 40)}" if path else ""
            said = f"the first {most} of {len(value)} {'items' if listed else 'keys'}{where}"
            self.cuts.setdefault(path, said)
        if isinstance(value, list):
            return [self.cut(item, f"{path}[]", depth + 1) for item in value[:most]]
        return {
            key: self.cut(item, f"{path}.{_quoted(key)}", depth + 1)
            for key, item in islice(value.items(), most)
        }

    def describe(self) -> str:
        named = [said for path, said in self.cuts.items() if path is not None]
        more = [f"{len(named) - _NAMED_CUTS} more such cuts"] if len(named) > _NAMED_CUTS else []
        strings = [self.cuts[None]] if None in self.cuts else []
        return "; ".join([*named[:_NAMED_CUTS], *more, *strings])

    def _text(self, text: str) -> str:
        chars = self._shape.chars
        marker = f"[…{len(text) - chars} characters…]"
        if len(text) > chars + len(marker):
            self.cuts[None] = "long strings keep their head and tail"
            text = text[: chars - chars // 3] + marker + text[len(text) - chars // 3 :]
        self._left -= len(text) // 128
        return text


def _quoted(key: str) -> str:
    return key if _PLAIN_KEY.fullmatch(key) else json.dumps(key[:40], ensure_ascii=False)
