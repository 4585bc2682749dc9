import json
import re
import threading
from datetime import date
from functools import partial
from typing import Literal

import anthropic
import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import Field

import foldline
from foldline import FoldlineError
from foldline._base import tokenizer
from foldline._engine.api import core_of
from foldline._fold.excerpt import fair_shares
from foldline._store import erase
from foldline.toolkit import Caller, Toolkit
from tests.fake import Provider, Say, serving

from .conftest import WIRES, Loop


def log(lines: int, name: str = "step") -> str:
    """Show the log."""
    return "\n".join(f"{name} {n} went well" for n in range(lines))


def handle_in(text):
    return re.search(r"out-[0-9a-f]{10}", text)[0]


def test_a_cut_keeps_head_and_tail_and_the_whole_outlives_the_process(make_kit, tmp_path):
    whole = log(2000) + "\0\ud800\r\nthe end"
    cut = make_kit(store=tmp_path / "s.db").bound(whole, 200)
    assert tokenizer.count(cut) <= 200
    assert cut.startswith("step 0 ") and cut.endswith("the end")
    kit, pages, offset = make_kit(store=tmp_path / "s.db"), [], 0
    while more := re.search(r"\n\[.*offset=(\d+)\]$", page := kit.recall(handle_in(cut), offset)):
        pages.append(page[: more.start()])
        offset = int(more[1])
    assert "".join([*pages, page]) == whole and pages


def test_nothing_is_cut_that_could_not_be_stored(kit):
    kit.engine.close()
    assert kit.bound(log(300), 100) == log(300)


@pytest.mark.parametrize("wire", WIRES)
def test_a_round_is_shared_fairly_and_a_page_stays_a_page(kit, root, wire):
    (root / "a.txt").write_text(log(500))
    kit.tool(log)
    kit.limits.round_tokens = 900
    calls = [("log", {"lines": n}) for n in (5, 400, 5000)] + [("read_file", {"path": "a.txt"})]
    small, *large = results = Loop(kit).call(*calls)
    assert small == log(5)
    assert sum(map(tokenizer.count, results)) <= 900
    assert all(tokenizer.count(each) > 200 for each in large)
    assert kit.recall(handle_in(large[0])) == log(400)
    *lines, note = large[2].split("\n")
    assert note == f"[Lines 1-{len(lines)} of 500. Go on with offset={len(lines) + 1}.]"


@given(st.lists(st.integers(0, 1000), max_size=8), st.integers(0, 3000))
@settings(max_examples=40)
def test_shares_waste_nothing_and_favour_nobody(wants, total):
    shares = fair_shares(wants, total)
    assert sum(shares) == min(sum(wants), total)
    for share, want in zip(shares, wants, strict=True):
        assert share == want or max(shares) - 1 <= share < want


def test_recall_finds_an_output_but_only_from_a_history_that_names_it(make_kit):
    kit = make_kit(window=4000, recall_tool=True)
    kit.tool(log)
    loop = Loop(kit)
    handle = handle_in(loop.call(("log", {"lines": 900}))[0])
    offset = log(900).index("step 450")
    assert loop.call(("recall", {"handle": handle, "offset": offset}))[0].startswith("step 450")
    assert loop.call(("recall", {"handle": "m1"})) == ["Go."]
    assert "step 899" in loop.call(("recall", {"query": "step 899"}))[0]
    assert kit.engine.recall(loop.view.point, handle=handle).startswith("step 0 ")
    assert Loop(kit).call(("recall", {"handle": handle}))[0].startswith("Error: No output")


def test_a_wrapped_client_recalls_an_output_unseen(root):
    def model(seen):
        if not seen.results:
            return Say(calls=[("log", {"lines": 900})])
        if "[cut:" in seen.results[0]:
            offset = log(900).index("step 450")
            return Say(calls=[("recall", {"handle": handle_in(seen.results[0]), "offset": offset})])
        return Say(seen.results[0][:18])

    with serving(Provider(model)) as url, foldline.Engine(4000, ":memory:") as engine:
        client = foldline.wrap(openai.OpenAI(base_url=url, api_key="none"), engine)
        kit = Toolkit(root, engine)
        kit.tool(log)
        messages = [{"role": "user", "content": "Go."}]
        request = {"model": "m", "messages": messages, "tools": kit.declarations()}
        for _ in range(2):
            messages.append(client.chat.completions.create(**request).choices[0].message.to_dict())
            messages += kit.answer(request)
    assert messages[-1]["content"] == "step 450 went well"


def test_an_output_is_forgotten_with_its_conversation(make_kit):
    kit = make_kit(window=4000)
    kit.tool(log)
    loop = Loop(kit)
    handle = handle_in(loop.call(("log", {"lines": 900}))[0])
    erase.forget(core_of(kit.engine).store, loop.view.point)
    with pytest.raises(FoldlineError, match="No output"):
        kit.recall(handle)


@pytest.mark.parametrize("wire", ["messages"])
def test_a_signature_becomes_a_lean_schema(kit):
    @kit.tool(name="book")
    def _(schema: str, caller: Caller, day: date | None = None, seat: Literal["a", "b"] = "a"):
        """Book it."""
        return {"day": day, "schema": schema, "depth": caller.depth, "odd": float("nan")}

    assert kit.declarations()[-1] == {
        "name": "book",
        "description": "Book it.",
        "input_schema": {
            "type": "object",
            "required": ["schema"],
            "properties": {
                "schema": {"type": "string"},
                "day": {"type": "string", "format": "date"},
                "seat": {"type": "string", "enum": ["a", "b"], "default": "a"},
            },
        },
    }
    (result,) = Loop(kit).call(("book", {"schema": "s", "day": "2030-01-02", "seat": None}))
    assert json.loads(result) == {"day": "2030-01-02", "schema": "s", "depth": 0, "odd": None}


def test_what_cannot_be_a_tool_is_refused_at_once(kit):
    async def later(): ...

    class Later:
        async def __call__(self): ...

    def spread(*words): ...

    def locked(lock: threading.Event): ...

    for run, cause in (
        (later, "async"),
        (partial(later), "async"),
        (spread, "words"),
        ("lookup", "must be a function"),
        (locked, "schema"),
        (lambda: 1, "name"),
    ):
        with pytest.raises(FoldlineError, match=cause):
            kit.tool(run)
    with pytest.raises(FoldlineError, match="async"):
        kit.tool(Later(), name="later")


def test_field_defaults_and_partials_are_read_as_they_are_meant(kit):
    rows = Field(3, description="Rows.")

    def find(table, caller: "Caller | None" = None, most: "int" = rows):
        """Find rows."""
        return table, most, caller.depth

    kit.tool(partial(find, table="orders"))
    declared = kit.declarations()[-1]["function"]
    assert (declared["name"], declared["description"]) == ("find", "Find rows.")
    most = {"type": "integer", "default": 3, "description": "Rows."}
    assert declared["parameters"]["properties"] == {"most": most}
    result, refusal = Loop(kit).call(("find", {}), ("find", {"table": "users"}))
    assert result == '["orders",3,0]' and refusal.startswith("Error: table: Extra")


def test_arguments_of_the_wrong_type_are_taken_where_the_meaning_is_plain(kit):
    @kit.tool
    def tag(name: str, tags: list[str], most: int = 5, note: str = "-"):
        return name, tags, most, note

    mended, refused = Loop(kit).call(
        ("tag", {"name": 2024, "tags": '["a"]', "most": "", "note": "[1]"}),
        ("tag", {"name": "n", "tags": [], "most": "many"}),
    )
    assert json.loads(mended) == ["2024", ["a"], 5, "[1]"]
    assert refused.startswith("Error: most: Input should be a valid integer")


def test_bytes_are_text_and_any_key_will_do(kit):
    assert kit.bound("一\n".encode() + b"\xff").startswith("一\n\ufffd\n[Lines with")
    assert kit.bound({date(2030, 1, 2): [float("inf")]}) == '{"2030-01-02":[null]}'


@pytest.mark.parametrize("wire", WIRES)
def test_a_history_may_hold_the_sdks_own_objects(kit, root, wire):
    (root / "a.txt").write_text(log(40))
    items = [{"role": "user", "content": "Go."}]
    request = {"model": "m", "tools": kit.declarations()}
    request["input" if wire == "responses" else "messages"] = items
    with serving(Provider(lambda seen: Say(calls=[("read_file", {"path": "a.txt"})]))) as url:
        sdk, url = (anthropic.Anthropic, url[:-3]) if wire == "messages" else (openai.OpenAI, url)
        client = foldline.wrap(sdk(base_url=url, api_key="none"), kit.engine)
        for _ in range(2):
            if wire == "chat":
                items.append(client.chat.completions.create(**request).choices[0].message)
            elif wire == "responses":
                items += client.responses.create(**request).output
            else:
                blocks = client.messages.create(**request, max_tokens=200).content
                items.append({"role": "assistant", "content": blocks})
            items += kit.answer(request)
    # Only a toolkit that reads the history as the engine did knows what is in view.
    assert "File unchanged" in str(items[-1]) and kit.gauge(request).tail > 200


def test_toolkits_leave_nothing_behind_in_their_engine(kit, root):
    listeners = list(core_of(kit.engine).listeners)
    Toolkit(root, kit.engine)
    assert core_of(kit.engine).listeners == listeners


def test_a_bad_call_gets_a_result_that_the_model_can_act_on(kit):
    kit.tool(log)
    kit.tool(lambda: 1 / 0, name="broken")
    kit.tool(lambda: None, name="quiet")
    loop = Loop(kit)
    loop.say("Go.")
    calls = [("log", {"lines": "2"}), ("log", {"line": 2}), ("log", "{oops"), ("nope", {})]
    loop.reply(Say(calls=[*calls, ("broken", ""), ("quiet", {})]))
    assert [item["content"] for item in kit.answer(loop.request)] == [
        log(2),
        "Error: lines: Field required; line: Extra inputs are not permitted. "
        "This tool takes lines, name.",
        "Error: The arguments must be a JSON object.",
        "Error: You have no tool 'nope'. Yours are: read_file, query, log, broken, quiet.",
        "Error: ZeroDivisionError: division by zero",
        "[No output.]",
    ]


@pytest.mark.parametrize("wire", ["messages"])
def test_a_stopped_round_still_answers_every_call(kit):
    kit.tool(log)
    loop = Loop(kit)
    loop.say("Go.")
    loop.reply(Say(calls=[("log", {"lines": n}) for n in (1, 2, 3)]))
    round = kit.round(loop.request)
    round.run(round.calls[0])
    round.stop()
    assert round.run(round.calls[1]).failed
    loop.items += round.results()
    assert [each.get("is_error") for each in loop.items[-1]["content"]] == [None, True, True]
    loop.reply(Say("The provider took it."))
    assert kit.answer(loop.request) == []


@pytest.mark.parametrize("wire", WIRES)
def test_a_repeated_idempotent_call_keeps_only_its_newest_preview(kit, wire):
    orders = [{"id": n, "state": "open"} for n in range(2000)]
    kit.tool(lambda: orders, name="orders", idempotent=True)
    kit.tool(log)
    kit.limits.result_tokens = 300
    loop, calls = Loop(kit), [("orders", {}), ("log", {"lines": 30})]
    old, _ = loop.call(*calls)
    assert loop.call(*calls) == [
        f"[The same result as for the same call above; the whole is {handle_in(old)}]",
        log(30),
    ]
    orders[0]["state"] = "paid"
    loop.call(*calls)

    field = "input" if wire == "responses" else "messages"
    request = loop.request | {field: kit.keep_newest(loop.request)}
    text = loop.provider.accept(request, wire).text
    assert text.count("[Preview:") == 1 and '"paid"' in text and text.count(log(30)) == 3
    assert f"newer result of the same call; the whole is {handle_in(old)}]" in text
    assert kit.query(handle_in(old), "[0].state") == '"open"'
    assert kit.keep_newest(request) == request[field]
