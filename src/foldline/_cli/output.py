"""Terminal output: safe text, tables and a progress bar.

Rich is imported where it is used, so that `--help` stays fast.
"""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from foldline._base.settings import Settings
    from foldline.memory import Commit

# Control characters other than tab and newline, bidirectional overrides, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

# Takes the steps done and the total.
Progress = Callable[[int, int], None]


def plain(text: str) -> str:
    """Escape the characters with which untrusted text could control the terminal."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def spelled_out(text: str) -> str:
    """Escape invisible characters too, so that nothing is hidden in what a user approves."""
    return "".join(c if c.isprintable() or c in "\n\t\xa0\u3000" else ascii(c)[1:-1] for c in text)


def plain_line(text: str) -> str:
    return spelled_out(text).replace("\n", "\\n").replace("\t", "\\t")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def dollars(amount: float) -> str:
    """The inspector's `format.js` rounds the same way."""
    return f"${amount:,.{0 if amount >= 1000 else 2 if amount >= 1 or not amount else 4}f}"


def local_time(time: float) -> str:
    return f"{datetime.fromtimestamp(time):%Y-%m-%d %H:%M}"


def table(rows: Sequence[Sequence[str]], gap: int = 2, figures: bool = False) -> list[str]:
    """Align rows, without wrapping or truncating them. Empty columns are left out.

    With `figures`, every column after the first is right-aligned.
    """
    # Not `rich.table`, which takes a second for 2,000 rows.
    from rich.cells import cell_len

    columns: list[list[str]] = []
    for cells in filter(any, zip(*(map(plain_line, row) for row in rows), strict=True)):
        width = max(map(cell_len, cells))
        pad = str.rjust if figures and columns else str.ljust
        columns.append([pad(cell, width + len(cell) - cell_len(cell)) for cell in cells])
    return [(" " * gap).join(row).rstrip() for row in zip(*columns, strict=True)]


def print_table(rows: Sequence[Sequence[str]]) -> None:
    print("\n".join(table(rows)))


def commit_row(commit: "Commit") -> tuple[str, ...]:
    source = commit.source
    return (
        commit.id,
        local_time(commit.time),
        source.by,
        "(waiting) " * commit.waiting + commit.subject,
        " ".join([source.conversation, *source.handles]),
    )


@contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    """Show a bar on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        yield lambda done, steps: None
        return
    from rich import progress
    from rich.console import Console

    name = progress.TextColumn("{task.description}", markup=False)
    columns = name, progress.BarColumn(), progress.TaskProgressColumn()
    console = Console(stderr=True)
    with progress.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(plain_line(label)[-32:], total=None)
        yield lambda done, steps: bar.update(task, completed=done, total=steps)


def notes_line(settings: "Settings") -> str:
    """For a banner: who writes the notes, since by default they add calls to the user's bill."""
    if settings.own_model_writes_notes:
        return "by the conversation's own model, about one call a fold (--summarizer off stops it)"
    return f"by {settings.summarizer}" if settings.named_summarizer else "off"
