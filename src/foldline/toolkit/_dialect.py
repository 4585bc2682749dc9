"""How a CSV file is laid out: its separator, and the title lines above its heading."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from foldline._base.errors import FoldlineError

_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs"}
# Excel's way to declare a separator.
_DECLARED = re.compile(r'"?sep=([^\w\n"])"?[,;\t ]*\n', re.IGNORECASE)
# As in 0150, 1.234,5, $20 or 2024-03-01.
_FIGURE = re.compile(r"\W{0,2}\d[\d.,'\s/:-]*\W{0,2}")
_YEAR = re.compile(r"(?:19|20)\d\d")
_MOST_TITLES = 10
_SAMPLED_ROWS = 200
_SAMPLED_CHARS = 2**16


class Row(NamedTuple):
    # The number of its last line.
    line: int
    cells: list[str]
    after_blank: bool


def rows(text: str, name: str, separator: str, quoted: bool = True) -> Iterator[Row]:
    """Each row that is not blank."""
    # The limit is global to the process, so never lower it.
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    reader = csv.reader(
        io.StringIO(text),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    after_blank = False
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield Row(reader.line_num, cells, after_blank)
            after_blank = not any(cells)
    except csv.Error as error:
        raise FoldlineError(f"Cannot read line {reader.line_num} of {name}: {error}.") from None


def declared(text: str) -> tuple[str | None, str]:
    """The separator that a first line such as `sep=;` names, and the text with that line blank."""
    found = _DECLARED.match(text)
    return (found[1], text[found.end() - 1 :]) if found else (None, text)


def detect(text: str, name: str) -> str:
    """CleverCSV ranks the separators by how evenly each splits the rows."""
    # Imported on use: it takes a quarter of a second.
    from clevercsv.detect_pattern import pattern_score
    from clevercsv.dialect import SimpleDialect

    if len(text) > _SAMPLED_CHARS:
        text = text[: text.rfind("\n", 0, _SAMPLED_CHARS) + 1 or _SAMPLED_CHARS]
    filled = re.sub(r"\n+", "\n", text.strip("\n"))
    scores = {each: pattern_score(filled, SimpleDialect(each, '"', "")) for each in _NAMES}
    samples = {each: _sample(text, each) for each in _NAMES}
    ranked = sorted(_NAMES, key=lambda each: -scores[each])
    for separator in ranked:
        top = samples[separator]
        if top and len(top[titles(top, name)].cells) > 1:
            for other in _NAMES:
                if other != separator and scores[other] == scores[separator] and _is_even(top):
                    raise FoldlineError(
                        f"{name} splits as evenly at {_NAMES[separator]} as at {_NAMES[other]}. "
                        'Name its separator in a first line, such as "sep=;".'
                    )
            return separator
        start = next((i for i, row in enumerate(top) if len(row.cells) > 1), len(top))
        if len(top) - start > 1 and _is_even(top[start:]):
            raise FoldlineError(
                f"{name} is either one column whose cells hold {_NAMES[separator]}, or a table "
                f"with a title above line {top[start].line}. Put such cells in quotes, or a blank "
                "line below the title."
            )
    return ","


def titles(top: list[Row], name: str) -> int:
    """The number of title rows. A one-cell row may be data, so it counts only with evidence."""
    count = next((i for i, row in enumerate(top[: _MOST_TITLES + 1]) if any(row.cells[1:])), 0)
    if not count:
        return 0
    heading, body = top[count], top[count + 1 : _SAMPLED_ROWS]
    if heading.after_blank and 2 * sum(len(row.cells) > 1 for row in body) >= len(body):
        return count
    if any(_FIGURE.fullmatch(cell) and not _YEAR.fullmatch(cell) for cell in heading.cells):
        return 0
    # A spreadsheet pads a title with separators, to the width of the table.
    padded = all(len(row.cells) == len(heading.cells) for row in top[:count])
    named = (i for i, cell in enumerate(heading.cells) if cell and not _YEAR.fullmatch(cell))
    has_figures = any(_holds_figures(body, column) for column in named)
    if not padded or len(heading.cells) > 2:
        return count if padded or has_figures else 0
    # With two columns, a padded title looks just like a heading whose second cell is blank.
    raise FoldlineError(
        f"The heading of {name} is either line {top[0].line}, whose second cell is blank, or line "
        f"{heading.line}, below a title. Name that column, or put a blank line below the title."
    )


def _sample(text: str, separator: str) -> list[Row]:
    """The first rows, up to any that this separator cannot read."""
    found: list[Row] = []
    with suppress(FoldlineError):
        for row in rows(text, "", separator, quoted=separator != "\t"):
            found.append(row)
            if len(found) == _SAMPLED_ROWS:
                break
    return found


def _is_even(top: list[Row]) -> bool:
    return len({len(row.cells) for row in top}) == 1


def _holds_figures(body: list[Row], column: int) -> bool:
    cells = (row.cells[column] for row in body if column < len(row.cells))
    return bool(body) and 2 * sum(bool(_FIGURE.fullmatch(cell)) for cell in cells) >= len(body)
