"""Who may read the inspector, over HTTP."""

import re
from pathlib import Path

import pytest

from foldline._serve import inspector
from foldline._serve.inspector.routes import READERS
from tests.fake import Provider, serving
from tests.serve.rig import TOKEN, Client, proxy, request

API = "/_foldline/api"
KEY = "X-Foldline-Key"
STATIC = Path(inspector.__file__).with_name("static")


@pytest.fixture(scope="module")
def provider():
    return Provider()


@pytest.fixture(scope="module")
def client(provider):
    with serving(provider) as upstream, proxy(upstream, window=8000) as client:
        client.post(request(2), {"User-Agent": "some-agent/3.1"})
        yield client


def test_the_proxy_serves_the_page_and_its_own_calls(client):
    assert client.get("/_foldline").headers["Location"] == "_foldline/"
    page = client.get("/_foldline/", {"Sec-Fetch-Site": "cross-site"})  # A link from elsewhere.
    assert (page.status, page.headers.get_content_type()) == (200, "text/html")
    assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]
    (row,) = client.get(f"{API}/conversations", {"Sec-Fetch-Site": "same-origin"}).json["rows"]
    assert (row["title"], row["agent"]) == ("Please do task 0.", "some-agent")
    assert row["totals"]["basis"] == "measured"


@pytest.mark.parametrize(
    ("method", "path", "headers", "status"),
    [
        ("GET", f"{API}/conversations", {"Sec-Fetch-Site": "cross-site"}, 403),
        ("GET", f"{API}/conversations", {"Sec-Fetch-Site": "same-site"}, 403),
        ("GET", f"{API}/conversations", {"Origin": "http://127.0.0.1:1"}, 403),
        ("GET", f"{API}/conversations", {"Host": "site.example"}, 403),
        ("POST", f"{API}/conversations", {}, 405),
        ("POST", "/_foldline/v1/chat/completions", {}, 405),
        ("GET", f"{API}/nothing", {}, 404),
        ("GET", "/_foldline/..%2Froutes.py", {}, 404),
        ("GET", f"{API}/conversation?id=none", {}, 404),
        ("GET", f"{API}/conversations?limit=many", {}, 400),
        ("GET", f"{API}/search?q=%00", {}, 400),
        ("GET", f"{API}/search?q={'a' * 501}", {}, 400),
        ("GET", f"{API}/memory/file?name=a.md", {}, 404),
    ],
)
def test_refusals(client, provider, method, path, headers, status):
    answer = client.send(method, path, None, headers)
    assert (answer.status, len(provider.seen)) == (status, 1)
    assert answer.json["error"]["message"]


@pytest.mark.parametrize("route", READERS)
def test_no_data_is_given_without_the_token(client, route):
    stranger = Client(client.address)
    for wrong in (None, "", TOKEN[:-1], TOKEN + "x", "\xff"):
        answer = stranger.get(f"{API}/{route}?q=plum0", {} if wrong is None else {KEY: wrong})
        assert (answer.status, answer.json["error"]["code"]) == (401, "invalid_inspector_token")


def test_what_needs_no_token_holds_no_text_and_no_token(client):
    for path in ("/metrics", "/healthz", "/_foldline/"):
        answer = Client(client.address).get(path)
        assert answer.status == 200
        assert not re.search(f"plum|task 0|{TOKEN}", answer.body.decode())


def test_the_files_load_nothing_from_outside_and_write_no_markup(client):
    for file in STATIC.iterdir():
        text = client.get(f"/_foldline/{file.name}").body.decode()
        assert text == file.read_text("utf-8")
        assert set(re.findall(r"https?://[^\"\s]*", text)) <= {"http://www.w3.org/2000/svg"}
        assert not re.search(r"(inner|outer|Adjacent)HTML|document\.write", text)
