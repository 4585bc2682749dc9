"""How the tools are declared. Rewording one breaks the cache of every running conversation."""

from collections.abc import Mapping
from typing import Any

from foldline._base.errors import FoldlineError, NotFound
from foldline._base.jsonutil import Json
from foldline._wire.base import Tool


def _schema(required: list[str], **properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": required}


def _text(description: str = "") -> Json:
    return {"type": "string", **({"description": description} if description else {})}


TOOLS = (
    Tool(
        "memory_read",
        "Read a file of the memory that is kept from one conversation to the next.",
        _schema(
            ["name"],
            name=_text(),
            offset={"type": "integer", "description": "The character to start at."},
        ),
    ),
    Tool(
        "memory_search",
        "Search the memory for what was learnt in other conversations.",
        _schema(["query"], query=_text()),
    ),
    Tool(
        "memory_write",
        "Save a fact that later conversations will need, or correct one. Never save a secret. "
        "Files under system/ go into every prompt, so a write there waits for the user's consent.",
        _schema(
            ["name", "text"],
            name=_text("A Markdown file, such as projects/shop.md. It is made if it is new."),
            text=_text("Added at the end of the file, or put in place of `old`."),
            old=_text("An exact passage of the file to replace."),
            description=_text("One line on what the file holds."),
        ),
    ),
)


def checked(name: str, arguments: Mapping[str, Any]) -> Json:
    """The arguments that a tool takes. Models send null for those that they mean to leave out."""
    schema = next((tool.schema for tool in TOOLS if tool.name == name), None)
    if schema is None:
        raise NotFound(f"The memory has no tool {name[:40]!r}.")
    given = {key: arguments[key] for key in schema["properties"] if arguments.get(key) is not None}
    for key, about in schema["properties"].items():
        kind, value = int if about["type"] == "integer" else str, given.get(key)
        if kind is int and isinstance(value, str) and value.isdecimal() and len(value) < 10:
            given[key] = int(value)
        elif type(value) is not kind and (key in given or key in schema["required"]):
            raise FoldlineError(f"Give `{key}` as {'a whole number' if kind is int else 'text'}.")
    return given
