"""The totals as text for a terminal."""

from collections.abc import Mapping

from foldline._serve.inspector.terminal import counted, dollars, plain_line, table
from foldline._store.totals import Totals

_NAME_WIDTH = 28


def as_text(whole: Totals, models: Mapping[str, Totals]) -> str:
    counts = [(whole.conversations, "conversation"), (whole.calls, "call"), (whole.folds, "fold")]
    hits = whole.tokens_cached_without / max(whole.tokens_without, 1)
    rows = [
        ["", "with Foldline", "without"],
        ["", f"({whole.basis})", "(estimated)"],
        ["input tokens", f"{whole.tokens_sent:,}", f"{whole.tokens_without:,}"],
        ["cache hits", f"{whole.cache_hits or 0:.0%}", f"{hits:.0%}"],
        ["bill", *_bills(whole)],
    ]
    parts = [[", ".join(counted(*each) for each in counts)], table(rows, 3), _verdict(whole)]
    if len(models) > 1:
        rows = [["model", "calls", "cache hits", "with", "without"]]
        for name, each in sorted(models.items(), key=lambda item: -item[1].tokens_sent):
            calls = each.calls + each.recall_calls + each.idle_calls
            rows.append([_name(name), f"{calls:,}", f"{each.cache_hits or 0:.0%}", *_bills(each)])
        parts.append(table(rows, 3))
    return "\n\n".join("\n".join(lines) for lines in parts)


def in_short(totals: Totals) -> list[str]:
    ours, plain = _bills(totals)
    return [
        f"{counted(totals.calls, 'call')}, {counted(totals.folds, 'fold')}",
        f"input tokens: {totals.tokens_sent:,} with Foldline, {totals.tokens_without:,} without",
        f"bill: {ours} with ({totals.basis}), {plain} without (estimated)",
        *_verdict(totals),
    ]


def _verdict(totals: Totals) -> list[str]:
    """Whether it paid, and what the reader must know to judge that."""
    saved = totals.saved or 0
    if saved >= 0.005:
        lines = [f"It saved about {saved:.0%}."]
    else:
        cost = f"about {-saved:.0%} more" if saved <= -0.005 else "about the same"
        lines = [f"It did not pay: the bill was {cost}."]
    own = [(totals.recall_calls, "recall round"), (totals.idle_calls, "idle call")]
    if named := " and ".join(counted(*each) for each in own if each[0]):
        spent = _money(totals, totals.dollars_own, totals.bill_own)
        lines.append(
            f"The bill includes {spent} for {named}."
            if totals.own_in_bill
            else f"That is before the cost of {named}, for which no price is known."
        )
    if totals.calls_over_window:
        lines.append(f"Without it, {counted(totals.calls_over_window, 'call')} would not have fit.")
    if totals.cache_breaks:
        lines.append(f"A client broke the cache at {counted(totals.cache_breaks, 'call')}.")
    if not totals.in_dollars:
        lines.append("No price is known, so a unit is the price of one uncached input token.")
    elif totals.unpriced_calls:
        lines.append(f"The dollars leave out {counted(totals.unpriced_calls, 'unpriced call')}.")
    return lines


def _bills(totals: Totals) -> list[str]:
    ours = _money(totals, totals.dollars, totals.bill)
    return [ours, _money(totals, totals.dollars_without, totals.bill_without)]


def _money(totals: Totals, amount: float, units: float) -> str:
    return dollars(amount) if totals.in_dollars else f"{units:,.0f} units"


def _name(model: str) -> str:
    shown = plain_line(model) or "(not named)"
    return shown if len(shown) <= _NAME_WIDTH else f"…{shown[1 - _NAME_WIDTH :]}"
