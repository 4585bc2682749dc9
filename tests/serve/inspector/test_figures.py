"""The recorder's figures, held against what the fake provider really billed."""

import pytest

import foldline
from foldline._cli.savings import run_report
from foldline._engine.api import core_of
from foldline._engine.billing.alone import compactor
from foldline._engine.types import HelperCall
from foldline._store.totals import totals
from foldline._wire import WIRES as FORMATS
from foldline._wire.base import Usage
from foldline._wire.request import read_request
from tests.fake import Provider, Say
from tests.promises.editing import Editor, Habits
from tests.serve.inspector.agent import MARKED, Agent, new_core, read
from tests.serve.rig import request
from tests.wire.talk import WIRES, Talk, filler

PRICED = {"models": {"*": {"input_price": 2, "output_price": 10, "cache_lifetime": 300}}}


def working(wire="chat", rounds=30, provider=None, **settings):
    talk = Talk(wire, options=dict(MARKED) if wire == "messages" else {})
    agent = Agent(new_core(**settings), talk, provider or Provider())
    agent.talk.say("Check every part.")
    agent.work(rounds, lines=70)
    return agent


def calls(agent):
    return read(agent.core, "conversation", id=agent.id)["calls"]


def billed_directly(agent, window, ratio):
    """The same work by an agent that summarises at 85% of the window, and keeps the last round."""
    direct, wire = Provider(token_ratio=ratio), agent.talk.wire
    talk, summary, line, compactions = agent.talk, window // 12, 0, 0
    opening = Talk(wire, options=talk.options)
    for before, body in zip([None, *agent.sent], agent.sent, strict=False):
        field = FORMATS[wire].history_field
        lead = int(wire == "chat")
        view = [*body[field][:lead], *opening.items, *body[field][lead + line :]]
        if direct.count(body | {field: view}, wire) > 0.85 * window:
            direct.accept(direct.seen[-1].body, wire, {"anthropic-version": "1"})
            compactions, line = compactions + 1, len(before[field]) - lead
            opening.items.clear()
            opening.say(f"{compactions}" + " word" * round(summary / ratio))
            view = [*body[field][:lead], *opening.items, *body[field][lead + line :]]
        direct.accept(body | {field: view}, wire, {"anthropic-version": "1"})
    return direct, compactions, 4 * summary * compactions


@pytest.mark.parametrize("ratio", [1, 1.3])
@pytest.mark.parametrize("wire", WIRES)
def test_the_bill_is_the_providers_and_the_estimate_is_near_a_direct_run(wire, ratio):
    agent = working(wire, 20, Provider(token_ratio=ratio), window=12_000)
    sums, seen = totals(agent.core.store), agent.provider.seen
    direct, compactions, output = billed_directly(agent, 12_000, ratio)
    assert (sums.calls, sums.basis) == (20, "measured")
    assert sums.folds == sum(not each.extends for each in seen) > 0
    assert sums.idle_calls == len(agent.provider.noted) > 0
    seen = [*seen, *agent.provider.noted]
    assert sums.tokens_sent == sum(each.tokens for each in seen)
    assert sums.tokens_cached == sum(each.cached for each in seen)
    assert sums.compactions_without == compactions > 0
    if wire != "chat":
        # The fake bills no output, where Foldline bills that of its own calls.
        written = sum(
            call["output"] for call in read(agent.core, "conversation", id=agent.id)["idle"]
        )
        assert sums.bill == pytest.approx(agent.provider.bill + 4 * written)
        assert sums.bill_without == pytest.approx(direct.bill + output, rel=0.05)
    else:
        # This format reports no write to the cache, so a fresh token costs the plain price.
        fresh = sum(each.tokens - each.cached for each in direct.seen)
        plain = fresh + 0.1 * sum(each.cached for each in direct.seen)
        assert sums.bill_without == pytest.approx(plain + output, rel=0.05)


def test_reading_again_what_a_fold_hid_is_a_cost_with_nothing_against_it():
    agent = working(rounds=0, window=40_000, mode="thrifty", summarizer="off")
    agent.use("bash", {"command": "cat first.txt"}, first := filler(1000, 70))
    while not totals(agent.core.store).folds:
        agent.work(1, lines=70)
    agent.use("bash", {"command": "cat first.txt"}, first)
    agent.use("bash", {"command": "true"}, "ok")
    agent.call(Say("Done."))
    asked, repair, after = calls(agent)[-3:]
    assert (repair["alone_event"], repair["alone_cost"]) == ("repair", 0)
    assert after["alone_prompt"] - asked["alone_prompt"] < 100
    assert "for 1 repair" in " ".join(run_report(totals(agent.core.store)))


def test_an_untouched_conversation_saves_exactly_nothing():
    sums = totals(working(rounds=5, recall_tool=False).core.store)
    assert sums.bill == sums.bill_without > 0


def test_an_upstream_without_a_cache_is_not_credited_with_one():
    agent = working(rounds=0, summarizer="off")
    for _ in range(15):
        agent.provider.expire()
        agent.work(1, lines=70)
    sums = totals(agent.core.store)
    assert sums.folds
    assert sums.tokens_cached == sums.tokens_cached_without == sums.cache_breaks == 0
    assert calls(agent)[-1]["broke"] == {"cause": "upstream"}


def test_figures_without_usage_are_estimates():
    agent = working(rounds=3)
    assert totals(agent.core.store).basis == "measured"
    agent.usage = False
    agent.work(1)
    last, truth = calls(agent)[-1], agent.provider.seen[-1]
    assert (last["measured"], totals(agent.core.store).basis) == (0, "partly measured")
    assert (last["prompt"], last["cached"]) == pytest.approx((truth.tokens, truth.cached), rel=0.05)


def test_a_library_engine_records_too():
    with foldline.Engine(2000, ":memory:") as engine:
        views = [engine.prepare(request(turns)) for turns in range(12)]
        sums = totals(core_of(engine).store)
    assert (sums.calls, sums.basis) == (12, "estimated")
    assert sums.folds == sum(view.folded for view in views) > 0
    assert sums.tokens_sent == sum(view.tokens for view in views)


def test_recall_rounds_and_idle_work_are_a_cost_with_nothing_against_them():
    agent = working(rounds=2, **PRICED)
    agent.call(Say("", [("recall", {"handle": "m3"})]), Say("Found it."))
    asked, recall = calls(agent)[-2:]
    fresh = recall["prompt"] - recall["cached"]
    assert (recall["kind"], recall["plain_cost"]) == ("recall", 0)
    assert recall["cost"] == pytest.approx(fresh + 0.1 * recall["cached"] + 5 * asked["output"])

    before = totals(agent.core.store)
    agent.core.emit(HelperCall(agent.id, "summary", "small", 0, 2, Usage(1000, output=100), False))
    after = totals(agent.core.store)
    assert (after.calls, after.recall_calls, after.idle_calls) == (3, 1, 1)
    assert after.dollars - before.dollars == pytest.approx((1000 * 2 + 100 * 10) / 1e6)
    assert after.dollars_without == before.dollars_without
    assert after.saved < 0


def test_a_summariser_with_no_price_does_not_pass_for_a_free_one():
    agent = working(rounds=2, models={"fake": {"input_price": 2}})
    agent.core.emit(HelperCall(agent.id, "summary", "odd", 0, 2, Usage(1000), False))
    said = " ".join(run_report(totals(agent.core.store)))
    assert "before the cost of 1 idle call, for which no price is known" in said
    assert "includes" not in said


@pytest.mark.parametrize("tools", [(), ("bash",)])
def test_the_recall_tool_is_no_part_of_the_bill_without(tools):
    agents = [
        Agent(new_core(recall_tool=on), Talk("chat", tools), usage=False) for on in (True, False)
    ]
    for agent in agents:
        agent.ask("Hello.")
    offered, plain = (totals(agent.core.store) for agent in agents)
    assert offered.tokens_sent > plain.tokens_sent
    assert offered.tokens_without == pytest.approx(plain.tokens_sent, abs=1)


def test_a_pause_empties_the_cache_on_both_sides():
    agent = working(rounds=3, **PRICED)
    agent.provider.expire()
    agent.call(Say("Done."), seconds=900)
    last = calls(agent)[-1]
    assert (last["cached"], last["plain_cached"]) == (0, 0)
    assert last["broke"] == {"cause": "expired", "idle": 900}


def test_a_restart_does_not_pass_for_a_cold_cache(tmp_path):
    agent = working(rounds=3, store=tmp_path / "store.db")
    agent.core.close()
    agent.core, agent.usage = new_core(agent.core.clock, store=tmp_path / "store.db"), False
    agent.work(1)
    before, last = calls(agent)[-2:]
    assert last["broke"] is None
    assert last["plain_cached"] == pytest.approx(before["plain_prompt"], rel=0.05)


def test_a_fold_whose_request_failed_is_counted_at_the_retry():
    agent = working(rounds=4, mode="fit")
    agent.talk.say("Now the rest.")
    agent.talk.chat(8, lines=60)
    agent.talk.say("Go on.")
    assert agent.core.prepare(read_request(FORMATS["chat"], agent.talk.body(), None)).folded
    agent.call(Say("Done."))
    before, last = calls(agent)[-2:]
    assert (last["fold"], last["broke"]) == ("window full", None)
    assert last["plain_cached"] == pytest.approx(before["plain_prompt"], rel=0.1)


def test_a_side_request_does_not_break_the_main_line():
    agent = working(rounds=3)
    side = agent.fork(len(agent.talk.items))
    side.talk.options["model"] = "small"
    side.call(Say("A title"))
    agent.work(1)
    assert [call["broke"] for call in calls(agent)[-2:]] == [
        {"cause": "model", "was": "fake"},
        None,
    ]


@pytest.mark.parametrize(
    ("agent", "window", "limit"),
    [
        ("claude-cli/2.1.358 (external, cli)", 1_000_000, 167_000),
        ("claude-code", 16_000, 13_600),
        ("codex_exec/0.177.3", 1_050_000, 244_800),
        ("QwenCode/0.15.10", 100_000, 70_000),
        ("pipeline/1.0", 100_000, 85_000),
    ],
)
def test_each_agent_compacts_where_it_would(agent, window, limit):
    assert compactor(agent, window).limit == limit


@pytest.mark.parametrize("habits", [Habits(keeps=5), Habits(blanks=4), Habits(depth=4)], ids=str)
def test_a_client_that_breaks_its_own_cache_is_not_credited_with_hits(habits):
    direct = Provider()
    with foldline.Engine(100_000, ":memory:", summarizer="off") as engine:
        client = Editor(engine, "chat", habits)
        client.check = lambda: direct.accept(client.request, "chat")
        for _ in range(12):
            client.turn(results=[client.words(300)], size=200)
        sums = totals(core_of(engine).store)
    hits = sum(each.cached for each in direct.seen) / sum(each.tokens for each in direct.seen)
    assert sums.tokens_cached_without / sums.tokens_without == pytest.approx(hits, abs=0.05)
