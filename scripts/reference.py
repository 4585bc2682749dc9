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
from scripts import surface

DOCS = Path(__file__).parents[1] / "docs"

_COMMANDS = """\
# Commands

<!-- `make docs` writes this page from the commands' own help, in src/foldline/_cli. -->

Every command takes `-h` or `--help`, and `foldline --version` prints the version. A flag that is
named after a [setting](settings.md) outranks that setting's variable and the files.
"""


def commands_page() -> str:
    commands = dict(surface.commands())
    del commands["foldline"]
    index = [
        (f"[`{name}`](#{name.replace(' ', '-')})", command.get_short_help_str(1000))
        for name, command in commands.items()
        if name.count(" ") == 1
    ]
    parts = [_COMMANDS, _table(("Command", "What it does"), index)]
    for name, command in commands.items():
        parts += [f"{'#' * len(name.split())} {name}\n", inspect.cleandoc(command.help) + "\n"]
        if command.params:
            needed = [_spelt(p) for p in command.params if p.required or not surface.is_flag(p)]
            parts.append(f"```\n{' '.join([name, '[FLAGS]', *needed])}\n```\n")
            rows = [(f"`{_spelt(p)}`", _meaning(p)) for p in command.params]
            parts.append(_table(("Argument or flag", "Meaning"), rows))
    return "\n".join(parts)


def _spelt(parameter: Any) -> str:
    value: str = parameter.metavar or parameter.name.upper()
    if surface.is_flag(parameter):
        names = ", ".join(sorted(parameter.opts, key=len))
        return names if parameter.is_flag else f"{names} {value}"
    value += "..." * (parameter.nargs == -1)
    return value if parameter.required else f"[{value}]"


def _meaning(parameter: Any) -> str:
    default = f" By default, {_shown(parameter.default)}." if parameter.default else ""
    return f"{parameter.help}{default}"


def settings_page() -> str:
    """The page as it stands, with the table under each heading made anew."""
    page = (DOCS / "settings.md").read_text("utf-8")
    for heading, rows in (_groups(Settings) | _groups(ModelSettings)).items():
        section = re.compile(rf"^## {re.escape(heading)}\n(?:(?![#|]).*\n)*((?:\|.*\n)+)", re.M)
        if not (found := section.search(page)):
            raise SystemExit(f"Add a section '## {heading}' with a table to docs/settings.md.")
        table = _table(("Name", "Default", "Range", "Marks", "Meaning"), rows)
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
        row = f"`{name}`", default, _range(surface.bounds(field)), marks, meanings[name]
        groups.setdefault(heading, []).append(row)
    return groups


def _range(bounds: dict[str, float]) -> str:
    words = {"ge": "" if "le" in bounds else "at least ", "gt": "above ", "le": "to "}
    if "gt" in bounds:
        bounds.pop("ge", None)
    return " ".join(word + _shown(bounds[key]) for key, word in words.items() if key in bounds)


def _shown(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return f"{value:,}" if value >= 10_000 else str(value)
    return f"`{value}`" if value else "unset"


def _table(head: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    cells = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in (head, *rows)]
    lines = [f"| {row} |\n" for row in cells]
    return "".join([lines[0], "|-" * len(head) + "|\n", *lines[1:]])


PAGES = {"commands.md": commands_page, "settings.md": settings_page}

if __name__ == "__main__":
    for name, page in PAGES.items():
        (DOCS / name).write_text(page(), "utf-8", newline="\n")
    surface.record()
