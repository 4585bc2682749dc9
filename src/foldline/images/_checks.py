"""Refuse a bad number where it is given, and not at the first image."""

import math

from .._base.errors import FoldlineError

MB = 2**20


def whole(name: str, value: object, least: int, most: float = math.inf) -> None:
    if type(value) is not int or not least <= value <= most:
        span = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise FoldlineError(f"'{name}' must be a whole number {span}.")


def amount(name: str, value: object, *, zero: bool = False) -> None:
    if not isinstance(value, int | float) or not 0 <= value < math.inf or not (value or zero):
        raise FoldlineError(f"'{name}' must be a number {'from' if zero else 'above'} 0.")
