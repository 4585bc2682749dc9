"""Decisions as stored JSON. A field may be added with a default, but never renamed."""

import base64
import zlib
from dataclasses import asdict
from typing import Any

from foldline._base import cache, jsonutil
from foldline._base.history import Size
from foldline._base.plan import Edit, Fold, Hidden


def to_text(value: Any) -> str:
    return jsonutil.dumps(value).decode()


def to_name(text: str) -> str:
    """Escape lone surrogates, which SQLite refuses."""
    return text.encode(errors="backslashreplace").decode()


def encode(decision: Fold | Edit | Hidden) -> str:
    fields = asdict(decision)
    fields.pop("id", None)
    if isinstance(decision, Fold):
        # Uncompressed, briefs would take nearly as much space as the conversation itself.
        fields["brief"] = base64.b64encode(
            zlib.compress(jsonutil.dumps(decision.brief), 1)
        ).decode()
    return to_text(fields)


@cache.by_text(6)
def decode_fold(body: str, id: int) -> Fold:
    fields: jsonutil.Json = jsonutil.loads(body)
    fields["brief"] = jsonutil.loads(zlib.decompress(base64.b64decode(fields["brief"])))
    fields |= {name: tuple(value) for name, value in fields.items() if isinstance(value, list)}
    fields["summarised"] = tuple(map(tuple, fields.get("summarised", ())))
    return Fold(size=Size(*fields.pop("size")), id=id, **fields)


def decode_edit(body: str, id: int) -> Edit:
    fields = jsonutil.loads(body)
    for name in ("texts", "images"):
        fields[name] = {int(place): text for place, text in fields.get(name, {}).items()}
    fields["hidden"] = fields["hidden"] and _hidden(fields["hidden"])
    return Edit(size=Size(*fields.pop("size")), id=id, **fields)


def decode_hidden(body: str) -> Hidden:
    return _hidden(jsonutil.loads(body))


def _hidden(fields: jsonutil.Json) -> Hidden:
    return Hidden(size=Size(*fields.pop("size")), **fields)
