"""What benchmarks/fuzz.py and the fault run have found, each kept as a test.

The long inputs took from minutes to hours, so a relapse shows as a test that hangs.
"""

import codecs
import contextlib
import gzip
import json
import sqlite3
import tracemalloc
import zlib

import pytest

from foldline import Engine, FoldlineError
from foldline._base import jsonutil
from foldline._base.errors import TooLarge, Unavailable
from foldline._engine.api import core_of
from foldline._engine.exchange import Exchange
from foldline._fold.summaries import checks
from foldline._serve import body
from foldline._store import Store, sqlite
from foldline._wire import WIRES, sse
from tests.fake import Provider, Say
from tests.promises.formats import FORMATS

MIB = 2**20
PACKERS = {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": body.zstd.compress}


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


def test_under_a_lock_only_the_first_writer_waits_in_full(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "_BUSY_SECONDS", 0.05)
    store, other = Store(str(tmp_path / "store.db")), sqlite3.connect(tmp_path / "store.db")

    def patience():
        with store.db._as_writer() as db:
            return db.execute("PRAGMA busy_timeout").fetchone()[0]

    with contextlib.closing(store), contextlib.closing(other):
        other.execute("BEGIN EXCLUSIVE")
        with pytest.raises(Unavailable, match="locked"):
            store.save_scale("m", 2)
        assert patience() < 50
        other.rollback()
        store.save_scale("m", 2)
        assert patience() == 50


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


def summary_of(said, original="a"):
    source = checks.Source([WIRES["chat"].read({"role": "user", "content": original})], range(1))
    return checks.summary(said, source, 10**7, own_prompt=True)


@pytest.mark.parametrize(
    ("start", "unit", "end"),
    [("a", "\n", "a"), ("a\n", "!(", "a"), ("a\n", "「", "a")],
    ids=["blank lines", "punctuation", "open quotes"],
)
def test_a_long_run_in_a_summary_is_checked_in_linear_time(start, unit, end):
    text = start + unit * 200_000 + end
    assert summary_of(text).split() == text.split()


def test_a_long_line_of_words_is_checked_in_linear_time():
    text = "A, Ab " * 50_000 + "end"
    assert summary_of(text, "Abc " * 50_000 + "Ab A") == text


@pytest.mark.parametrize(
    "line", ["「" * 200_000 + "b", "a " * 50_000 + "b"], ids=["marks", "words"]
)
def test_a_long_false_quotation_is_rejected_in_linear_time(line):
    with pytest.raises(checks.Rejected, match="quotation"):
        summary_of(f"Constraints:\n{line}", "a " * 200_000)


def test_a_quotation_is_found_after_letters_that_fold_into_two():
    said = summary_of('Constraints:\n"NIE LÖSCHEN"', "ßßßßßßßßßßßßßßßß. Nie löschen! Danke schön.")
    assert said == 'Constraints:\n- "Nie löschen"'


@contextlib.contextmanager
def memory_under(most):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < most
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("encoding", PACKERS)
def test_a_body_that_unpacks_past_the_cap_is_refused_without_being_held(encoding, monkeypatch):
    monkeypatch.setattr(body, "MAX_BODY_BYTES", 20 * MIB)
    packed = PACKERS[encoding](bytes(21 * MIB))
    with memory_under(10 * MIB), pytest.raises(TooLarge):
        body.decode(packed, encoding)


@pytest.mark.parametrize("codec", ["utf-8", "utf-16"])
def test_millions_of_tiny_values_are_refused_before_they_are_parsed(codec):
    text = r'["\\", "\"", [' + "[]," * body.MAX_VALUES + "0]]"
    with pytest.raises(TooLarge, match="values"):
        body.decode(body.zstd.compress(text.encode(codec)), "zstd")


@pytest.mark.parametrize("encoding", ["identity", *PACKERS])
def test_commas_and_brackets_in_a_string_are_no_values(encoding):
    # The unit's odd length puts a piece's end at several places in the escapes.
    data = jsonutil.dumps({"text": '[{,"\\,,,,' * 500_000})
    assert body.decode(PACKERS.get(encoding, bytes)(data), encoding) == data


def test_a_zstd_window_that_would_hold_the_whole_body_is_refused():
    packer = body.zstd.ZstdCompressor(options={body.zstd.CompressionParameter.window_log: 27})
    with pytest.raises(FoldlineError, match="zstd"):
        body.decode(packer.compress(b"{}") + packer.flush(), "zstd")
