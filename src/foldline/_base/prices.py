"""What a model's tokens cost, how long its cache lasts, and its window by the price table."""

import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple


class Tier(NamedTuple):
    """The multiples of the base prices for a call whose prompt is longer than `start`."""

    start: int = 0
    input: float = 1
    output: float = 1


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
    # Writing a cache that lasts an hour, where that has a price of its own.
    hour_write: float | None = None
    tiers: tuple[Tier, ...] = ()

    @property
    def output(self) -> float:
        """An output token, as a multiple of an uncached input token."""
        if self.input_price and self.output_price is not None:
            return self.output_price / self.input_price
        return _USUAL_OUTPUT

    def tier(self, prompt: int) -> Tier:
        return max((each for each in self.tiers if prompt > each.start), default=_BASE)

    def lasting(self, seconds: float | None) -> "Prices":
        """The prices for a request that asks for its cache to last this long."""
        if self.hour_write and (seconds or 0) >= 3600:
            return self._replace(cache_write=self.hour_write)
        return self

    def cost(self, tokens: int, cached: int) -> float:
        """The cost of a prompt, in units of one uncached input token at the base price."""
        base = self.cache_read * cached + self.cache_write * (tokens - cached)
        return self.tier(tokens).input * base


_BASE = Tier()
_USUAL_OUTPUT = 4.0
_LIFETIMES = {"anthropic": 300.0, "openai": 3600.0, "google": 3600.0}
# A router's prefix and a client's "[1m]" are not part of a model's name in the table.
_DECORATION = re.compile(r"^.*/|\[.*\]$")
_FAMILY = re.compile(r"claude(?:-[a-z]+)?(?=-\d)|(?:gpt|gemini)(?=-\d)")
_VERSION = re.compile(r"-(\d+)(?:[-.](\d\d?)(?!\d))?")


@lru_cache(maxsize=256)
def look_up(model: str) -> tuple[Prices, int | None]:
    """The prices and the window that the table holds for a model.

    One that is newer than the table has its family's cache rules, and no price or window.
    """
    name = _DECORATION.sub("", model[:200]).lower()
    if listed := _listed(name):
        return listed
    for relative in _relatives(name):
        if (listed := _listed(relative)) and listed[0].cache_read < 1:
            return listed[0]._replace(input_price=None, output_price=None, tiers=()), None
    return Prices(), None


def _listed(name: str) -> tuple[Prices, int | None] | None:
    import genai_prices

    try:
        found = genai_prices.calc_price(
            genai_prices.Usage(input_tokens=1),
            model_ref=name,
            genai_request_timestamp=datetime.now(UTC),
        )
    except (LookupError, ValueError):
        return None
    price = found.model_price
    if not (plain := _rate(price, "input_mtok")):
        return Prices(), found.model.context_window
    output = _rate(price, "output_mtok")
    tiers = (
        Tier(
            each.start,
            float(each.price) / plain,
            _rate(price, "output_mtok", each.start + 1) / output if output else 1,
        )
        for each in getattr(price.input_mtok, "tiers", ())
    )
    prices = Prices(
        input_price=plain,
        cache_read=(_rate(price, "cache_read_mtok") or plain) / plain,
        cache_write=(_rate(price, "cache_write_mtok") or plain) / plain,
        cache_lifetime=_LIFETIMES.get(found.provider.id),
        output_price=output or None,
        hour_write=_rate(price, "cache_write_1h_mtok") / plain or None,
        tiers=tuple(tiers),
    )
    return prices, found.model.context_window


def _relatives(name: str) -> list[str]:
    """The family's models that are no newer than this one: its own line first, newest first."""
    from genai_prices.data_snapshot import get_snapshot

    if not (family := _FAMILY.search(name)):
        return []
    line, version = family[0], _version(name[family.start() :])
    makers = (each for each in get_snapshot().providers if each.id in _LIFETIMES)
    ids = (each.id for maker in makers for each in maker.models)
    kin = [id for id in ids if id.startswith(line.partition("-")[0]) and _version(id) <= version]
    return sorted(kin, key=lambda id: (id.startswith(line), _version(id), -len(id)), reverse=True)


def _version(name: str) -> tuple[int, int]:
    found = _VERSION.search(name)
    return (int(found[1]), int(found[2] or 0)) if found else (0, 0)


def _rate(price: Any, name: str, prompt: int = 0) -> float:
    rate = getattr(price, name, None) or 0
    passed = [each.price for each in getattr(rate, "tiers", ()) if prompt > each.start]
    return float(passed[-1] if passed else getattr(rate, "base", rate))
