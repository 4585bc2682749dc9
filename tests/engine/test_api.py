"""The public names, used well and badly."""

import json
from collections import OrderedDict
from enum import StrEnum

import pytest

import foldline
from foldline import Engine, FoldlineError, split_topics
from tests.chats import body, loop, shown, user

HELLO = body([user("Hello.")])


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


def test_every_public_name_resolves():
    assert all(getattr(foldline, name) for name in foldline.__all__)


def test_a_short_conversation_passes_untouched():
    view = Engine(4000, ":memory:").prepare(HELLO)
    assert (view.request, view.folded, view.recall_tool) == (HELLO, False, None)


def test_without_the_tool_recall_is_neither_declared_nor_mentioned():
    view = Engine(4000, ":memory:").prepare(
        body([user("Go."), *loop(3, 2000), *loop(20, name="b")])
    )
    assert view.folded and "tools" not in view.request and "recall" not in shown(view).lower()


def test_a_disabled_engine_changes_and_stores_nothing():
    request = body([user("Go."), *loop(20)], max_tokens=64_000)
    view = Engine(1000, ":memory:", enabled=False, recall_tool=True).prepare(request)
    assert (view.request, view.point) == (request, "")


def test_a_system_message_alone_is_forwarded():
    request = body([{"role": "system", "content": "Say hello."}])
    assert Engine(4000, ":memory:").prepare(request).request == request


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda e: Engine(window=-1), "window"),
        (lambda e: Engine(window=True), "window"),
        (lambda e: Engine(store=7), "store"),
        (lambda e: Engine(store="a\0b"), "Cannot open the store"),
        (lambda e: Engine(max_mesages=9), "nearest is 'max_messages'"),
        (lambda e: e.prepare([user("Hi.")]), "JSON object"),
        (lambda e: e.prepare({}), "'messages' must be a list"),
        (lambda e: e.prepare(body([])), "'messages' must be a list"),
        (lambda e: e.prepare(HELLO, wire="gemini"), "Unknown wire 'gemini'"),
        (lambda e: e.prepare(HELLO, wire=[]), "Unknown wire"),
        (lambda e: e.prepare(body([object()])), "plain JSON"),
        (lambda e: e.prepare(body([user(b"Hi.")])), "plain JSON"),
        (lambda e: e.prepare(HELLO | {"stop": {"a"}}), "plain JSON"),
        (lambda e: e.prepare(HELLO | {"metadata": {b"a": 1}}), "plain JSON"),
        (lambda e: e.prepare(body([user(nested(200))])), "nested"),
        (lambda e: e.prepare(HELLO | {"tools": nested(5000)}), "nested"),
        (lambda e: e.recall("nowhere", "x"), "no conversation or point 'nowhere'"),
        (lambda e: e.recall(e.prepare(HELLO), "x"), "Bad 'point'.*string"),
        (lambda e: e.recall("p", handle=12), "Bad 'handle'.*string"),
        (lambda e: e.recall("p", "x", offset=True), "Bad 'offset'.*integer"),
        (lambda e: e.recall("p", "x", max_tokens=0), "Bad 'max_tokens'.*1"),
        (lambda e: e.recall_images("p", None), "Bad 'handle'"),
        (lambda e: e.compact("p", focus=None), "Bad 'focus'"),
        (lambda e: e.forget(7), "Bad 'conversation'"),
        (lambda e: e.close() or e.prepare(HELLO), "closed"),
        (lambda e: split_topics(None), "'messages' must be a list"),
        (lambda e: split_topics(HELLO), "'messages' must be a list"),
        (lambda e: split_topics([user("a")], times=[1, 2]), "one time for each"),
        (lambda e: split_topics([user("a")], times=["noon"]), "seconds"),
    ],
)
def test_misuse_is_refused_with_its_cause(misuse, cause):
    with Engine(4000, ":memory:") as engine, pytest.raises(FoldlineError, match=cause):
        misuse(engine)


def test_whatever_json_can_write_is_read_as_the_plain_value():
    role = StrEnum("Role", {"USER": "user"}).USER
    message = OrderedDict(role=role, content=({"type": "text", "text": "Hello."},))
    fancy = OrderedDict(model="m", messages=(message,), logit_bias={50256: -100})
    with Engine(4000, ":memory:") as engine:
        view, plain = engine.prepare(fancy), engine.prepare(json.loads(json.dumps(fancy)))
    assert (view.point, view.request) == (plain.point, plain.request)
