"""What a model's tokens cost, how long its cache lasts, and its window by the price table."""

import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple


class Prices(NamedTuple):
    """A model's prices. The defaults apply to an unknown model."""

    # Dollars for a million uncached input tokens.
    input_price: float | None = None
    # Reading and writing the cache, as multiples of that.
    cache_read: float = 0.1
    cache_write: float = 1.25
    # Idle seconds after which the cache is surely gone. A local server's never expires.
    cache_lifetime: float | None = None
    # Dollars for a million output tokens.
    output_price: float | None = None

    @property
    def output(self) -> float:
        """An output token, as a multiple of an uncached input token."""
        if self.input_price and self.output_price is not None:
            return self.output_price / self.input_price
        return _USUAL_OUTPUT

    def cost(self, tokens: int, cached: int) -> float:
        """The cost of a prompt, in units of one uncached input token."""
        return self.cache_read * cached + self.cache_write * (tokens - cached)


_USUAL_OUTPUT = 4.0
_LIFETIMES = {"anthropic": 300.0, "openai": 3600.0, "google": 3600.0}
# A router's prefix and a client's "[1m]" are not part of a model's name in the table.
_DECORATION = re.compile(r"^.*/|\[.*\]$")


@lru_cache(maxsize=256)
def look_up(model: str) -> tuple[Prices, int | None]:
    """The prices and the window that the table holds for a model."""
    import genai_prices

    try:
        found = genai_prices.calc_price(
            genai_prices.Usage(input_tokens=1),
            model_ref=_DECORATION.sub("", model[:200]),
            genai_request_timestamp=datetime.now(UTC),
        )
    except (LookupError, ValueError):
        return Prices(), None
    plain = _rate(found.model_price, "input_mtok")
    if not plain:
        return Prices(), found.model.context_window
    prices = Prices(
        input_price=plain,
        cache_read=(_rate(found.model_price, "cache_read_mtok") or plain) / plain,
        cache_write=(_rate(found.model_price, "cache_write_mtok") or plain) / plain,
        cache_lifetime=_LIFETIMES.get(found.provider.id),
        output_price=_rate(found.model_price, "output_mtok") or None,
    )
    return prices, found.model.context_window


def _rate(price: Any, name: str) -> float:
    rate = getattr(price, name, None) or 0
    return float(getattr(rate, "base", rate))
