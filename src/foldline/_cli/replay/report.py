"""A replay's figures and views, as text that fits 80 columns and as JSON."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from foldline._base.history import Message, measure, original
from foldline._base.jsonutil import Json
from foldline._cli.output import counted, dollars, plain, plain_line, table
from foldline._cli.replay.meter import Tally, add_up, ratio
from foldline._cli.replay.run import ALONE, ReplayResult
from foldline._wire.base import Wire
from foldline._wire.request import system_prompt

_WIDTH = 80
_HEADER = [
    ["", "peak", "calls", "", "cache", "", "", "facts", "per 1k"],
    ["", "tokens", "over", "folds", "hits", "bill", "", "in view", "tokens"],
]
_BASELINES = {
    ALONE: "agent alone",
    "everything": "send everything",
    "sliding": "sliding window",
    "threshold": "threshold cut",
}
_SOURCES = {
    "config": "as you set it",
    "price table": "from the price table",
    "input limit": "the model's limit on input",
    "log": "from the log's largest request",
    "default": "the default, as this model's is unknown (set --window)",
}


def as_json(path: Path, result: ReplayResult, compare: bool) -> Json:
    without = result.tallies[ALONE]
    figures = {name: _figures(tally, without) for name, tally in result.tallies.items()}
    return {
        "file": str(path),
        "agent": result.agent,
        "model": result.model or None,
        "window": result.window.tokens,
        "window_source": result.window.source,
        "mode": result.mode,
        **figures[result.mode],
        "pays": _pays(result.tallies[result.mode], without),
        "without": figures[ALONE],
        **({"compare": figures} if compare else {}),
        "notes": result.notes,
    }


def as_text(path: Path, result: ReplayResult) -> str:
    calls, window = result.tallies[ALONE].calls, result.window
    model = plain_line(result.model) or "model not named"
    lines = [
        plain_line(str(path)),
        *_wrap(f"{counted(calls, 'call')}; {result.agent} log; {model}"),
    ]
    if calls:
        lines += _wrap(f"Window {window.tokens:,}, {_SOURCES.get(window.source, window.source)}")
        lines += _body(result.tallies, result.mode)
    else:
        lines.append("The model never replied, so there is nothing to replay.")
    notes = [line for note in result.notes for line in _wrap(f"Note: {plain_line(note)}")]
    return "\n".join(lines + notes)


def total_text(results: Sequence[ReplayResult]) -> str:
    called = [result for result in results if result.tallies[ALONE].calls]
    calls = sum(result.tallies[ALONE].calls for result in called)
    lines = [f"Total: {counted(len(results), 'log')}, {counted(calls, 'call')}"]
    if not called:
        return lines[0]
    mode = called[0].mode
    lines += _body(_totals(called), mode)
    priced = [result for result in called if result.tallies[mode].dollars is not None]
    if 0 < len(priced) < len(called):
        ours, without = (dollars(_totals(priced)[name].dollars or 0) for name in (mode, ALONE))
        lines += _wrap(
            f"For the {counted(len(priced), 'log')} with a known price, "
            f"the bill is {ours} with Foldline and {without} alone."
        )
    return "\n".join(lines)


def view_text(wire: Wire, body: Json, number: int, calls: int) -> str:
    messages = list(map(wire.read, wire.items(body)))
    if prompt := system_prompt(wire, body, []):
        messages.insert(0, Message(None, "system", prompt))
    lines = [f"The view at call {number:,} of {calls:,}"]
    if names := wire.tool_names(body, []):
        lines.append(plain_line(f"Tools: {', '.join(sorted(names))}"))
    for message in messages:
        rule = f"=== {message.role}, {measure(message).tokens:,} tokens ".ljust(_WIDTH, "=")
        lines += ["", rule, plain(original(message))]
    return "\n".join(lines)


def _totals(results: Sequence[ReplayResult]) -> dict[str, Tally]:
    return {name: add_up([o.tallies[name] for o in results]) for name in results[0].tallies}


def _figures(tally: Tally, without: Tally) -> Json:
    figures = asdict(tally) | {
        "cache_hits": tally.cache_hits,
        "bill_share": _share(tally, without),
        "facts_share": tally.facts_share,
        "facts_per_1000_tokens": tally.facts_per_1000_tokens,
    }
    return {name: value and round(value, 6) for name, value in figures.items()}


def _body(tallies: Mapping[str, Tally], mode: str) -> list[str]:
    without = tallies[ALONE]
    if len(tallies) > 2:
        labels = {name: _BASELINES.get(name, f"Foldline {name}") for name in tallies}
    else:
        labels = {ALONE: "agent alone", mode: "with Foldline"}
    rows = [*_HEADER, *([labels[name], *_cells(tallies[name], without)] for name in tallies)]
    lines = table(rows, figures=True)
    if len(lines[0]) > _WIDTH:
        lines = table(rows, gap=1, figures=True)
    verdict = " ".join(_verdict(tallies[mode], without, f" ({mode})" if len(tallies) > 2 else ""))
    return ["", *lines, "", *_wrap(verdict)]


def _cells(tally: Tally, without: Tally) -> list[str]:
    share, density = _percent(_share(tally, without)), tally.facts_per_1000_tokens
    return [
        f"{tally.peak_tokens:,}",
        f"{tally.calls_over_window:,}",
        f"{tally.folds:,}",
        _percent(tally.cache_hits),
        *((share, "") if tally.dollars is None else (dollars(tally.dollars), share)),
        _percent(tally.facts_share, digits=1),
        "-" if density is None else f"{density:.2f}",
    ]


def _verdict(ours: Tally, alone: Tally, mode: str) -> Iterator[str]:
    share = _share(ours, alone) or 1
    change = _percent(abs(share - 1), digits=1)
    # A log has no usage for a compaction, nor for a call that was interrupted.
    recorded = alone.measured_calls >= alone.calls * 0.9
    paid = "You paid" if recorded else "Alone, compacting as it would, the agent would pay"
    about = "" if alone.measured_calls == alone.calls and not alone.folds else "about "
    yield f"{paid} {about}{_money(alone)} for input; with Foldline{mode}, about {_money(ours)}."
    if _pays(ours, alone):
        yield f"That saves {change}."
    elif ours.folds:
        yield f"Folding does not pay here: it adds {change}."
    else:
        yield "Nothing is folded, so folding does not pay here."
        if share > 1 and not alone.folds:
            yield f"Foldline's own text, such as the recall tool, adds {change}."
    if ours.bill_own:
        share_own = _percent(ours.bill_own / ours.bill)
        yield f"Notes and repairs ({ours.repairs:,}) are {share_own} of Foldline's bill."
    if ours.dollars is None:
        yield "A price is unknown, so a unit is the price of one uncached input token."
    elif recorded:
        yield "These are API prices, whatever your plan."


def _money(tally: Tally) -> str:
    return f"{tally.bill:,.0f} units" if tally.dollars is None else dollars(tally.dollars)


def _share(tally: Tally, without: Tally) -> float | None:
    if tally.dollars and without.dollars:
        return tally.dollars / without.dollars
    return ratio(tally.bill, without.bill)


def _pays(ours: Tally, without: Tally) -> bool:
    share = _share(ours, without)
    return share is not None and share < 1


def _percent(share: float | None, digits: int = 0) -> str:
    return "-" if share is None else f"{share:.{digits}%}"


def _wrap(text: str) -> list[str]:
    return textwrap.wrap(text, _WIDTH)
