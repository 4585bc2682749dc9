"""Finding the window, through the proxy."""

import logging

import pytest

from tests.fake import Raw
from tests.serve.rig import proxy, request


def props(size):
    return {"/props": {"default_generation_settings": {"n_ctx": size}}}


def loaded(size):
    return {"/api/ps": {"models": [{"name": "m:latest", "context_length": size}] if size else []}}


@pytest.fixture
def client(upstream, caplog):
    caplog.set_level(logging.INFO, "foldline")
    with proxy(upstream) as client:
        yield client


def test_the_first_request_already_fits(client, provider, caplog):
    provider.window, provider.routes = 2048, props(2048)
    for turns in (30, 31):
        assert client.post(request(turns)).status == 200
    assert not provider.rejected
    assert caplog.text.count("ctx: 2048 (/props)") == 1


def test_a_model_that_loads_later_is_asked_about_again(client, provider, caplog):
    provider.routes = props(0)
    for turns in range(10):
        client.post(request(turns))
    assert caplog.text.count("is unknown") == 1
    provider.window, provider.routes = 2048, props(2048)
    assert client.post(request(30)).status == 200
    assert not provider.rejected


def test_a_restart_with_another_size_or_server_is_noticed(client, provider):
    for size, routes in ((8192, props), (2048, props), (4096, loaded)):
        provider.window, provider.routes = size, routes(size)
        assert client.post(request(50)).status == 200
        assert client.core.models.window("m").tokens == size
    assert not provider.rejected


def test_a_local_model_is_not_looked_up_in_the_price_table(client):
    client.post(request(model="gpt-4o"))
    assert client.core.models.window("gpt-4o") is None


def test_an_overflow_error_teaches_what_no_route_tells(client, provider, caplog):
    provider.window = 2048
    provider.routes = {"/props": Raw(500, b"<html>"), "/api/ps": {"models": 7}}
    assert client.post(request(30)).status == 200
    assert client.post(request(31)).status == 200
    assert len(provider.rejected) == 1
    assert "ctx: 2048 (overflow error)" in caplog.text


@pytest.mark.parametrize("configured", [None, 32_000])
def test_after_ollama_cuts_a_prompt_the_next_one_fits(upstream, provider, caplog, configured):
    provider.window, provider.overflow, provider.routes = 2048, "ollama", loaded(0)
    with proxy(upstream, window=configured) as client:
        client.post(request(30))
        provider.routes = loaded(2048)
        client.post(request(31))
        provider.routes = loaded(0)  # Unloaded after a pause.
        client.post(request(50))
        assert client.core.models.scale("m") < 1.1
    assert [seen.truncated for seen in provider.seen] == [True, False, False]
    assert caplog.text.count("cutting prompts silently") == 1
