"""Read JSON and JSON Lines as data, and query them or a table by path."""

import json
import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError, ParseError
from pydantic_core import to_jsonable_python

from foldline._base import jsonutil, tokenizer
from foldline._base.errors import FoldlineError
from foldline._base.markup import one_line
from foldline._store import outputs
from foldline.toolkit import _tables
from foldline.toolkit._preview import preview
from foldline.toolkit._reading import NOT_UTF8, decode

DESCRIPTION = (
    "Select from a JSON, JSONL, CSV or TSV file, or from a result by its handle, with JMESPath. "
    "Examples: length(@) or [100:120] or [?city=='Oslo' && age>`30`].name"
)

HANDLE = re.compile(rf"{outputs.HANDLE.pattern}|m[0-9]+(?:\.[0-9]+)?")

_NARROW = "Narrow the expression, or slice it as in [50:100]."
_QUOTING = """ Quote names, texts and numbers as in [?"unit price">`9` && "城市"=='Oslo']"""
_DELIMITERS = {".csv": None, ".tsv": "\t"}
_LONGEST_EXPRESSION = 1000
# Each multi-select can copy the data, so a chain of them grows exponentially.
_MOST_COPIES = 1000
_SELECTIONS = ("multi_select_list", "multi_select_dict")


def as_text(value: Any) -> str:
    """A tool's return value as text."""
    if isinstance(value, bytes | bytearray):
        return decode(value)
    if isinstance(value, str):
        return value
    return jsonutil.dumps(to_jsonable_python(value, fallback=str, inf_nan_mode="null")).decode()


def parse(text: str, name: str) -> Any:
    """JSON, whole or one value to a line."""
    text = text.removesuffix(NOT_UTF8)
    in_lines = Path(name).suffix.lower() in (".jsonl", ".ndjson")
    try:
        value = _lines(text, name) if in_lines else _whole(text, name)
    except RecursionError:
        raise FoldlineError(
            f"{name} is nested more than {jsonutil.MAX_DEPTH} levels deep."
        ) from None
    jsonutil.check_depth(value)
    return value


def query(text: str, name: str, expression: str, cell_chars: int) -> Callable[[int], str]:
    """A function that renders the answer within a token budget. A .csv or .tsv name is a table."""
    if len(expression) > _LONGEST_EXPRESSION:
        raise FoldlineError(f"An expression may have at most {_LONGEST_EXPRESSION} characters.")
    with _as_foldline_error([]):
        parsed = jmespath.compile(expression.strip() or "@")
        if _copies(parsed.parsed) > _MOST_COPIES:
            raise FoldlineError("This expression chains too many selections; use a simpler one.")
        fields = _names(parsed.parsed, "field")
        made = _names(parsed.parsed, "key_val_pair")
    notes = [NOT_UTF8] if "\ufffd" in text else []
    if (suffix := Path(name).suffix.lower()) in _DELIMITERS:
        table = _tables.read(text, name, _DELIMITERS[suffix])
        table.check(fields - made, name)
        data, notes = table.rows, notes + table.notes(fields)
    else:
        data = parse(text, name)
    with _as_foldline_error(notes):
        value = parsed.search(data)
    said = "".join(f"\n{note}" for note in notes)
    return lambda tokens: preview(value, tokens - tokenizer.count(said), cell_chars, _NARROW) + said


@contextmanager
def _as_foldline_error(notes: list[str]) -> Iterator[None]:
    try:
        yield
    # jmespath also raises built-in errors, as when a number is compared with a string.
    except (JMESPathError, TypeError, ValueError, OverflowError, RecursionError) as error:
        # Its message may quote all of the data.
        said = re.sub(r"for value: .*(?=, expected)", "for a value", str(error), flags=re.DOTALL)
        said = one_line(said, 300) + (_QUOTING if isinstance(error, ParseError) else "")
        raise FoldlineError(" ".join([f"The JMESPath expression failed: {said}", *notes])) from None


def _names(node: Any, kind: str) -> set[str]:
    if not isinstance(node, dict):
        return set()
    own = {node["value"]} if node["type"] == kind else set()
    return own.union(*(_names(child, kind) for child in node["children"]))


def _copies(node: Any) -> int:
    children = node["children"] if isinstance(node, dict) else []
    each = [_copies(child) for child in children]
    return sum(each) if each and node["type"] in _SELECTIONS else math.prod(each)


def _loads(text: str) -> Any:
    """JSON has no form for an infinity or a NaN, so those are null."""
    return json.loads(text, parse_constant=lambda _: None, parse_float=_finite)


def _finite(text: str) -> float | None:
    return number if math.isfinite(number := float(text)) else None


def _whole(text: str, name: str) -> Any:
    try:
        return _loads(text)
    except ValueError as error:
        if getattr(error, "msg", "") == "Extra data":
            return _lines(text, name)
        raise FoldlineError(f"{name} is not JSON: {error}.") from None


def _lines(text: str, name: str) -> list[Any]:
    values = []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            values += [_loads(line)] if line.strip() else []
        except ValueError as error:
            cause = getattr(error, "msg", error)
            raise FoldlineError(f"Line {number} of {name} is not JSON: {cause}.") from None
    return values
