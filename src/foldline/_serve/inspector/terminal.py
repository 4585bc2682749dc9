"""Text and figures for a terminal, as `stats`, `run` and `replay` all print them."""

import re

# Control characters but for tab and newline, marks that reorder text, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """Text from a log or a client must not steer the terminal."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def plain_line(text: str) -> str:
    return plain(text).replace("\n", "\\n").replace("\t", "\\t")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def dollars(amount: float) -> str:
    """The pages round alike, in `format.js`."""
    return f"${amount:,.{0 if amount >= 1000 else 2 if amount >= 1 or not amount else 4}f}"


def table(rows: list[list[str]], gap: int) -> list[str]:
    """Names to the left and figures to the right. A column that is empty takes no room."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [
        (" " * gap).join([name.ljust(first), *filter(None, map(str.rjust, rest, widths))])
        for name, *rest in rows
    ]
