import re

import pytest

from foldline import Engine, FoldlineError
from foldline._base import tokenizer
from tests.chats import body, loop, reply, user, work

NEXT = re.compile(r"\n\[\d+ more characters: offset=(\d+)\]\Z")


@pytest.fixture
def engine():
    with Engine(2000, ":memory:") as engine:
        yield engine


@pytest.mark.parametrize(
    "piece", ["a line\r\n", "数据库🙂", "half \ud800 ", " " * 500, "\0\\ud800"]
)
def test_pages_add_up_to_the_exact_original(engine, piece):
    text = piece * 200
    point = engine.prepare(body([user("Go."), *work("a", text)])).point
    pages, offset = [], 0
    while offset is not None:
        page = engine.recall(point, handle="m3", offset=offset, max_tokens=100)
        assert tokenizer.count(page) <= 100
        pages.append(NEXT.sub("", page))
        offset = int(more[1]) if (more := NEXT.search(page)) else None
    assert len(pages) > 1 and "".join(pages) == text


def test_a_search_finds_a_folded_fact(engine):
    history = [user("Go."), *work("a", "数据库的端口是 5433"), *loop(20)]
    assert "5433" in engine.recall(engine.prepare(body(history)).point, query="端口")


def test_recall_reads_only_the_callers_own_chain(engine):
    start = [user("Go."), reply()]
    early = engine.prepare(body(start[:1])).point
    engine.prepare(body([*start, user("The password is swordfish.")]))
    fork = engine.prepare(body([*start, user("Never mind.")])).point
    assert "swordfish" not in engine.recall(fork, query="password")
    with pytest.raises(FoldlineError, match="m1 to m1"):
        engine.recall(early, handle="m3")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "handle.*or a query"),
        ({"handle": "twelve"}, "No original has the handle 'twelve'"),
        ({"handle": 1}, "Bad 'handle'"),
        ({"query": 0}, "Bad 'query'"),
        ({"handle": "m1", "offset": -1}, "offset must be"),
        ({"handle": "m1", "offset": 9999}, "offset must be"),
        ({"handle": "m1", "max_tokens": 5}, "raise max_tokens"),
        ({"query": "go", "max_tokens": 0}, "Bad 'max_tokens'"),
    ],
)
def test_a_bad_recall_names_its_cause(engine, arguments, cause):
    point = engine.prepare(body([user("go " * 100)])).point
    with pytest.raises(FoldlineError, match=cause):
        engine.recall(point, **arguments)


def test_arguments_that_a_model_left_out_may_be_passed_as_none(engine):
    point = engine.prepare(body([user("Go.")])).point
    assert engine.recall(point, query=None, handle="m1", offset=None) == "Go."
