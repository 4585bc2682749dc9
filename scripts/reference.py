"""`make docs`: write the command and settings references, and record what is newly public."""

import ast
import inspect
import re
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from foldline._base.settings import Mark, ModelSettings, Settings
from foldline._cli.options import _SHARED
from scripts import surface

DOCS = Path(__file__).parents[1] / "docs"

_COMMANDS = """\
# Commands

<!-- `make docs` writes this page from the commands' own help, in src/foldline/_cli. -->

Every command takes `-h` or `--help`, and `foldline --version` prints the version. All but
{without} take `--config FILE`. That flag, and those named after a setting, are explained in
[settings](settings.md). `--tenant NAME` picks a [tenant](deploying.md#keys-and-tenants). Several
commands share these:
"""


def commands_page() -> str:
    commands = {name.removeprefix("foldline "): each for name, each in surface.commands()}
    del commands["foldline"]
    users: dict[tuple[str, str], list[str]] = {}
    for name, command in commands.items():
        for parameter in filter(surface.is_flag, _own(command)):
            users.setdefault(_entry(parameter), []).append(name)
    shared = {entry: names for entry, names in users.items() if len(names) > 1}
    without = [
        f"`{name}`"
        for name, each in commands.items()
        if not hasattr(each, "commands") and all(p.name != "config" for p in each.params)
    ]
    parts = [
        _COMMANDS.format(without=" and ".join(without)),
        "".join(f"- {flag} ({', '.join(shared[flag, text])}): {text}\n" for flag, text in shared),
    ]
    for name, command in commands.items():
        text = " ".join(command.help.split())
        if stock := [f"`{p.opts[0]}`" for p in command.params if _is_stock(p)]:
            text += f" Takes {', '.join(stock)}."
        parts += [f"#{'#' * len(name.split())} foldline {name}\n", text + "\n"]
        if own := [entry for entry in map(_entry, _own(command)) if entry not in shared]:
            parts.append("".join(f"- {flag}: {text}\n" for flag, text in own))
    return "\n".join(parts)


def _is_stock(parameter: Any) -> bool:
    """Whether it is one of the flags of `takes`, and this command has not reworded it."""
    return _SHARED.get(parameter.name) == (parameter.metavar, parameter.help)


def _own(command: Any) -> list[Any]:
    return [p for p in command.params if p.name != "config" and not _is_stock(p)]


def _entry(parameter: Any) -> tuple[str, str]:
    required = " Required." if parameter.required and surface.is_flag(parameter) else ""
    default = f" By default, {_shown(parameter.default)}." if parameter.default else ""
    return f"`{_spelt(parameter)}`", f"{parameter.help}{default}{required}"


def _spelt(parameter: Any) -> str:
    value: str = parameter.metavar or parameter.name.upper()
    if surface.is_flag(parameter):
        names = ", ".join(sorted(parameter.opts, key=len))
        return names if parameter.is_flag else f"{names} {value}"
    value += "..." * (parameter.nargs == -1)
    return value if parameter.required else f"[{value}]"


def settings_page() -> str:
    """The page as it stands, with the table under each heading made anew."""
    page = (DOCS / "settings.md").read_text("utf-8")
    for heading, rows in (_groups(Settings) | _groups(ModelSettings)).items():
        section = re.compile(rf"^## {re.escape(heading)}\n(?:(?![#|]).*\n)*((?:\|.*\n)+)", re.M)
        if not (found := section.search(page)):
            raise SystemExit(f"Add a section '## {heading}' with a table to docs/settings.md.")
        table = _table(("Name", "Default", "Meaning"), rows)
        page = page[: found.start(1)] + table + page[found.end(1) :]
    return page


def _groups(model: type[BaseModel]) -> dict[str, list[tuple[str, ...]]]:
    """A row for each field, under the comment that heads its group in the source."""
    source = inspect.getsource(model)
    starts = {name: title for title, name in re.findall(r"^    # (.+)\n    (\w+):", source, re.M)}
    [body] = [node.body for node in ast.parse(source).body if isinstance(node, ast.ClassDef)]
    meanings = {
        ast.unparse(field.target): " ".join(ast.literal_eval(after.value).split())
        for field, after in pairwise(body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }
    groups: dict[str, list[tuple[str, ...]]] = {}
    heading = ""
    for name, field in model.model_fields.items():
        if name not in meanings:
            raise SystemExit(f"Give the setting {name} a docstring, in _base/settings/schema.py.")
        heading = starts.get(name, heading)
        default = _shown(None if field.default_factory else field.default)
        marks = ", ".join(mark.value for mark in Mark if mark in field.metadata)
        label = f"`{name}` ({marks})" if marks else f"`{name}`"
        meaning = meanings[name] + _range(surface.bounds(field))
        groups.setdefault(heading, []).append((label, default, meaning))
    return groups


def _range(bounds: dict[str, float]) -> str:
    """A sentence, or nothing where any number that is not negative will do."""
    if "gt" in bounds:
        return f" Above {_shown(bounds['gt'])}."
    if "le" in bounds:
        return f" From {_shown(bounds['ge'])} to {_shown(bounds['le'])}."
    return f" At least {_shown(bounds['ge'])}." if bounds.get("ge") else ""


def _shown(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return f"{value:,}" if value >= 10_000 else str(value)
    return f"`{value}`" if value else ""


def _table(head: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    cells = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in (head, *rows)]
    lines = [f"| {row} |\n" for row in cells]
    return "".join([lines[0], "|-" * len(head) + "|\n", *lines[1:]])


PAGES = {"commands.md": commands_page, "settings.md": settings_page}

if __name__ == "__main__":
    for name, page in PAGES.items():
        (DOCS / name).write_text(page(), "utf-8", newline="\n")
    surface.record()
