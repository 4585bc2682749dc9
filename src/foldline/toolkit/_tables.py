"""A CSV or TSV file as a list of objects, with notes on what could mislead a query."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from foldline._base import jsonutil
from foldline._base.errors import FoldlineError
from foldline._base.markup import one_line
from foldline.toolkit import _dialect

# A leading zero, more digits than a float holds or an unsigned exponent marks a code.
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:[eE][+-][0-9]{1,2})?")
_MISSING = re.compile(r"|-|n/?a|nan|null|none|#n/a|#[a-z/0]+[!?]", re.IGNORECASE)
# As in 0150, 1.234,5 or $20.
_LIKE_A_NUMBER = re.compile(r"\W{0,2}\d[\d.,'\s]*\W{0,2}")
_ASCII_DIGITS = str.maketrans("０１２３４５６７８９．－−", "0123456789.--")
_TOTAL = re.compile(
    r"(?:(?:grand |sub)?totals?|sum|summe|gesamt|[合总總][计計])[:：]?", re.IGNORECASE
)
# A model that writes a table may leave its Markdown fence around it.
_FENCED = re.compile(r"\s*```\w*(\n.*\n)```\s*", re.DOTALL)
_SAMPLED = 200
_NAMED_COLUMNS = 40


@dataclass(frozen=True, slots=True)
class Table:
    rows: list[dict[str, Any]]
    columns: list[str]
    # The lines above the heading.
    titles: list[str]

    def check(self, fields: Collection[str], name: str) -> None:
        """JMESPath reads a misspelt column as null, so the query would just find nothing."""
        if self.columns and (unknown := sorted(set(fields) - set(self.columns))):
            known = ", ".join(map(_quoted, self.columns[:_NAMED_COLUMNS]))
            more = " and more" if len(self.columns) > _NAMED_COLUMNS else ""
            raise FoldlineError(f"{name} has no column {_quoted(unknown[0])}, only {known}{more}.")

    def notes(self, fields: Collection[str]) -> list[str]:
        titles = ", ".join(map(_quoted, self.titles))
        notes = [f"[Title lines above the heading are left out: {titles}.]"] if titles else []
        notes += self._row_notes()
        for column in (each for each in self.columns if each in fields):
            cells = [row[column] for row in self.rows if isinstance(row[column], str)]
            sample = [cell for cell in cells[:_SAMPLED] if cell]
            if 2 * sum(bool(_LIKE_A_NUMBER.fullmatch(cell)) for cell in sample) > len(sample):
                odd = _quoted(next(filter(_is_text, cells), cells[0]))
                return [*notes, f"[{_quoted(column)} compares and sorts as text: it holds {odd}.]"]
        return notes

    def _row_notes(self) -> Iterator[str]:
        """Warn of a first or last row that may not be data. It is kept, since that is a guess."""
        if len(self.rows) < 3:
            return
        first, *below = (list(map(_as_cell, row.values())) for row in self.rows[:_SAMPLED])
        if not any(map(_LIKE_A_NUMBER.fullmatch, first)) and any(
            _is_text(top) and all(map(_NUMBER.fullmatch, cells))
            for top, *cells in zip(first, *below, strict=True)
        ):
            yield "[The first row may be units or a second heading; [1:] leaves it out.]"
        if any(_TOTAL.fullmatch(_as_cell(value)) for value in self.rows[-1].values()):
            yield "[The last row may be a total; [:-1] leaves it out.]"


def read(text: str, name: str, delimiter: str | None) -> Table:
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1]
    declared, text = _dialect.declared(text)
    delimiter = declared or delimiter or _dialect.detect(text, name)
    try:
        found = list(_dialect.rows(text, name, delimiter))
    except FoldlineError:
        if delimiter != "\t":
            raise
        # A spreadsheet quotes the cells between tabs, and most other programs do not.
        found = list(_dialect.rows(text, name, delimiter, quoted=False))
    if not found:
        return Table([], [], [])
    count = _dialect.titles(found, name)
    titles = [row.cells[0] for row in found[:count]]
    # A separator at the end of every line makes no column.
    width = max(max(i for i, cell in enumerate(row.cells, 1) if cell) for row in found[count:])
    names = _distinct(found[count].cells[:width])
    rows = [(row.line, row.cells) for row in found[count + 1 :]]
    for line, row in rows:
        if any(row[len(names) :]):
            cause = f"it has {len(row)} cells, and the heading has {len(names)}"
            raise FoldlineError(f"Cannot read line {line} of {name}: {cause}.")
    # Short rows are padded, so a small file with a wide heading could make a vast table.
    if len(names) * len(rows) > max(len(text), 10**6):
        raise FoldlineError(f"Most rows of {name} lack most of its {len(names)} columns.")
    columns = [_typed([r[i] if i < len(r) else "" for _, r in rows]) for i in range(len(names))]
    objects = [dict(zip(names, cells, strict=True)) for cells in zip(*columns, strict=True)]
    return Table(objects, names, titles)


def _distinct(heading: list[str]) -> list[str]:
    """Unique column names, so that no column overwrites another."""
    names: dict[str, None] = {}
    tries = Counter[str]()
    for number, cell in enumerate(heading, 1):
        name = base = cell or f"column_{number}"
        while name in names:
            tries[base] += 1
            name = f"{base}_{tries[base] + 1}"
        names[name] = None
    return list(names)


def _is_text(cell: str) -> bool:
    return not _NUMBER.fullmatch(cell) and not _MISSING.fullmatch(cell)


def _typed(cells: list[str]) -> list[Any]:
    """A column is of numbers only if each cell is one, or stands for a missing one."""
    plain = [cell if cell.isascii() else cell.translate(_ASCII_DIGITS) for cell in cells]
    if any(map(_is_text, plain)) or (any(plain) and not any(map(_NUMBER.fullmatch, plain))):
        return cells
    return [jsonutil.loads(cell) if _NUMBER.fullmatch(cell) else None for cell in plain]


def _as_cell(value: Any) -> str:
    return "" if value is None else str(value)


def _quoted(text: str) -> str:
    return jsonutil.dumps(one_line(text, 40)).decode()
