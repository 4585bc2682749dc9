"""Terminal output: safe text, tables, a progress bar, and the reports of recorded totals.

Rich is imported where it is used, so that `--help` stays fast.
"""

import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from foldline._base.settings import Settings
    from foldline._store.totals import Totals
    from foldline.memory import Commit

# Control characters other than tab and newline, bidirectional overrides, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_NAME_WIDTH = 28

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


def stats_report(whole: "Totals", models: Mapping[str, "Totals"]) -> str:
    counts = [(whole.conversations, "conversation"), (whole.calls, "call"), (whole.folds, "fold")]
    hits = whole.tokens_cached_without / max(whole.tokens_without, 1)
    rows = [
        ["", "with Foldline", "agent alone"],
        ["", f"({whole.basis})", "(estimated)"],
        ["input tokens", f"{whole.tokens_sent:,}", f"{whole.tokens_without:,}"],
        ["cache hits", f"{whole.cache_hits or 0:.0%}", f"{hits:.0%}"],
        ["bill", *_bills(whole)],
    ]
    heading = ", ".join(counted(*each) for each in counts)
    parts = [[heading], table(rows, gap=3, figures=True), _verdict(whole)]
    if len(models) > 1:
        rows = [["model", "calls", "cache hits", "with", "alone"]]
        for name, each in sorted(models.items(), key=lambda item: -item[1].tokens_sent):
            calls = each.calls + each.recall_calls + each.idle_calls
            rows.append(
                [_model_name(name), f"{calls:,}", f"{each.cache_hits or 0:.0%}", *_bills(each)]
            )
        parts.append(table(rows, gap=3, figures=True))
    return "\n\n".join("\n".join(lines) for lines in parts)


def run_report(totals: "Totals") -> list[str]:
    ours, without = _bills(totals)
    return [
        f"{counted(totals.calls, 'call')}, {counted(totals.folds, 'fold')}",
        f"input tokens: {totals.tokens_sent:,} with Foldline, {totals.tokens_without:,} alone",
        f"bill: {ours} with ({totals.basis}), {without} alone (estimated)",
        *_verdict(totals),
    ]


def _verdict(totals: "Totals") -> list[str]:
    """Whether Foldline saved money, and the caveats of that figure."""
    saved = totals.saved or 0
    if saved >= 0.005:
        lines = [f"It saved about {saved:.0%}."]
    else:
        cost = f"about {-saved:.0%} more" if saved <= -0.005 else "about the same"
        lines = [f"It did not pay: the bill was {cost}."]
    times = counted(totals.compactions_without, "time")
    how = f"have compacted {times}" if totals.compactions_without else "not have compacted"
    if totals.rough_calls:
        rough = counted(totals.rough_calls, "call")
        lines.append("That is against the agent alone, compacting as it would.")
        lines.append(f"The estimate is rough for {rough} that an earlier release recorded.")
    else:
        lines.append(f"That is against the agent alone, which would {how}.")
    own = [
        (totals.recall_calls, "recall round"),
        (totals.repair_calls, "repair"),
        (totals.idle_calls, "idle call"),
    ]
    if named := " and ".join(counted(*each) for each in own if each[0]):
        spent = _money(totals, totals.dollars_own, totals.bill_own)
        lines.append(
            f"The bill includes {spent} for {named}."
            if totals.own_in_bill
            else f"That is before the cost of {named}, for which no price is known."
        )
    if totals.cache_breaks:
        lines.append(f"A client broke the cache at {counted(totals.cache_breaks, 'call')}.")
    if not totals.in_dollars:
        lines.append("No price is known, so a unit is the price of one uncached input token.")
    elif totals.unpriced_calls:
        lines.append(f"The dollars leave out {counted(totals.unpriced_calls, 'unpriced call')}.")
    return lines


def _bills(totals: "Totals") -> list[str]:
    ours = _money(totals, totals.dollars, totals.bill)
    return [ours, _money(totals, totals.dollars_without, totals.bill_without)]


def _money(totals: "Totals", amount: float, units: float) -> str:
    return dollars(amount) if totals.in_dollars else f"{units:,.0f} units"


def _model_name(model: str) -> str:
    shown = plain_line(model) or "(not named)"
    return shown if len(shown) <= _NAME_WIDTH else f"…{shown[1 - _NAME_WIDTH :]}"


def notes_line(settings: "Settings") -> str:
    """For a banner: who writes the notes, since by default they add calls to the user's bill."""
    if settings.own_model_writes_notes:
        return "by the conversation's own model, about one call a fold (--summarizer off stops it)"
    return f"by {settings.summarizer}" if settings.named_summarizer else "off"
