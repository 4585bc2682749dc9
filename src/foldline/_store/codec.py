"""Decisions as stored JSON. A field may be added with a default, but never renamed."""

import base64
import zlib
from dataclasses import asdict
from functools import lru_cache
from typing import Any

from foldline import _json
from foldline._decisions import Edit, Fold, Hidden
from foldline._history import Size


def to_text(value: Any) -> str:
    return _json.dumps(value).decode()


def to_name(text: str) -> str:
    """SQLite refuses a lone surrogate."""
    return text.encode(errors="backslashreplace").decode()


def encode(decision: Fold | Edit | Hidden) -> str:
    fields = asdict(decision)
    fields.pop("id", None)
    if isinstance(decision, Fold):
        # Briefs would otherwise take nearly as much room as the conversation's own text.
        fields["brief"] = base64.b64encode(zlib.compress(_json.dumps(decision.brief), 1)).decode()
    return to_text(fields)


# Every call loads its fold again, and a brief is slow to unpack.
@lru_cache(maxsize=256)
def decode_fold(body: str, id: int) -> Fold:
    fields: _json.Json = _json.loads(body)
    fields["brief"] = _json.loads(zlib.decompress(base64.b64decode(fields["brief"])))
    fields |= {name: tuple(value) for name, value in fields.items() if isinstance(value, list)}
    fields["summarised"] = tuple(map(tuple, fields.get("summarised", ())))
    return Fold(size=Size(*fields.pop("size")), id=id, **fields)


def decode_edit(body: str, id: int) -> Edit:
    fields = _json.loads(body)
    for name in ("texts", "images"):
        fields[name] = {int(place): text for place, text in fields.get(name, {}).items()}
    fields["hidden"] = fields["hidden"] and _hidden(fields["hidden"])
    return Edit(size=Size(*fields.pop("size")), id=id, **fields)


def decode_hidden(body: str) -> Hidden:
    return _hidden(_json.loads(body))


def _hidden(fields: _json.Json) -> Hidden:
    return Hidden(size=Size(*fields.pop("size")), **fields)
