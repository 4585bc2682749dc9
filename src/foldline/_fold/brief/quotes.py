"""Whole texts under a heading, where the long ones are cut alike if they cannot all fit."""

from collections.abc import Sequence
from typing import NamedTuple

from foldline._base import tokenizer
from foldline._base.markup import fence
from foldline._fold.excerpt import SMALLEST, excerpt, fair_shares


class Quote(NamedTuple):
    source: str
    handle: str
    text: str
    # What follows the handle in its label.
    remark: str = ""

    def write(self, text: str) -> str:
        return fence(text, f"{self.source} {self.handle}{self.remark}") + "\n"


def size(title: str, quotes: Sequence[Quote]) -> int:
    return tokenizer.count(_section(title, [quote.write(quote.text) for quote in quotes]))


def shortened(quotes: Sequence[Quote], room: int) -> list[Quote]:
    """The quotes with the long ones cut alike, so that their texts take about `room`."""
    shares = fair_shares(tokenizer.count_each([quote.text for quote in quotes]), room)
    return [
        quote._replace(text=excerpt(quote.text, max(share, 2 * SMALLEST), quote.handle))
        for quote, share in zip(quotes, shares, strict=True)
    ]


def write(title: str, quotes: Sequence[Quote], room: int) -> tuple[str, list[str]]:
    """The section within `room`, and the handles of the quotes that it does not hold whole."""
    if size(title, quotes) <= room:
        return _section(title, [quote.write(quote.text) for quote in quotes]), []
    shown = list(quotes[max(len(quotes) - room // (2 * SMALLEST), 0) :])
    sizes = tokenizer.count_each([quote.text for quote in shown])
    spare = room - size(title, [quote._replace(text="…") for quote in shown])
    while shown:
        shares = zip(fair_shares(sizes, spare), sizes, strict=True)
        most = min((share for share, own in shares if share < own), default=max(sizes))
        text = _section(title, [q.write(excerpt(q.text, most, q.handle)) for q in shown])
        if (over := tokenizer.count(text) - room) <= 0:
            whole = {quote for quote, own in zip(shown, sizes, strict=True) if own <= most}
            return text, [quote.handle for quote in quotes if quote not in whole]
        spare -= max(over, len(shown))
        if most <= SMALLEST:
            half = (len(shown) + 1) // 2
            shown, sizes = shown[half:], sizes[half:]
    return "", [quote.handle for quote in quotes]


def _section(title: str, fenced: list[str]) -> str:
    return f"## {title}\n" + "".join(fenced) if fenced else ""
