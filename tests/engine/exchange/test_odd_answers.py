"""Upstream answers that are malformed or extreme, fed straight to an exchange."""

import codecs
import json

import pytest

from foldline import Engine
from foldline._base.errors import Unavailable
from foldline._engine.api import core_of
from foldline._engine.exchange import Exchange
from foldline._wire import WIRES, sse
from tests.fake import Provider, Say
from tests.promises.formats import FORMATS


def relayed(*events, start=b"", content_type=sse.CONTENT_TYPE):
    """What the client is sent for a Chat stream, and the calls that were counted."""
    request = {"model": "m", "stream": True, "messages": [{"role": "user", "content": "Hi"}]}
    with Engine(4000, ":memory:", recall_tool=True) as engine:
        exchange = Exchange(core_of(engine), WIRES["chat"], request)
        exchange.next_request()
        exchange.begin(200, content_type)
        stream = "".join(f"data: {event}\n\n" for event in [*events, "[DONE]"])
        sent = exchange.feed(start + stream.encode()) + exchange.conclude()
        with core_of(engine).store.db.reading() as db:
            return sent, db.execute("SELECT count(*) FROM calls").fetchone()[0]


def chunk(delta, **more):
    return json.dumps({"choices": [{"index": 0, "delta": delta}]} | more)


@pytest.mark.parametrize("content_type", [sse.CONTENT_TYPE, ""])
def test_a_byte_order_mark_does_not_let_a_hidden_call_through(content_type):
    call = {"index": 0, "id": "c", "function": {"name": "recall", "arguments": "{}"}}
    sent, _ = relayed(
        chunk({"tool_calls": [call]}), start=codecs.BOM_UTF8, content_type=content_type
    )
    assert b"recall" not in sent


def test_an_event_too_deep_to_read_is_passed_on_as_it_is():
    deep = chunk({"x": None}).replace("null", '{"a":' * 600 + "1" + "}" * 600)
    assert relayed(deep)[0] == f"data: {deep}\n\ndata: [DONE]\n\n".encode()


@pytest.mark.parametrize("count", [2**63, 10**400])
@pytest.mark.parametrize("name", ["prompt_tokens", "completion_tokens"])
def test_a_call_with_a_vast_usage_is_still_counted(name, count):
    assert relayed(chunk({"content": "Hi"}, usage={"prompt_tokens": 9} | {name: count}))[1] == 1


@pytest.mark.parametrize("wire", WIRES)
def test_junk_in_a_hidden_round_is_passed_on_and_not_made_into_an_empty_reply(wire):
    format, junk = FORMATS[wire], b'{"message": "Please sign in."}'
    provider = Provider(lambda seen: Say(calls=[("recall", {"handle": "m1"})]))
    with Engine(4000, ":memory:") as engine:
        exchange = Exchange(core_of(engine), WIRES[wire], format.body("Hi.", [format.user("Hi.")]))
        recalling = provider.answer(json.loads(exchange.next_request()), wire)
        for answer in (json.dumps(recalling).encode(), junk):
            assert exchange.next_request()
            exchange.begin(200, "application/json")
            sent = exchange.feed(answer) + exchange.conclude()
    assert sent == junk


def test_stale_thinking_that_a_failed_store_cannot_drop_is_a_fault_worth_retrying():
    format = FORMATS["messages"]
    refusal = b'{"error": {"message": "The block is bound to a different conversation."}}'
    with Engine(4000, ":memory:") as engine:
        body = format.body("Hi.", [format.user("Hi.")])
        exchange = Exchange(core_of(engine), WIRES["messages"], body)
        exchange.next_request()
        core_of(engine).store.close()
        exchange.begin(400, "application/json")
        exchange.feed(refusal)
        with pytest.raises(Unavailable, match="The store failed"):
            exchange.conclude()
