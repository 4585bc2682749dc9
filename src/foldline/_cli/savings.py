"""The reports of recorded totals: what `stats` prints, and what `run` prints at exit."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from foldline._cli.output import counted, dollars, plain_line, table

if TYPE_CHECKING:
    from foldline._store.totals import Totals

_NAME_WIDTH = 28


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
