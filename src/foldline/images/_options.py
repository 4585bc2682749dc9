"""The limits of compression and of downloads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from .._base.checks import NonNegativeFloat, PositiveFloat, PositiveInt, checked

MB = 2**20
SMALLEST_EDGE = 16


@checked
@dataclass(frozen=True, slots=True, kw_only=True)
class Compression:
    """An image of `min_bytes` or more, or with an edge over `max_edge`, is compressed."""

    min_bytes: NonNegativeFloat = 4 * MB
    max_edge: Annotated[int, Field(ge=SMALLEST_EDGE)] = 2048
    quality: Annotated[int, Field(ge=1, le=100)] = 90
    min_quality: Annotated[int, Field(ge=1, le=100)] = 75
    max_output_bytes: PositiveFloat = 2 * MB
    max_input_bytes: PositiveFloat = 50 * MB
    max_pixels: PositiveInt = 64_000_000


@checked
@dataclass(frozen=True, slots=True, kw_only=True)
class Downloads:
    tries: Annotated[int, Field(ge=1, le=10)] = 3
    timeout: PositiveFloat = 15
    """Seconds for one try, from the DNS look-up to the last byte."""
    backoff: NonNegativeFloat = 0.5
    """Seconds before the second try. Each later wait is twice as long."""
    max_bytes: PositiveFloat = 50 * MB
    failure_seconds: NonNegativeFloat = 60
    """How long a URL that failed is not asked for again."""
    private_hosts: bool = False
    resolver: Callable[[str], Sequence[str]] | None = None
    """Gives a host name's addresses, in place of the system's resolver."""
