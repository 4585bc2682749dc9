"""What users may depend on, as a table from each public thing to its form.

A parameter, a flag and a field each have a row of their own, so that a new optional one changes no
other row. What a caller must give stands in the row of its function or command.
"""

import asyncio
import inspect
import json
import re
from collections.abc import Iterator
from contextlib import closing
from enum import Enum
from importlib import import_module
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import aiohttp
import typer
from pydantic.fields import FieldInfo

import foldline
from foldline._base import settings as _settings
from foldline._cli import app
from foldline._engine import Core
from foldline._engine.exchange.exchange import _ROUTED
from foldline._serve.inspector import PREFIX
from foldline._serve.server import serving

RECORD = Path(__file__).parents[1] / "tests" / "surface.json"
OWN_PAGES = ("/healthz", "/metrics", f"{PREFIX}/")
_SPECIAL = {
    "__call__",
    "__contains__",
    "__enter__",
    "__aenter__",
    "__getitem__",
    "__iter__",
    "__len__",
}

Rows = Iterator[tuple[str, str]]


def current() -> dict[str, str]:
    return dict([*_names(), *_flags(), *_fields(), *_routes()])


def recorded() -> dict[str, str]:
    return dict(json.loads(RECORD.read_text("utf-8"))) if RECORD.exists() else {}


def record() -> None:
    """Only adds, so that no break is recorded by accident."""
    text = json.dumps(current() | recorded(), indent=0, sort_keys=True, ensure_ascii=False)
    RECORD.write_text(text + "\n", "utf-8", newline="\n")


def commands(name: str = "foldline", command: Any = None) -> Iterator[tuple[str, Any]]:
    """Every command under its whole name, such as "foldline memory log"."""
    command = command or typer.main.get_command(app)
    yield name, command
    for word, inner in getattr(command, "commands", {}).items():
        yield from commands(f"{name} {word}", inner)


def is_flag(parameter: Any) -> bool:
    return bool(parameter.param_type_name == "option")


def bounds(field: FieldInfo) -> dict[str, float]:
    """The limits of a number, from however many layers of `Annotated`."""

    def marks(kind: Any) -> Iterator[Any]:
        yield kind
        for inner in (*getattr(kind, "metadata", ()), *get_args(kind)):
            yield from marks(inner)

    found = [*marks(field.annotation), *marks(field)]
    return {key: getattr(m, key) for m in found for key in ("ge", "gt", "le") if hasattr(m, key)}


def public_modules() -> list[str]:
    root = Path(foldline.__file__).parents[1]
    paths = [path.relative_to(root).with_suffix("") for path in root.glob("foldline/**/*.py")]
    names = [".".join(path.parts).removesuffix(".__init__") for path in paths]
    return sorted(name for name in names if "._" not in name)


def _names() -> Rows:
    for module in map(import_module, public_modules()):
        for name in module.__all__:
            yield from described(f"{module.__name__}.{name}", getattr(module, name))


def described(name: str, thing: Any) -> Rows:
    if inspect.isclass(thing):
        yield from _class(name, thing)
    elif inspect.isfunction(thing) or inspect.ismethod(thing):
        yield from _callable(
            name, "async def" if inspect.iscoroutinefunction(thing) else "def", thing
        )
    else:
        yield name, "attribute"


def _class(name: str, kind: type) -> Rows:
    if issubclass(kind, Exception | Enum):
        yield name, "enum" if issubclass(kind, Enum) else "exception"
    else:
        yield from _callable(name, "class", kind)
    own = [base for base in kind.__mro__ if base.__module__.startswith("foldline.")]
    members = {member for base in own for member in (*vars(base), *inspect.get_annotations(base))}
    for base in own:
        members |= set(re.findall(r"\bself\.(\w+)(?:: [^=\n]+)? = ", inspect.getsource(base)))
    for member in sorted(members):
        if not member.startswith("_") or member in _SPECIAL:
            yield from described(f"{name}.{member}", getattr(kind, member, None))


def _callable(name: str, word: str, thing: Any) -> Rows:
    signature = inspect.signature(thing)
    parameters = [p for p in signature.parameters.values() if p.name != "self" and p.name[0] != "_"]
    needed = []
    for place, p in enumerate(parameters, 1):
        stars = "*" * (p.kind is p.VAR_POSITIONAL) + "**" * (p.kind is p.VAR_KEYWORD)
        form = _type(p.annotation)
        if p.default is not p.empty:
            form += f" = {_value(p.default)}"
        elif not stars:
            needed.append(p.name)
        if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD):
            form += f", at {place}" + " only" * (p.kind is p.POSITIONAL_ONLY)
        yield f"{name}({stars}{p.name})", form
    gives = "" if word == "class" else f" -> {_type(signature.return_annotation)}"
    yield name, f"{word} ({', '.join(needed)}){gives}"


def _type(kind: Any) -> str:
    """The same in every version of Python, and wherever a class is kept."""
    origin, inner = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return _type(inner[0])
    if origin in (Union, UnionType):
        return " | ".join(sorted(map(_type, inner)))
    if origin is Literal:
        return " | ".join(sorted(map(repr, inner)))
    if isinstance(kind, list):
        return f"[{', '.join(map(_type, kind))}]"
    if inner:
        return _type(origin) + _type(list(inner))
    if kind in (None, NoneType, ...):
        return "..." if kind is ... else "None"
    return str(getattr(kind, "__forward_arg__", None) or getattr(kind, "__name__", kind))


def _value(value: Any) -> str:
    """An object's own fields have their own rows."""
    if type(value) in (NoneType, bool, int, float, str, tuple, dict):
        return repr(value)
    return str(getattr(value, "name" if isinstance(value, Enum) else "__name__", "..."))


def _flags() -> Rows:
    for name, command in commands():
        needed = [p.opts[0] for p in command.params if is_flag(p) and p.required]
        arguments = [p for p in command.params if not is_flag(p)]
        needed += [f"argument {n}" for n, p in enumerate(arguments, 1) if p.required]
        yield name, f"command ({', '.join(needed)})"
        for place, p in enumerate(arguments, 1):
            yield f"{name} argument {place}", "many" if p.nargs == -1 else "one"
        for p in filter(is_flag, command.params):
            for flag in p.opts:
                yield f"{name} {flag}", "switch" if p.is_flag else f"value = {p.default!r}"


def _fields() -> Rows:
    for prefix, model in (("", _settings.Settings), ("models.*.", _settings.ModelSettings)):
        for name, field in model.model_fields.items():
            limits = [f"{key} {limit}" for key, limit in sorted(bounds(field).items())]
            form = f"{_type(field.annotation)} = {_value(field.default)}"
            yield f"setting {prefix}{name}", ", ".join([form, *limits])
    for name in _settings.PRESETS:
        yield f"preset {name}", "preset"


def _routes() -> Rows:
    for wire in _ROUTED:
        yield f"POST *{wire.path}", f"folds {wire.name}"
        if wire.counting_path:
            yield f"POST *{wire.counting_path}", f"counts {wire.name}"
    yield from asyncio.run(_own_pages())


async def _own_pages() -> list[tuple[str, str]]:
    """These stand in no table, so a real proxy is asked for them."""
    rows = []
    with closing(Core(_settings.validate({"store": ":memory:"}))) as core:
        async with serving(core, None, 0) as url, aiohttp.ClientSession(url) as session:
            for path in OWN_PAGES:
                async with session.get(path) as response:
                    if response.ok:
                        rows.append((f"GET {path}", response.content_type))
    return rows
