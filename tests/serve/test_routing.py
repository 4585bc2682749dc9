"""Who may use the proxy, where a request goes, and what passes through unchanged."""

import gzip
from urllib.parse import urlsplit

import pytest

from tests.fake import Provider, Raw, serving
from tests.serve.rig import PATHS, proxy, request

ANTHROPIC = {"anthropic-version": "2023-06-01"}


def test_healthz(client):
    assert client.get("/healthz").json == {"status": "ok"}


def test_web_pages_are_refused(client, provider):
    for headers in (
        {"Host": "pages.example"},
        {"Host": "127.0.0.1.pages.example"},
        {"Origin": "https://pages.example"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ):
        assert client.post(request(), headers).status == 403
        assert client.get("/v1/models", headers).status == 403
    assert not provider.seen
    assert client.post(request(), {"Host": "localhost:1", "Sec-Fetch-Mode": "cors"}).status == 200


def test_no_request_chooses_the_upstream(client, upstream):
    with serving(Provider(routes={"/v1/x": {"other": True}, "/x": {"other": True}})) as url:
        other = urlsplit(url).netloc
        for target in (f"http://{other}/v1/x", f"//{other}/x", f"/@{other}/x", f"/\\{other}/x"):
            answer = client.get(target, {"Host": other, "X-Forwarded-Host": other})
            assert answer.json["headers"]["host"] == urlsplit(upstream).netloc


def test_a_path_cannot_leave_the_base(client):
    for path in ("/v1/../admin", "/v1/%2e%2e/admin", "/v1/..%2fadmin", "/v1/..\\admin"):
        assert client.get(path).status == 400


def test_a_redirect_is_left_to_the_client(client, provider):
    other = Provider()
    with serving(other) as url:
        moved = Raw(307, b"", {"Location": f"{url}/chat/completions"})
        provider.routes = {PATHS["chat"]: moved, "/v1/models": moved}
        for answer in (client.post(request()), client.get("/v1/models")):
            assert (answer.status, answer.headers["Location"]) == (307, moved.headers["Location"])
    assert not other.seen


@pytest.mark.parametrize(
    ("base", "headers", "paths"),
    [
        ("/v1", {}, {"/v1/models": "/v1/models", "/models": "/v1/models"}),
        ("/v1", {}, {"/api/tags": "/api/tags", "/props": "/props", "/v1/props": "/v1/props"}),
        ("/v1", {}, {"/completion": "/completion", "/completions": "/v1/completions"}),
        ("/v1", ANTHROPIC, {"/v1/models": "/v1/models", "/v1/v1/models": "/v1/models"}),
        ("", {}, {"/v1/models": "/v1/models", "/models": "/models", "/api/ps": "/api/ps"}),
        ("/api/v1", {}, {"/v1/models": "/api/v1/models", "/api/v1/models": "/api/v1/models"}),
        ("/backend/codex", {}, {"/v1/models": "/backend/codex/models"}),
        ("/v1beta/openai", {}, {"/v1/models": "/v1beta/openai/models"}),
        ("/anthropic", ANTHROPIC, {"/v1/models": "/anthropic/v1/models"}),
        ("/v1/team/anthropic", ANTHROPIC, {"/v1/models": "/v1/team/anthropic/v1/models"}),
    ],
)
def test_base_urls(upstream, base, headers, paths):
    with proxy(upstream.removesuffix("/v1") + base) as client:
        assert {path: client.get(path, headers).json["path"] for path in paths} == paths


def test_other_paths_are_relayed_untouched(client):
    headers = {"X-Odd": "1", "Authorization": "Bearer " + "k" * 200, "Keep-Alive": "5"}
    echo = client.send("PUT", "/v1/files/a%20b?x=%2F&y=2", b"{not json", headers).json
    assert (echo["method"], echo["path"], echo["body"]) == ("PUT", "/v1/files/a b", "{not json")
    assert echo["query"] == {"x": "/", "y": "2"}
    sent = {"host", "x-odd", "authorization", "accept-encoding", "content-length"}
    assert set(echo["headers"]) == sent


def test_a_relayed_answer_keeps_its_encoding(client, provider):
    packed = gzip.compress(b"teapot")
    provider.routes["/v1/x"] = Raw(418, packed, {"Content-Encoding": "gzip", "X-Odd": "1"})
    answer = client.get("/v1/x")
    assert (answer.status, answer.body, answer.headers["X-Odd"]) == (418, packed, "1")


def test_disabled_relays_model_calls(upstream, provider):
    with proxy(upstream, window=1000, enabled=False) as client:
        assert client.post(request(20)).status == 200
        assert client.core.store.conversations() == []
    assert provider.seen[0].body == request(20)


@pytest.mark.parametrize("wire", PATHS)
def test_a_short_call_passes_unchanged(client, provider, wire):
    body = request(1, wire, novel={"field": [1]})
    assert client.post(body, {"X-Odd": "1", "anthropic-beta": "a,b"}, wire).status == 200
    (seen,) = provider.seen
    assert (seen.body, seen.headers["x-odd"], seen.headers["anthropic-beta"]) == (body, "1", "a,b")


def test_an_error_passes_unchanged(client, provider):
    provider.model = lambda seen: Raw(429, b"Slow  down.", {"Retry-After": "7"})
    answer = client.post(request(stream=True))
    assert (answer.status, answer.body, answer.headers["Retry-After"]) == (429, b"Slow  down.", "7")


def test_a_websocket_upgrade_gets_426(client):
    answer = client.get("/v1/responses", {"Connection": "Upgrade", "Upgrade": "websocket"})
    assert answer.status == 426


def test_tokens_are_counted_for_the_view(client, provider):
    body = request(40, "messages")
    del body["max_tokens"]
    answer = client.send("POST", "/v1/messages/count_tokens?beta=true", body, ANTHROPIC)
    assert answer.json["input_tokens"] < 4000 < provider.count(body, "messages", ANTHROPIC)
    assert client.core.store.conversations() == []
