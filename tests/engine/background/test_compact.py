import subprocess
import sys

import pytest

from foldline import Engine
from tests.chats import body, reply, shown, user
from tests.fake import Provider, Raw, Say
from tests.promises.formats import FORMATS
from tests.serve.rig import TOOL, proxy

from .rig import TOPICS, faithful, summarised, talk

LONGER = [*talk(), reply(), user("Go on.")]


@pytest.mark.parametrize("by", ["request", "finished request", "point"])
def test_compact_folds_below_the_threshold_and_keeps_the_last_turns(by):
    with (
        summarised() as rig,
        Engine(100_000, ":memory:", summarizer=rig.url, run_jobs=False) as engine,
    ):
        view = engine.prepare(body(talk()))
        given = {
            "request": body(talk()),
            "finished request": body(LONGER[:-1]),
            "point": view.point,
        }
        compacted = engine.compact(given[by])
        assert compacted.outcome == "folded" and compacted.message.startswith("folded ")
        after = engine.prepare(body(LONGER))
        assert after.tokens < view.tokens and not after.folded
        assert "they talked of garden and invoice" in shown(after)
        assert after.request["messages"][-4:] == LONGER[-4:]
        assert engine.recall(after.point, handle="m2") == talk()[1]["content"]


def test_there_may_be_nothing_to_compact():
    with Engine(100_000, ":memory:") as engine:
        assert engine.compact(body([user("Hi"), reply()])) == ("nothing", "nothing to compact")
        assert engine.compact(body(talk())).outcome == "folded"
        assert engine.compact(body(talk())).outcome == "nothing"


@pytest.mark.parametrize(("answer", "reason"), [(Say(""), "empty"), (Raw(503), "status 503")])
def test_a_failure_keeps_the_history_and_gives_the_reason(answer, reason):
    with summarised(lambda seen: answer) as rig:
        compacted = rig.core.compact(rig.request(talk()))
        assert compacted.message.startswith("failed, history kept: ")
        assert compacted.outcome == "failed" and reason in compacted.message
        assert rig.prepare(LONGER).body == body(LONGER)


def test_the_focus_reaches_the_summariser_and_the_brief():
    messages = talk(turns=8)
    messages[3] = reply(
        f"{TOPICS[0]} " * 20 + "\n\nThe shed's padlock_code is 8841.\n\n" + "dig " * 99
    )
    with summarised() as rig:
        rig.core.compact(rig.request(messages), "the padlock_code")
        assert "```focus\nthe padlock_code\n```" in rig.provider.seen[-1].text
        assert "8841" in rig.shown(messages).partition("asked to keep in view")[2]


def test_the_command_folds_what_the_next_request_gets(tmp_path):
    store, system = str(tmp_path / "store.db"), {"role": "system", "content": "Be brief."}
    with Engine(100_000, store) as engine:
        view = engine.prepare(body([system, *talk()]))
        command = [sys.executable, "-m", "foldline", "compact", view.point, "--store", store]
        assert subprocess.check_output(command, text=True).startswith("folded ")
        after = engine.prepare(body([system, *LONGER]))
    assert after.tokens < view.tokens and after.request["messages"][0] == system


def test_a_fold_waits_for_its_summary_when_told_to():
    with summarised(window=2000, wait_for_summary=True) as rig:
        assert "they talked of garden and invoice" in rig.shown(talk())
        asked = len(rig.provider.seen)
        rig.prepare(talk())
        assert len(rig.provider.seen) == asked


def test_without_its_summary_a_waiting_fold_keeps_the_history_while_it_fits():
    with summarised(lambda seen: Raw(500), window=4000, threshold=40, wait_for_summary=True) as rig:
        assert rig.prepare(talk()).body == body(talk())
        assert rig.prepare(LONGER).body == body(LONGER)
        assert len(rig.provider.seen) == 1
        assert rig.prepare([*LONGER[:-1], *talk(turns=4)]).folded


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("wire", FORMATS)
def test_the_conversations_own_model_summarises_from_its_cache(wire, stream, tmp_path):
    def model(seen):
        return Say("garden " * 250)

    format, items, store = FORMATS[wire], [], tmp_path / "store.db"
    settings = {"summarizer": "upstream", "wait_for_summary": True, "run_jobs": False}
    marker = {"cache_control": {"type": "ephemeral"}} if wire == "messages" else {}
    with summarised(model) as upstream:
        provider = upstream.provider
        with proxy(upstream.url, window=4000, store=store, mode="fit", **settings) as client:
            while not provider.seen or "all is calm" not in provider.seen[-1].text:
                assert len(items) < 40
                items.append(format.user(f"Say more, part {len(items)}."))
                request = format.body("S", items) | {"model": "m", "stream": stream} | marker
                assert client.post(request, {"Authorization": "Bearer hush"}, wire).status == 200
                items.append({"role": "assistant", "content": "garden " * 250})
    (asked,) = provider.noted
    assert asked.cached > 0.8 * asked.tokens and not provider.rejected
    assert asked.headers["authorization"] == "Bearer hush"
    assert all(b"hush" not in path.read_bytes() for path in tmp_path.iterdir())


def test_upstream_needs_a_request_with_its_credential():
    with Engine(100_000, ":memory:", summarizer="upstream") as engine:
        assert "needs the credential" in engine.compact(body(talk())).message


def test_the_clients_demands_on_its_reply_do_not_bind_the_summary():
    demands = {
        "tool_choice": "required",
        "response_format": {"type": "json_object"},
        "stop": ["\n"],
    }
    request = body(talk(), tools=[TOOL], max_tokens=20, **demands)
    settings = {"summarizer": "upstream", "wait_for_summary": True, "run_jobs": False}
    with summarised(provider=Provider(notes=faithful)) as upstream:
        with proxy(upstream.url, window=5000, threshold=40, **settings) as client:
            assert client.post(request, {"Idempotency-Key": "once"}).status == 200
        (asked,), (answered,) = upstream.provider.noted, upstream.provider.seen
    assert not demands.keys() & asked.body.keys() and asked.body["max_tokens"] > 200
    assert "idempotency-key" not in asked.headers
    assert demands.items() <= answered.body.items() and answered.body["max_tokens"] == 20
    assert "they talked of garden" in answered.text


def test_a_long_summary_in_prose_is_cut_and_not_dropped():
    with summarised(
        lambda seen: Say("they chatted " * 300), window=3000, summary_prompt="Prose."
    ) as rig:
        assert rig.core.compact(rig.request(talk(turns=2))).outcome == "folded"
        assert "they chatted" in rig.shown(talk(turns=2))
