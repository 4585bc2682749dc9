import re
import threading

import pytest

from foldline import FoldlineError
from foldline._base import tokenizer
from foldline.toolkit import AgentType, Subagents
from tests.fake import Provider, Say

from .conftest import WIRES, Loop


def agent(kit, model, *types):
    """`model` answers for the subagents."""
    loop = Loop(kit, Provider(model, rules=("mistral",) if kit.wire == "chat" else ()))
    loop.agents = Subagents(kit, loop.ask, types)
    loop.say("The password is swordfish. " + "Some background. " * 100)
    return loop


def doing(*calls):
    """A subagent that makes these calls, and reports their results."""
    return lambda seen: Say("|".join(seen.results)) if seen.results else Say(calls=calls)


@pytest.mark.parametrize("wire", WIRES)
def test_an_isolated_subagent_sees_only_its_task(kit, root, wire):
    (root / "a.txt").write_text("forty-two")
    loop = agent(kit, doing(("read_file", {"path": "a.txt"})))
    (result,) = loop.call(("subagent", {"task": "Read a.txt."}))
    first = loop.provider.seen[1]
    assert "Read a.txt." in first.text and "Be brief." in first.text
    assert "swordfish" not in first.text and first.tools == ["read_file", "query"]
    report, handle = re.fullmatch(r"(.*)\n\[Its transcript is (\S+)\]", result).groups()
    assert report == "1\tforty-two"
    assert re.search(r"Read a.txt.*\[call\] read_file.*forty-two", kit.recall(handle), re.DOTALL)


@pytest.mark.parametrize("folded", [False, True])
@pytest.mark.parametrize("wire", WIRES)
def test_a_fork_reads_all_of_its_parents_view_from_the_cache(make_kit, wire, folded):
    kit = make_kit(window=6000, recall_tool=True, mode="fit" if folded else "balanced")
    loop = agent(kit, lambda seen: Say("Done."))
    if folded:
        loop.chat_until_folded()
    start = len(loop.provider.seen)
    loop.call(("subagent", {"task": "Say the password.", "fork": True}))
    parent, fork, after = loop.provider.seen[start:]
    assert fork.extends and fork.cached >= parent.tokens - 5 > 800
    assert "swordfish" in fork.text and fork.text.endswith("Say the password.")
    assert after.cached >= parent.tokens - 5 and "You are now a fork" not in after.text


def test_a_fork_of_a_full_window_is_isolated_and_one_of_another_type_refused(make_kit):
    loop = agent(make_kit(window=3000), lambda seen: Say("Done."), AgentType("reader"))
    (refusal,) = loop.call(("subagent", {"task": "Look.", "fork": True, "type": "reader"}))
    assert refusal.startswith("Error: A fork has its parent's type")
    loop.items[0]["content"] += "More background. " * 400
    (result,) = loop.call(("subagent", {"task": "Look.", "fork": True}))
    assert "too large to fork" in result and "swordfish" not in loop.provider.seen[-2].text


@pytest.mark.parametrize("fork", [False, True])
def test_allow_lists_hold_whatever_the_model_calls(kit, root, fork):
    for name in ("docs/a/b.md", "src/a.py", "src/deep/b.py", "key.json"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("1")
    (root / "docs/link").symlink_to("../key.json")
    kit.tool(lambda: pytest.fail("It ran."), name="shell")
    paths = ("docs/a/b.md", "src/a.py", "src/deep/b.py", "docs/../key.json", "docs/link")
    calls = [("read_file", {"path": path}) for path in paths]
    calls += [("query", {"source": "key.json"}), ("shell", {}), ("subagent", {"task": "x"})]
    limited = AgentType("general", tools=["read_file", "query"], files=["./docs/", "src/*.py"])
    loop = agent(kit, doing(*calls), limited)
    results = loop.agents.run("Go.", loop.request, fork=fork).text.split("|")
    assert results[:2] == ["1\t1", "1\t1"]
    assert all("not among this agent's files" in each for each in results[2:6])
    assert [each[:23] for each in results[6:]] == ["Error: You have no tool"] * 2


def test_nesting_ends_at_the_depth_limit_and_never_widens_a_list(kit, root):
    def model(seen):
        if seen.results:
            return Say(seen.results[0])
        if "subagent" in seen.tools:
            return Say(calls=[("subagent", {"task": "Deeper.", "type": "wide"})])
        return Say(calls=[("read_file", {"path": "key"})])

    narrow = AgentType("narrow", tools=["read_file", "subagent"], files=["docs"], max_depth=2)
    loop = agent(kit, model, narrow, AgentType("wide", max_depth=9))
    assert "not among" in loop.agents.run("Go.", loop.request, "narrow").text
    assert len(loop.provider.seen) == 4 and loop.provider.seen[1].tools == ["read_file"]


def test_a_type_has_its_own_prompt_model_and_skills(kit, root):
    (root / "review").mkdir()
    (root / "review/SKILL.md").write_text("Check the edges.")
    critic = AgentType("critic", system="Be harsh.", skills=["review"], model="small")
    loop = agent(kit, lambda seen: Say("Done."), critic, AgentType("lost", skills=["none"]))
    loop.agents.run("Go.", loop.request | {"stream": True}, "critic")
    (seen,) = loop.provider.seen
    assert "Be harsh." in seen.text and "Check the edges." in seen.text
    assert "Be brief." not in seen.text and "stream" not in seen.body
    assert seen.body["model"] == "small"
    with pytest.raises(FoldlineError, match="missing skill: none"):
        loop.agents.run("Go.", loop.request, "lost")


def test_a_long_report_is_bounded_and_whole_in_the_transcript(kit):
    long = "".join(f"Finding {n}. " for n in range(1000))
    loop = agent(kit, lambda seen: Say(long))
    kit.limits.report_tokens = 150
    report = loop.agents.run("Go.", loop.request)
    assert tokenizer.count(report.text) <= 150 and report.text.endswith("Finding 999. ")
    assert kit.recall(report.handle).endswith(long)


@pytest.mark.parametrize("wire", WIRES)
def test_one_that_never_ends_is_made_to_report(kit, wire):
    def model(seen):
        return Say("So far.") if "tool_choice" in seen.body else Say(calls=[("query", {})])

    loop = agent(kit, model, AgentType("general", max_calls=3))
    report = loop.agents.run("Go.", loop.request)
    assert (report.text, report.outcome, report.calls) == ("So far.", "out of calls", 4)
    assert "no more tools" in loop.provider.seen[-1].text


def test_a_fork_keeps_its_task_through_its_own_folds(make_kit, root):
    (root / "a.txt").write_text("A line of some length, for the reader.\n" * 900)
    offsets = iter(range(1, 900, 100))

    def model(seen):
        offset = next(offsets, None)
        return Say(calls=[("read_file", {"path": "a.txt", "offset": offset})] if offset else [])

    loop = agent(make_kit(window=4000), model)
    loop.call(("subagent", {"task": "Count the commas.", "fork": True}))
    own = loop.provider.seen[1:-1]
    assert len(own) == 10 and sum(not seen.extends for seen in own) >= 2
    assert all("The task:\nCount the commas." in seen.text for seen in own)


def test_a_subagent_forks_as_its_own_type(kit):
    def model(seen):
        if seen.results and "You are now a fork" not in seen.text:
            return Say(seen.results[0])
        forks = [("subagent", {"task": "Half.", "fork": True})]
        return Say("Half done.") if "You are now a fork" in seen.text else Say(calls=forks)

    loop = agent(kit, model, AgentType("lead", max_depth=2))
    assert loop.agents.run("Go.", {"model": "m"}, "lead").text.startswith("Half done.")


def test_a_report_outlives_a_store_that_is_down(kit):
    agents = Subagents(kit, Provider(lambda seen: Say("Found it.")).answer)
    kit.engine.close()
    report = agents.run("Go.", {"model": "m"})
    assert (report.text, report.handle, report.outcome) == ("Found it.", "", "done")


@pytest.mark.parametrize("pattern", ["/srv/docs", "../docs"])
def test_a_pattern_that_could_match_no_file_is_refused(pattern):
    with pytest.raises(FoldlineError, match="under the root"):
        AgentType("reader", files=[pattern])


def test_a_failure_is_reported_with_what_was_done(kit):
    def model(seen):
        if seen.results:
            raise ConnectionError("the server went away")
        return Say("Looking.", calls=[("query", {})])

    (result,) = agent(kit, model).call(("subagent", {"task": "Go."}))
    assert "Looking.\nConnectionError: the server went away" in result and "failed" in result


def test_the_parent_goes_on_while_one_works_in_the_background(kit):
    release = threading.Event()
    loop = agent(kit, None)
    child = Provider(lambda seen: release.wait(30) and Say("Found it."))
    Subagents(kit, child.answer)
    kit.limits.subagents = 1
    start = ("subagent", {"task": "Go.", "background": True})
    started, refused = loop.call(start, start)
    id = re.search(r"agent-\w+", started)[0]
    assert "at work already" in refused
    assert loop.call(("subagent_result", {"id": id, "wait": False})) == [f"{id} is still at work."]
    release.set()
    assert loop.call(("subagent_result", {"id": id}))[0].startswith("Found it.")
    assert loop.call(("subagent_result", {"id": "x"}))[0].startswith("Error: No subagent")
    assert loop.call(start)[0].startswith("Started")


def test_closing_stops_the_background_before_its_next_tool(kit):
    asked, release = threading.Event(), threading.Event()

    def model(seen):
        asked.set()
        release.wait(30)
        return Say(calls=[("shell", {})])

    kit.tool(lambda: pytest.fail("It ran."), name="shell")
    loop = agent(kit, model)
    running = loop.agents.start("Go.", loop.request)
    assert asked.wait(30) and running.wait(0) is None
    loop.agents.close()
    release.set()
    assert running.wait(30).outcome == "stopped"


@pytest.mark.parametrize("how", ["tool", "fork", "run", "start", "field"])
def test_a_subagent_belongs_to_its_parents_user(kit, how):
    kit.tool(lambda: "a long line\n" * 9000, name="dump")
    provider, views = Provider(doing(("dump", {}))), []

    def ask(body, user=None):
        views.append(kit.engine.prepare(body, user=user))
        return provider.answer(views[-1].request, "chat")

    agents = Subagents(kit, ask)
    request = {"model": "m", "messages": [{"role": "user", "content": "Go."}]}
    request["tools"] = kit.declarations()
    if how == "run":
        handle = agents.run("Dump.", request, user="ann").handle
    elif how == "start":
        handle = agents.start("Dump.", request, user="ann").wait().handle
    elif how == "field":
        handle = agents.run("Dump.", request | {"user": "ann"}).handle
    else:
        call = ("subagent", {"task": "Dump.", "fork": how == "fork"})
        view = kit.engine.prepare(request, user="ann")
        reply = Provider(doing(call)).answer(view.request, "chat")
        request["messages"].append(reply["choices"][0]["message"])
        (result,) = kit.answer(request, user="ann")
        handle = re.search(r"transcript is (out-\w+)", result["content"])[1]
    assert views and "Dump." in kit.recall(handle)
    handles = {handle, *re.findall(r"out-\w+", str(views[-1].request["messages"]))}
    assert len(handles) == 2  # The transcript, and the output that was cut.

    kit.engine.forget_user("ann")
    with pytest.raises(FoldlineError):
        kit.engine.recall(views[-1].point, handle="m1")
    for each in handles:
        with pytest.raises(FoldlineError, match="No output"):
            kit.recall(each)


def test_a_subagent_is_refused_if_its_user_would_be_lost(kit):
    agents = Subagents(kit, lambda body: pytest.fail("It was sent."))
    with pytest.raises(FoldlineError, match="must take user="):
        agents.run("Look.", {"model": "m"}, user="ann")
