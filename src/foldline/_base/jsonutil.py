"""Read, write and hash JSON without changing any value, and with a limit on nesting.

Bodies go through pydantic_core. orjson would turn integers over 64 bits into floats, and NaN into
null, without an error.
"""

import hashlib
import json
import marshal
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import pydantic_core

from foldline._base.errors import FoldlineError

Json = dict[str, Any]

MAX_DEPTH = 100
_TOO_DEEP = f"The JSON is nested more than {MAX_DEPTH} levels deep."
_NOT_JSON = (
    "The request must hold plain JSON values only: dicts, lists, strings and numbers. "
    "Convert an SDK object with its `model_dump()`."
)
# Larger than any real count, yet sums of it still fit a float and a database integer.
_MAX_COUNT = 2**40
_SCALARS = (str, int, float, type(None))
_EXACT_SCALARS = frozenset({*_SCALARS, bool})
_EXACT_KEYS = frozenset({str})
_ESCAPES = re.compile(r'(?:\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt]))+')
_COMPACT = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
_SORTED = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), sort_keys=True)


def loads(data: bytes | str) -> Any:
    # The fast parser refuses lone surrogates and a BOM, and its errors are less clear.
    with suppress(ValueError, TypeError):
        return pydantic_core.from_json(data, cache_strings="keys")
    try:
        return json.loads(data)
    except RecursionError:
        raise FoldlineError(_TOO_DEEP) from None
    except ValueError as error:
        raise FoldlineError(f"The body is not valid JSON: {error}.") from None


def parsed(data: bytes | str) -> Any:
    """The value of text that may or may not be JSON, such as a call's arguments; else None."""
    try:
        value = loads(data)
        check_depth(value)
    except FoldlineError:
        return None
    return value


def unescaped(text: str) -> str:
    """Decode the JSON escapes in a text, which need not be valid JSON."""
    return _ESCAPES.sub(lambda run: json.loads(f'"{run[0]}"'), text)


def dumps(value: Any, *, sort_keys: bool = False) -> bytes:
    text = (_SORTED if sort_keys else _COMPACT).encode(value)
    # Python's escape for a lone surrogate is also JSON's.
    return text.encode(errors="backslashreplace")


def body(value: Any) -> bytes:
    """Like `dumps` and faster, but it formats floats differently: never hash the result."""
    try:
        return pydantic_core.to_json(value)
    except ValueError:  # A lone surrogate.
        return dumps(value)


def marks(data: bytes) -> int:
    """Count commas and opening brackets, which is an upper bound on the nested values."""
    return data.count(b",") + data.count(b"[") + data.count(b"{")


def check_depth(value: Any) -> None:
    """Raise if the value is nested too deeply, or holds a type that JSON lacks."""
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        below: list[Any] = []
        for item in level:
            if isinstance(item, dict):
                if not all(isinstance(key, _SCALARS) for key in item):
                    raise FoldlineError(_NOT_JSON)
                below += item.values()
            elif isinstance(item, list | tuple):
                below += item
            elif not isinstance(item, _SCALARS):
                raise FoldlineError(_NOT_JSON)
        if not (level := below):
            return
    raise FoldlineError(_TOO_DEEP)


def plain(value: Any) -> Any:
    """What a server would parse from it: enums, tuples and subclasses become JSON's own types.

    A value that has only those types already is returned itself.
    """
    if _is_plain([value], 2 * MAX_DEPTH):
        return value
    try:
        return json.loads(_COMPACT.encode(value))
    except TypeError:
        raise FoldlineError(_NOT_JSON) from None
    except (RecursionError, ValueError):  # ValueError is a circular reference.
        raise FoldlineError(_TOO_DEEP) from None


def _is_plain(values: Iterable[Any], depth: int) -> bool:
    for value in values:
        kind = type(value)
        if kind in _EXACT_SCALARS:
            continue
        if kind is dict and _EXACT_KEYS.issuperset(map(type, value)):
            value = value.values()
        elif kind is not list:
            return False
        if not depth or not _is_plain(value, depth - 1):
            return False
    return True


def content_hash(value: Any) -> str:
    """A hash that is the same in every process and release, so it may be stored."""
    try:
        return hashlib.sha256(dumps(value, sort_keys=True)).hexdigest()[:32]
    except TypeError:
        raise FoldlineError(_NOT_JSON) from None


def fingerprint(value: Any) -> bytes:
    """A key for caches in memory: much quicker than `content_hash`, and never stored."""
    try:
        # Version 2 has no back-references, so equal values give equal bytes.
        return hashlib.sha256(marshal.dumps(value, 2)).digest()
    except ValueError as error:
        raise FoldlineError(_TOO_DEEP if "deep" in str(error) else _NOT_JSON) from None


def strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings(item)


# Clients, servers and logs send any shape. These accessors read a wrong type as empty.


def as_dict(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def as_dicts(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def as_count(value: Any) -> int:
    return min(value, _MAX_COUNT) if type(value) is int and value > 0 else 0
