"""What providers say about overflows and cache lifetimes, as the wires read it."""

import json

import pytest

from foldline._wire import WIRES
from foldline._wire.overflow import overflow_in
from tests.fake.errors import OVERFLOW, WORDINGS

HOUR, DAY = 3600, 86_400


@pytest.mark.parametrize("server", [name for name in WORDINGS if name != "unknown"])
def test_an_overflow_is_known_by_its_words_and_gives_the_window_that_it_states(server):
    refusal = OVERFLOW[server](12_000, 0, 8000)
    said = overflow_in(400, json.dumps(refusal.body, ensure_ascii=False).encode())
    assert said.window == (8000 if "{window}" in WORDINGS[server] else 0)
    assert said.prompt_tokens in (0, 12_000)


@pytest.mark.parametrize(
    "text",
    [
        "Range of max_tokens should be [1, 8192]",
        "The number of tools exceeds the limit of 128",
        "Tool name exceeds the maximum allowed length (64)",
    ],
)
def test_another_limit_is_no_overflow(text):
    assert overflow_in(400, text.encode()) is None


def marked(ttl):
    return {"cache_control": {"type": "ephemeral", "ttl": ttl}}


def asking(**fields):
    return {"messages": [{"role": "user", "content": "Go."} | fields]}


@pytest.mark.parametrize(
    ("wire", "body", "seconds"),
    [
        ("responses", {"model": "gpt-5.4"}, None),
        ("responses", {"model": "gpt-5.4", "prompt_cache_retention": "24h"}, DAY),
        ("responses", {"model": "gpt-5.5"}, DAY),
        ("responses", {"model": "gpt-5.6", "prompt_cache_options": {"ttl": "30m"}}, DAY),
        ("responses", {"model": "alias", "prompt_cache_options": {"ttl": "30m"}}, 1800),
        ("chat", {"model": "openai/gpt-6"}, DAY),
        ("chat", asking(), None),
        ("chat", asking(**marked("1h")), HOUR),
        ("chat", asking() | marked("1h"), HOUR),
        ("chat", asking(content=[{"type": "text", "text": "Go."} | marked("1h")]), HOUR),
        ("chat", asking(content=[{"type": "text", "text": "Go."} | marked("5m")]), None),
    ],
)
def test_the_cache_lifetime_that_a_request_gets(wire, body, seconds):
    assert WIRES[wire].cache_lifetime(body) == seconds


@pytest.mark.parametrize(
    ("model", "host", "binds"),
    [
        ("claude-opus-5-5", "api.anthropic.com", True),
        ("an-alias", "gateway.example", True),
        ("kimi-for-coding", "gateway.example", False),
        ("claude-opus-5-5", "api.kimi.com", False),
    ],
)
def test_whose_thinking_is_bound_to_its_prefix(model, host, binds):
    wire = WIRES["messages"].for_upstream(host=host).for_upstream(model)
    thought = {"type": "thinking", "thinking": "Hm.", "signature": "Eq" + "x" * 80}
    assert wire.read({"role": "assistant", "content": [thought]}).signed == binds


def test_another_models_reasoning_details_are_not_claudes():
    detail = {"type": "reasoning.encrypted", "data": "x" * 80, "format": "google-gemini-v1"}
    raw = {"role": "assistant", "content": "Hi.", "reasoning_details": [detail]}
    assert WIRES["chat"].unsign(raw) == raw
