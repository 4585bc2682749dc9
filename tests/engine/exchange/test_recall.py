"""`recall` is served inside the reply, and the client never sees it."""

import json
import re

import pytest

from foldline._engine.exchange.recalls import MAX_ROUNDS
from tests.fake import Say
from tests.wire.talk import filler

FIRST = ("recall", {"handle": "m1"})
BASH = ("bash", {"command": "ls"})


def test_a_folded_message_comes_back_and_the_client_sees_one_reply(bench):
    bench.talk.chat(20)
    bench.script(Say("Looking.", [("recall", {"handle": "m17"})]), Say("Found."))
    reply = bench.ask("What came first?")

    before, after = bench.provider.seen
    assert filler(16, 40) not in before.text
    assert after.results == [filler(16, 40)]
    assert after.extends
    assert "".join(reply.text.split()) == "Looking.Found."
    assert not reply.wants_results
    assert reply.input_tokens == after.tokens
    assert "recall" not in json.dumps([reply.body, bench.events])


def test_recall_beside_a_clients_call_is_answered_in_its_place(bench):
    bench.script(Say(calls=[FIRST, BASH], thinking="Both."), Say("Done.", thinking="Enough."))
    reply = bench.ask("List the files.")
    assert [name for _, name in reply.calls] == ["bash"]
    assert reply.wants_results

    bench.talk.answer(reply, "a.txt")
    bench.ask()
    assert bench.provider.seen[-1].results == ["List the files.", "a.txt"]
    bench.ask("Thanks.")
    assert all(seen.extends for seen in bench.provider.seen)
    assert not bench.provider.rejected


def test_hidden_rounds_return_in_place_after_a_restart(bench):
    bench.talk.chat(20)
    bench.script(
        Say("One.", [FIRST], thinking="First."),
        Say(calls=[("recall", {"query": "Noted"})], thinking="Second."),
        Say("Now.", [BASH], thinking="Third."),
        Say("Done.", thinking="Fourth."),
    )
    bench.talk.answer(bench.ask("Go."), "a.txt")
    bench.start()
    bench.ask()
    bench.start()
    bench.ask("And then?")

    assert len(bench.provider.seen) == 5
    assert all(seen.extends for seen in bench.provider.seen)
    assert filler(0, 40) in bench.provider.seen[-1].text
    assert not bench.provider.rejected


def test_a_reply_that_the_client_reworded_is_still_accepted(bench):
    bench.script(Say(calls=[FIRST], thinking="Look."), Say("Done.", thinking="Seen."), Say("Yes."))
    bench.ask("Go.")
    bench.talk.items = json.loads(json.dumps(bench.talk.items).replace("Done.", "Finished."))
    assert bench.ask("Sure?").text == "Yes."
    assert bench.ask("Quite sure?").text == "Yes."


@pytest.mark.parametrize("wire", ["messages"])
def test_thinking_made_under_other_tools_at_the_same_point_is_dropped_for_good(bench):
    """Nothing in a reply says which of the two requests it answered."""
    bench.script(Say("Done.", thinking="Hm."))
    first = bench.ask("Go.")
    bench.talk.items[1:], bench.talk.tools = [], ("bash", "grep")
    bench.ask()
    bench.talk.items[1:] = first.items
    assert [bench.ask(text).text for text in ("More.", "Again.")] == ["Done."] * 2
    assert len(bench.provider.rejected) <= 1


def test_a_model_that_only_recalls_is_stopped(bench):
    bench.script(Say(calls=[FIRST]))
    reply = bench.ask("Go.")
    assert len(bench.provider.seen) == MAX_ROUNDS + 2
    assert bench.provider.seen[-1].body["tool_choice"] in ("none", {"type": "none"})
    assert not reply.calls
    assert not reply.wants_results


def test_a_long_original_comes_in_pages(bench):
    bench.talk.chat(1, lines=150)
    pages = []

    def model(seen):
        pages.extend(seen.results)
        more = re.search(r"offset=(\d+)\]$", pages[-1]) if pages else [None, 0]
        return (
            Say(calls=[("recall", {"handle": "m1", "offset": int(more[1])})]) if more else Say("k")
        )

    bench.provider.model = model
    bench.ask("Read it again.")
    assert len(pages) > 1
    assert "".join(re.sub(r"\n\[\d+ more.*$", "", page) for page in pages) == filler(0, 150)


def test_search_finds_a_chinese_word(bench):
    bench.talk.items += [
        {"role": "user", "content": "仓库的密码是蓝鲸七号，别忘了。"},
        {"role": "assistant", "content": "好的。"},
    ]
    bench.talk.chat(20)
    bench.script(Say(calls=[("recall", {"query": "密码"})]), Say("找到了。"))
    assert bench.ask("是什么来着？").text == "找到了。"
    assert "蓝鲸七号" in bench.provider.seen[-1].results[0]


def test_broken_arguments_get_an_explanation(bench):
    bench.script(Say(calls=[("recall", '{"handle": ')]), Say("Sorry."))
    assert bench.ask("Go.").text == "Sorry."
    assert "Give a handle" in bench.provider.seen[-1].results[0]


def test_a_clients_own_recall_stays_its_own(bench):
    bench.talk.tools = ("recall",)
    bench.script(Say(calls=[("foldline_recall", {"handle": "m1"})]), Say(calls=[("recall", {})]))
    assert [name for _, name in bench.ask("Go.").calls] == ["recall"]
    assert bench.provider.seen[-1].tools == ["recall", "foldline_recall"]
    assert bench.provider.seen[-1].results == ["Go."]


@pytest.mark.parametrize("wire", ["chat"])
def test_several_choices_get_no_recall(bench):
    bench.talk.options = {"n": 2}
    assert len(bench.ask("Go.").body["choices"]) == 2
    assert bench.provider.seen[0].tools == ["bash"]


def test_what_was_just_recalled_outlives_the_next_fold(bench):
    bench.talk.chat(11)
    bench.script(Say(calls=[FIRST]), Say("Found."))
    bench.ask("What came first?")
    bench.ask(filler("new", 150))
    assert not bench.provider.seen[-1].extends
    assert filler(0, 40) in bench.provider.seen[-1].text


@pytest.mark.parametrize("thinking", ["", "Hm."], ids=["plain", "thinking"])
def test_recalls_fit_when_the_window_is_nearly_full(bench, thinking):
    bench.start(threshold=100)
    bench.talk.chat(5, lines=120)
    bench.script(*[Say(calls=[FIRST], thinking=thinking)] * 3, Say("Found.", thinking=thinking))
    assert bench.ask(filler("last", 45)).text == "Found."
    assert any("entry 0 row 1 " in "".join(seen.results) for seen in bench.provider.seen)
    bench.ask("Thanks.")
    assert not bench.provider.rejected


def test_usage_has_the_output_of_every_round_and_the_input_of_the_last(bench):
    recall = Say("Looking.", [("recall", {"handle": "m1"})])
    says = [recall, recall, Say("Found it.")]
    bench.script(*says)
    reply, provider = bench.ask("Go."), bench.provider
    name = "completion_tokens" if bench.wire == "chat" else "output_tokens"
    billed = [
        provider.render(*each)["usage"][name] for each in zip(provider.seen, says, strict=True)
    ]
    usage = reply.body["usage"]
    assert (reply.input_tokens, usage[name]) == (provider.seen[-1].tokens, sum(billed))
    assert bench.wire == "messages" or usage["total_tokens"] == reply.input_tokens + sum(billed)
