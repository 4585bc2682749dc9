"""One call's bill, and an estimate of the same call without Foldline. Pure.

The estimate reuses what was measured: the token ratio, the price of an uncached token, and whether
the cache was hit. So the two differ only by what Foldline did.
"""

from typing import NamedTuple

from foldline._base.jsonutil import Json
from foldline._base.prices import Prices
from foldline._wire.base import Usage

# Some providers cache no prefix shorter than this.
_SURELY_CACHED = 4096
# Anthropic's price of a one-hour write, for a model that reports one and is not in the table.
_HOUR_WRITE = 2.0


class Prompt(NamedTuple):
    """A prompt's size, by Foldline's own tokenizer."""

    tokens: int
    # The tokens after the prefix that an earlier call sent, which cannot be cached.
    fresh: int


class Bill(NamedTuple):
    prompt: int = 0
    cached: int = 0
    # The unit is the price of one uncached input token.
    cost: float = 0

    def plus(self, cost: float) -> "Bill":
        return self._replace(cost=self.cost + cost)


class Basis(NamedTuple):
    """A call as it was made. Any other prompt in its place is priced on these terms."""

    prompt: Prompt
    usage: Usage | None
    prices: Prices
    # The model's tokens for one of ours.
    scale: float
    warm: bool
    # The prefix changed, so this call's cache hits say nothing about another prompt's.
    blind: bool = False

    @property
    def paid(self) -> Bill:
        return measured(self.usage, self.prices) if self.usage else self.priced(self.prompt)

    def priced(self, other: Prompt) -> Bill:
        usage, scale, tokens = self.usage, self.scale, round(other.tokens * self.scale)
        if usage is None:
            cached = round((other.tokens - other.fresh) * scale) if self.warm else 0
            return Bill(tokens, cached, self.prices.cost(tokens, cached))
        if not self.warm:
            fresh = max(tokens - usage.cached, other.fresh * scale)
        elif self.blind:
            fresh = other.fresh * scale
        else:
            fresh = usage.prompt - usage.cached + (other.fresh - self.prompt.fresh) * scale
        return _at_rates(tokens, tokens - min(max(round(fresh), 0), tokens), usage, self.prices)


def measured(usage: Usage, prices: Prices) -> Bill:
    cached = min(usage.cached, usage.prompt)
    return _at_rates(usage.prompt, cached, usage, prices)


def missed(view: Prompt, usage: Usage) -> bool:
    """Whether the upstream read less than half of what it could have from its cache."""
    return 2 * usage.cached * view.tokens < (view.tokens - view.fresh) * usage.prompt


def too_short(view: Prompt, usage: Usage) -> bool:
    """Whether the view may be too short to cache. Its miss then says nothing about the history."""
    return not usage.cached and view.tokens - view.fresh < _SURELY_CACHED


def with_output(usage: Usage, prices: Prices) -> Bill:
    """The bill of a call that only one side makes, so that its output counts too."""
    output = usage.output * prices.output * prices.tier(usage.prompt).output
    return measured(usage, as_written(prices, usage)).plus(output)


def columns(prefix: str, values: NamedTuple) -> Json:
    return {f"{prefix}_{name}": value for name, value in values._asdict().items()}


def as_written(prices: Prices, usage: Usage | None, lifetime: float | None = None) -> Prices:
    """The prices with a write at the lifetime that the upstream reported, else the one asked."""
    if not usage or usage.written_for_hour is None or not usage.written:
        return prices.lasting(lifetime)
    share = min(usage.written_for_hour / usage.written, 1)
    more = (prices.hour_write or _HOUR_WRITE) - prices.cache_write
    return prices._replace(cache_write=prices.cache_write + share * more)


def _at_rates(tokens: int, cached: int, usage: Usage, prices: Prices) -> Bill:
    """Fresh tokens are written to the cache in the share that the upstream reported."""
    written = min(usage.written / max(usage.prompt - usage.cached, 1), 1)
    rate = 1 + written * (prices.cache_write - 1)
    return Bill(tokens, cached, prices._replace(cache_write=rate).cost(tokens, cached))
