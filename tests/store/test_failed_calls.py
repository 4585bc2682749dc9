"""A call that is refused or breaks has a row, which holds no credential and is in no total."""

import json
import threading
import time
from contextlib import closing

import pytest

from foldline._base.credentials import error_message
from foldline._store.totals import Totals, totals
from tests.engine.background.rig import summarised, talk
from tests.fake import Provider, Raw, Say, serving
from tests.serve.inspector.agent import read
from tests.serve.rig import PATHS, dead_address, proxy, request


@pytest.fixture
def provider():
    return Provider()


@pytest.fixture
def client(provider, address):
    with serving(provider) as url, proxy(url, store=address, window=4000) as client:
        yield client


def rows(client):
    ids = [each["id"] for each in read(client.core, "conversations")["rows"]]
    return [row for id in ids for row in read(client.core, "conversation", id=id)["calls"]]


def errors(client):
    return [tuple(row["error"].values()) for row in rows(client) if row["error"]]


@pytest.mark.parametrize("wire", PATHS)
def test_each_kind_of_failure(client, provider, wire):
    unfinished = Raw(200, b": hello\n\n", {"Content-Type": "text/event-stream"})
    for count, (answer, stream, status, words) in enumerate(
        [
            (Raw(429, {"error": {"message": "Slow down."}}), False, 429, "Slow down."),
            (Raw(400, [{"error": {"message": "Bad\0tool."}}]), True, 400, "Bad\0tool."),
            (Raw(502, "<h1>Bad\n gateway</h1>" + "x" * 10**5), False, 502, "<h1>Bad gateway"),
            (Say("one two", error="Overloaded."), True, 200, "Overloaded."),
            (Say("one two", cut=True), True, 502, "Foldline: The connection to"),
            (unfinished, True, 502, "The upstream's stream ended"),
        ],
        1,
    ):
        provider.model = lambda seen, answer=answer: answer
        client.post(request(1, wire, stream=stream), wire=wire)
        *_, (recorded, message) = found = errors(client)
        assert (len(found), recorded) == (count, status)
        assert message.startswith(words) and len(message) <= 600
    assert totals(client.core.store) == Totals()


def test_a_dead_upstream(address):
    with dead_address() as url, proxy(url, store=address, window=4000) as client:
        said = client.post(request()).json["error"]["message"]
        assert errors(client) == [(502, said)]


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves(client, provider, stream):
    asked = threading.Event()
    provider.model = lambda seen: asked.set() or Say("one two three", hold=threading.Event())
    with closing(client.start("POST", PATHS["chat"], request(stream=stream))):
        assert asked.wait(30)
    deadline = time.monotonic() + 30
    while not errors(client) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert [status for status, _ in errors(client)] == [499]


def test_foldlines_own_refusal_even_of_a_first_request(client):
    body = request()
    body["messages"].insert(0, {"role": "system", "content": "Mind the rule. " * 2000})
    said = client.post(body).json["error"]["message"]
    assert errors(client) == [(400, said)]
    [listed] = read(client.core, "conversations")["rows"]
    assert read(client.core, "call", id=listed["id"], n=1)["call"]["prompt"] == 0


def test_failures_change_no_figure_of_the_calls_around_them(new_address):
    def run(fails):
        provider = Provider()
        with serving(provider) as url, proxy(url, store=new_address(), window=4000) as client:
            for turns in (1, 2, 30, 31):
                if fails:
                    provider.routes[PATHS["chat"]] = Raw(503, {"error": "Busy."})
                    assert client.post(request(turns)).status == 503
                    provider.routes.clear()
                assert client.post(request(turns)).status == 200
            assert len(errors(client)) == 4 * fails
            return totals(client.core.store)

    assert run(True) == (plain := run(False))
    assert (plain.calls, plain.folds) == (4, 1)


def test_a_message_is_stored_without_credentials_and_erased(client, provider, on_disk, caplog):
    said = "Keys swordfish, tr0ut/99 and herring-7 may not ask about the kettle."
    provider.model = lambda seen: Raw(401, {"error": {"message": said}})
    headers = {"Authorization": "Bearer swordfish", "X-Gateway": "herring-7"}
    answer = client.send("POST", PATHS["chat"] + "?key=tr0ut%2F99", request(), headers)
    assert answer.json["error"]["message"] == said
    assert errors(client)[0][1].startswith("Keys [secret], [secret] and [secret] may not")
    assert on_disk("kettle") and not any(map(on_disk, ("swordfish", "tr0ut", "herring")))
    client.core.forget(answer.headers["X-Foldline-Conversation"])
    assert not on_disk("kettle") and "kettle" not in caplog.text


def test_a_forks_first_error_is_erased_with_the_fork(client, provider, on_disk):
    client.post(request(1))
    body = request(1)
    body["messages"][-1]["content"] = "The kettle."
    provider.model = lambda seen: Raw(400, {"error": "No kettle, please."})
    parent = client.post(body).headers["X-Foldline-Conversation"]
    provider.model = lambda seen: Say("ok")
    client.post(request(2))
    body["messages"] += [{"role": "assistant", "content": "No."}, {"role": "user", "content": "?"}]
    fork = client.post(body).headers["X-Foldline-Conversation"]
    assert fork != parent and on_disk("No kettle")
    client.core.forget(fork)
    assert not on_disk("kettle")
    assert [status for status, _ in errors(client)] == [400]


@pytest.mark.parametrize(
    ("said", "kept"),
    [
        ("via https://me:pw@gateway/v1 failed", "via https://[secret] failed"),
        ("GET /v1?api_key=abc failed", "GET /v1?api_key=[secret] failed"),
        ("sent Bearer abc", "sent Bearer [secret]"),
        ("its sk-" + "a1" * 12, "its [secret]"),
        ("password hunter2!", "password [secret]!"),
        ("none of nonesuch, beta-one", "[secret] of nonesuch, beta-one"),
        ("x" * 595 + " hunter2", "x" * 595 + " [se…"),
    ],
)
def test_what_is_masked(said, kept):
    headers = {"x-api-key": "none", "anthropic-beta": "beta-one"}
    body = json.dumps({"detail": said}).encode()
    assert error_message(body, "https://me:hunter2@host/v1", headers) == kept


def test_a_failed_job_has_the_servers_message_and_the_log_does_not(caplog):
    refusal = Raw(404, {"error": {"message": "No model for swordfish; pull it first."}})
    with summarised(lambda seen: refusal, summarizer_key="swordfish") as rig:
        rig.prepare(talk())
        for _ in range(12):
            rig.work()
            rig.now += 100
        jobs = read(rig.core, "jobs")["rows"]
    assert {job["state"] for job in jobs} == {"failed"}
    assert jobs[0]["result"].endswith("status 404 (No model for [secret]; pull it first.)")
    assert "status 404" in caplog.text and "pull it" not in caplog.text
