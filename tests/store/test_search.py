"""The inspector's search, and `recall`'s, find a text however it was stored."""

import json
from contextlib import closing

import pytest

from foldline import FoldlineError
from foldline._store import erase
from foldline._wire import WIRES
from tests.serve.inspector.agent import Agent, new_core, read
from tests.wire.talk import Talk

WORDS = "one two three four five six seven eight nine ten eleven twelve"


@pytest.fixture
def core(address):
    with closing(new_core(store=address)) as core:
        yield core


def hits(core, q, **more):
    results = read(core, "search", q=q, **more)["results"]
    return {each["id"]: [(hit["handle"], hit["call"]) for hit in each["hits"]] for each in results}


def test_a_fork_is_searched_with_what_it_inherited(core):
    parent = Agent(core)
    for text in ("The key is under the kettle.", "Go on.", "The spare is in the shed.", "Thanks."):
        parent.ask(text, f"Noted: {len(text)}.")
    fork = parent.fork(4)
    for text in ("Forget the spare.", "Thanks."):
        fork.ask(text)
    assert fork.id != parent.id
    assert hits(core, "kettle") == {parent.id: [("m1", 1)], fork.id: [("m1", 1)]}
    assert hits(core, "kettle", id=fork.id) == {fork.id: [("m1", 1)]}
    assert hits(core, "shed", id=fork.id) == {}
    erase.forget(core.store, parent.id)
    assert hits(core, "kettle") == {fork.id: [("m1", 1)]}


@pytest.mark.parametrize("wire", ["chat", "responses"])
def test_escapes_line_breaks_case_and_long_queries(core, wire):
    agent = Agent(core, Talk(wire))
    agent.talk.say(f"To be, or\r\n  not to be. ÉcOLe приВет. {WORDS}")
    text = '把发票放进 C:\\new\\𠮷野家 😀\nsaid "hi there"'
    arguments = json.dumps({"text": text, "inner": json.dumps(["嵌套"])})
    arguments = arguments[:-1] + r', "url": "a\/b \u003cdiv\u003e \u0071uince"}'
    agent.use("write", arguments, json.dumps({"saved": "合同已保存"}))
    agent.ask("Good.")
    for query, handle in [
        ('"or not to be"', "m1"),
        ('"be,\tor\nnot"', "m1"),
        ("école ПРИВЕТ", "m1"),
        (WORDS, "m1"),
        *[(q, "m2") for q in ("发票", "𠮷野家", r"C:\new", '"😀 said"', "嵌套", r"\u53d1")],
        *[(q, "m2") for q in ("a/b", "<div>", "quince")],
        ("合同", "m3"),
    ]:
        assert [each for each, _ in hits(core, query).get(agent.id, [])] == [handle], query
    for query in (f"{WORDS} thirteen", '"or to be"', "发票 合同"):
        assert hits(core, query) == {}
    [result] = read(core, "search", q="发票")["results"]
    assert result["hits"][0]["parts"][1] == "发票"
    [result] = read(core, "search", q='"or not"')["results"]
    assert result["hits"][0]["parts"][:2] == ["To be, ", "or not"]
    with pytest.raises(FoldlineError, match="Give a word"):
        hits(core, '" "')

    history = core.read(WIRES[wire], agent.sent[-1], False).history
    for query, handle in [("发票", "m2"), ("𠮷野家", "m2"), ("合同", "m3"), ("or not to be", "m1")]:
        assert handle in core.recall(history, [], None, query, 0, 500), query
