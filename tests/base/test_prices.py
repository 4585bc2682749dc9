import genai_prices
import pytest

from foldline._base.prices import Prices, look_up
from foldline._engine.billing import bill
from foldline._wire.base import Usage


@pytest.mark.parametrize("model", ["claude-sonnet-4-5", "gpt-5.4", "gemini-2.5-pro"])
@pytest.mark.parametrize("prompt", [100_000, 300_000])
def test_a_call_costs_what_the_price_table_says_at_each_tier(model, prompt):
    prices = look_up(model)[0]
    listed = genai_prices.Usage(input_tokens=prompt, cache_read_tokens=50_000, output_tokens=900)
    ours = bill.with_output(Usage(prompt, 50_000, 0, 900), prices).cost * prices.input_price / 1e6
    assert ours == pytest.approx(float(genai_prices.calc_price(listed, model).total_price))


@pytest.mark.parametrize(
    ("for_hour", "asked", "rate"),
    [(None, 0, 1.25), (None, 3600, 2), (0, 3600, 1.25), (500, 0, 1.625), (1000, 0, 2)],
)
def test_a_write_costs_by_its_reported_lifetime_else_by_the_one_asked_for(for_hour, asked, rate):
    usage = Usage(1000, 0, 1000, 0, for_hour)
    prices = bill.as_written(look_up("claude-sonnet-4-5")[0], usage, asked)
    assert bill.measured(usage, prices).cost == pytest.approx(1000 * rate)


@pytest.mark.parametrize(
    ("model", "lifetime"),
    [
        ("claude-opus-99-1[1m]", 300),
        ("anthropic/claude-newname-99", 300),
        ("gpt-99", 3600),
        ("gemini-99-pro", 3600),
    ],
)
def test_a_newer_model_has_its_familys_cache_rules_and_no_price(model, lifetime):
    prices, window = look_up(model)
    assert (prices.cache_lifetime, prices.input_price, window) == (lifetime, None, None)
    assert 0 < prices.cache_read < 1
    assert prices.hour_write == (2 if "claude" in model else None)


def test_a_model_of_no_family_has_the_defaults():
    assert look_up("home-made-7") == (Prices(), None)
