"""Streams flow as they come, and always end properly."""

import json
import threading

import anthropic
import openai
import pytest

from tests.engine.exchange.conftest import both_ways
from tests.fake import Raw, Say

RECALL = Say("Looking.", [("recall", {"handle": "m1"})], thinking="Where?")
ERRORS = (anthropic.APIError, openai.APIError)
streamed = pytest.mark.parametrize("stream", [True], ids=["streamed"])


def ends_in_error(wire: str, events: list) -> bool:
    if wire == "chat":
        return any("error" in event for event in events[-2:])
    return events[-1]["type"] == {"messages": "error", "responses": "response.failed"}[wire]


@streamed
@pytest.mark.parametrize("before", [(), (RECALL,)], ids=["first round", "later round"])
def test_text_arrives_before_the_upstream_has_finished(bench, before):
    heard = threading.Event()
    bench.script(*before, Say("zzz" * 3, hold=heard, at=-2))
    reply = bench.ask("Go.", lambda event: "zzz" in json.dumps(event) and heard.set())
    assert reply.text.endswith("zzz")


@streamed
@both_ways
def test_a_stream_is_known_without_its_content_type(bench):
    heard = threading.Event()
    bench.provider.stream_type = "application/octet-stream"
    bench.script(RECALL, Say("zzz" * 3, hold=heard, at=-2))
    reply = bench.ask("Go.", lambda event: "zzz" in json.dumps(event) and heard.set())
    assert (reply.text[-3:], reply.calls) == ("zzz", [])


@streamed
@pytest.mark.parametrize("wire", ["responses"])
def test_rounds_are_numbered_as_one_response_with_keep_alives_between(bench):
    heard = threading.Event()
    bench.script(RECALL, Say("Found.", [("bash", {})], thinking="Here.", hold=heard, at=0))
    # The upstream's own first events have no output yet.
    reply = bench.ask("Go.", lambda event: event.get("response", {}).get("output") and heard.set())

    def of(kind):
        return [event for event in bench.events if event["type"] == f"response.{kind}"]

    assert [event["sequence_number"] for event in bench.events] == list(range(len(bench.events)))
    assert [event["response"]["id"] for event in of("created")] == [reply.body["id"]]
    assert {event["response"]["id"] for event in of("in_progress")} == {reply.body["id"]}
    assert [event["output_index"] for event in of("output_item.added")] == list(range(5))
    assert [e["item"]["id"] for e in of("output_item.done")] == [i["id"] for i in reply.items]


@streamed
@pytest.mark.parametrize("before", [(), (RECALL,)], ids=["first round", "later round"])
@pytest.mark.parametrize("fault", [{"cut": True}, {"error": "Overloaded."}], ids=["cut", "error"])
def test_a_broken_stream_ends_in_an_error_event(bench, before, fault):
    bench.script(*before, Say("Half a sentence", **fault))
    bench.talk.say("Go.")
    events = bench.raw_events()
    assert ends_in_error(bench.wire, events)
    assert fault.get("error", "Foldline") in json.dumps(events[-2:])
    assert len(bench.provider.seen) == len(before) + 1


@streamed
def test_a_stream_that_just_stops_ends_in_an_error_event(bench):
    bench.script(Raw(200, b": nothing\n\n", {"Content-Type": "text/event-stream"}))
    bench.talk.say("Go.")
    assert ends_in_error(bench.wire, bench.raw_events())


@pytest.mark.parametrize(
    "body", [{"error": {"type": "rate_limit_error", "message": "Slow down."}}, "<p>Slow down.</p>"]
)
def test_a_refusal_in_a_later_round_reaches_the_client_in_its_own_words(bench, body):
    bench.script(RECALL, Raw(429, body))
    with pytest.raises(ERRORS) as refusal:
        bench.ask("Go.")
    assert "Slow down" in str(refusal.value.body)
