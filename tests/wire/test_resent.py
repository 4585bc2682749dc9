"""A body is parsed and read as the plain parser has it, whatever was sent before."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from foldline import Engine, FoldlineError
from foldline._base import jsonutil
from foldline._engine.api import core_of
from foldline._engine.exchange import Exchange
from foldline._wire import WIRES, resent
from foldline._wire.request import MAX_MESSAGES, ReadItems, read_request
from tests.chats import reply, user

CHAT = WIRES["chat"]
SYSTEM = {"role": "system", "content": "Be brief."}
OPENING = [user("a"), reply("b"), user("c"), reply("d")]
LISTED = json.dumps([*OPENING, user("e")])


def loads(wire, data):
    body = resent.loads(wire, data)
    if isinstance(items := jsonutil.as_dict(body).get(wire.history_field), ReadItems):
        items.keep()
    return body


def outcome(parse, wire, data):
    try:
        body = parse(data)
        request = read_request(wire, body, True)
    except FoldlineError as error:
        return str(error)
    # As text, so that 1 is not taken for 1.0 or True, and the order of keys counts.
    return repr((body, request))


def assert_as_plain(data, wire=CHAT):
    quick = outcome(lambda data: loads(wire, data), wire, data)
    assert quick == outcome(jsonutil.loads, wire, data)


ITEMS = st.sampled_from([user("x"), user('x"}]'), user("é中🙂"), user("\ud800"), SYSTEM, 1, 12, []])
STYLES = st.sampled_from([{}, {"indent": 1}, {"separators": (",", ":")}, {"ensure_ascii": False}])
SENT = st.tuples(st.integers(0, 2), st.lists(ITEMS, max_size=4), st.booleans())


@given(st.sampled_from(list(WIRES.values())), STYLES, st.lists(SENT, max_size=5))
def test_requests_that_share_an_opening_are_each_read_as_they_are(wire, style, requests):
    for systems, ending, model_first in requests:
        history = {wire.history_field: [*[SYSTEM] * systems, *OPENING, *ending]}
        body = {"model": "é"} | history if model_first else history | {"model": "é"}
        assert_as_plain(json.dumps(body, **style).encode(errors="surrogatepass"), wire)


@pytest.mark.parametrize(
    "text",
    [
        '{"metadata": {"messages": LIST}, "messages": [{"role": "user", "content": "own"}]}',
        '{"metadata": {"messages": LIST}}',
        '{"old\\"messages": LIST, "messages": []}',
        '{"messages": LIST, "messages": [{"role": "user", "content": "the last one counts"}]}',
        '{"messages": [1], "messages": LIST}',
        '[{"messages": LIST}]',
        '{"messages": LIST',
        '{"messages": LIST} and more',
        '{"messages": LIST,}',
        '{"messages": ITEMS,]}',
        '{"messages": ITEMS 1]}',
        '{"messages": ITEMS}',
        '{"messages": ITEMS, NaN, 1e999, -0.0]}',
        '{"messages": ITEMS, "a\nline"]}',
        '{"messages": ITEMS, ' + "[" * 101 + "]" * 102 + "}",
        '{"messages": ITEMS, ' + "[" * 5000 + "]" * 5001 + "}",
        '{"messages": ITEMS' + ",1" * MAX_MESSAGES + "]}",
    ],
    ids=lambda text: text[:50],
)
def test_an_odd_or_broken_body_after_a_good_one(text):
    assert_as_plain(f'{{"messages": {LISTED}}}'.encode())
    assert_as_plain(text.replace("LIST", LISTED).replace("ITEMS", LISTED[:-1]).encode())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "latin-1"])
def test_other_encodings(encoding):
    text = json.dumps({"messages": [*OPENING, user("é")]}, ensure_ascii=False)
    assert_as_plain(text.encode(encoding))


@pytest.mark.parametrize("last", [user("x" * 30), 1234567890, 1.25e30, "é" * 9], ids=ascii)
def test_an_item_across_the_end_of_the_first_bytes_read(last):
    for padding in range(2**14 - 250, 2**14 - 100, 3):
        messages = [user("a" * padding), *OPENING[1:], last, user("e")]
        data = json.dumps({"messages": messages}, ensure_ascii=False).encode()
        assert isinstance(resent.loads(CHAT, data)["messages"], ReadItems)
        assert_as_plain(data)


def test_a_history_is_known_once_the_upstream_has_answered_it():
    data = json.dumps({"model": "m", "messages": [user("refused"), *OPENING]}).encode()
    with Engine(window=8000, store=":memory:") as engine:
        exchange = Exchange(core_of(engine), CHAT, first := resent.loads(CHAT, data))
        exchange.next_request()
        exchange.begin(429, "application/json")
        exchange.conclude()
    assert resent.loads(CHAT, data)["messages"][-1] is first["messages"][-1]


def test_only_new_items_are_parsed_though_the_system_prompt_changes():
    def items(date, *ending):
        messages = [SYSTEM | {"content": date}, *OPENING, user("once"), *ending]
        return loads(CHAT, json.dumps({"messages": messages}).encode())["messages"]

    first, second = items("Monday", user("for now")), items("Tuesday", reply("new"))
    assert [a is b for a, b in zip(first, second, strict=True)] == [False, *[True] * 5, False]


def test_a_history_that_is_far_larger_parsed_than_sent_is_not_kept():
    messages = [user("heavy"), *OPENING, user("e") | {"extra": [{}] * 600_000}]
    data = json.dumps({"messages": messages}).encode()
    first, second = (loads(CHAT, data)["messages"] for _ in range(2))
    assert first[-1] == second[-1]
    assert first[-1] is not second[-1]


@pytest.mark.parametrize("template", ["", "Answer the question. " * 30])
def test_conversations_that_open_with_the_same_examples_are_each_known(template):
    def items(who, turns):
        own = [user(f"{template}{who} {n} " + "word " * 50) for n in range(turns)]
        messages = [user(f"example {len(template)}"), *OPENING, *own]
        return loads(CHAT, json.dumps({"messages": messages}).encode())["messages"]

    first, second = ([items(who, turns) for who in "abcde"] for turns in (20, 21))
    assert [a[-1] is b[-2] for a, b in zip(first, second, strict=True)] == [True] * 5
