"""A Responses client that sends only what follows `previous_response_id`."""

import openai
import pytest

from tests.engine.exchange.conftest import both_ways
from tests.fake import Raw, Say
from tests.wire.talk import filler

pytestmark = pytest.mark.parametrize("wire", ["responses"])
unstreamed = pytest.mark.parametrize("stream", [False], ids=["whole"])
RECALL, BASH = ("recall", {"handle": "m1"}), ("bash", {})


def go_on(bench, reply, input, **options):
    bench.talk.options = {"previous_response_id": reply.body["id"], "input": input} | options
    return bench.ask()


def outputs(reply, text="a.txt"):
    return [{"type": "function_call_output", "call_id": i, "output": text} for i, _ in reply.calls]


def work(bench, rounds, **options):
    """The replies of a task that outgrows the window after about six rounds."""
    bench.script(Say(calls=[BASH], thinking="Hm."))
    bench.talk.options = {"input": "Go."} | options
    replies = [bench.ask()]
    for round in range(rounds):
        results = outputs(replies[-1], filler(round, 100))
        replies.append(go_on(bench, replies[-1], results, **options))
    return replies


@both_ways
def test_a_short_chain_passes_untouched_but_for_recall(bench, stream):
    go_on(bench, go_on(bench, bench.ask("Go."), "More."), [], instructions="Be kind.")
    _, second, third = bench.provider.seen
    assert (second.body["previous_response_id"], second.body["input"]) == ("resp_fake0", "More.")
    asked = bench.talk.body() | ({"stream": True} if stream else {})
    assert third.body == asked | {"tools": [*asked["tools"], third.body["tools"][1]]}
    assert third.tools == ["bash", "recall"]


@both_ways
def test_a_long_chain_is_folded_and_its_client_cannot_tell(bench):
    replies = work(bench, 12)
    seen = bench.provider.seen
    assert not bench.provider.rejected
    # Only a fold is sent in full.
    in_full = ["previous_response_id" not in each.body for each in seen[1:]]
    assert in_full == [not each.extends for each in seen[1:]] and 0 < sum(in_full) < 4
    ids = [reply.body["id"] for reply in replies]
    assert [reply.body["previous_response_id"] for reply in replies[1:]] == ids[:-1]

    assert filler(0, 100) not in seen[-1].text
    bench.script(Say(calls=[("recall", {"handle": "m4"})]), Say("Found."))
    assert go_on(bench, replies[-1], outputs(replies[-1])).text == "Found."
    assert seen[-1].results[0].startswith(filler(0, 5))


def test_every_event_names_the_reply_that_the_client_named(bench, stream):
    bench.script(Say(calls=[RECALL]), Say("Found."))
    first = bench.ask("Go.")
    second = go_on(bench, first, "More.")
    responses = [second.body, *(each["response"] for each in bench.events if "response" in each)]
    assert {each["previous_response_id"] for each in responses} == {first.body["id"]}
    # A stream gives its id before the last round is known.
    assert first.body["id"] == f"resp_fake{0 if stream else 1}"
    assert bench.provider.seen[2].body["previous_response_id"] == "resp_fake1"


@pytest.mark.parametrize("stream", [True], ids=["streamed"])
def test_a_reply_is_stored_before_its_last_event(bench):
    stored = {}

    def look(event):
        if event["type"] == "response.completed":
            stored["reply"], stored["input"] = bench.core.store.reply(event["response"]["id"])

    assert bench.ask("Go.", look).items == stored["reply"].output
    assert stored["input"] == [{"role": "user", "content": "Go."}]


@unstreamed
def test_items_are_inherited_but_neither_instructions_nor_tools(bench):
    rule = {"role": "developer", "content": "Answer in French."}
    bench.talk.options = {"input": [rule, {"role": "user", "content": "Go."}]}
    reply, bench.talk.tools = bench.ask(), ()
    for turn in range(8):
        reply = go_on(bench, reply, filler(turn, 100), instructions=None)
    folded = next(seen for seen in bench.provider.seen[2:] if not seen.extends)
    assert folded.body["input"][0] == rule
    assert (folded.tools, folded.body["instructions"]) == ([], None)


@unstreamed
def test_a_branch_from_an_older_reply_holds_nothing_later_after_a_restart(bench):
    replies = work(bench, 9)
    bench.start()
    reply = replies[1]
    for round in range(7):
        reply = go_on(bench, reply, outputs(reply, filler(f"b{round}", 100)))
    bench.script(Say(calls=[("recall", {"handle": "m7"})]), Say("Found."))
    go_on(bench, reply, outputs(reply))
    branch = bench.provider.seen[10:]
    assert not bench.provider.rejected and not any("entry 1 " in each.text for each in branch)
    assert branch[-1].results[0].startswith(filler("b0", 5))
    assert len(bench.core.store.conversations()) == 2


@pytest.mark.parametrize("options", [{}, {"background": True}], ids=["planned", "relayed"])
def test_another_process_answers_the_recall_that_was_left_open(bench, options):
    bench.script(Say(calls=[RECALL]), Say(calls=[RECALL, BASH], thinking="Hm."), Say("Done."))
    reply = bench.ask("Go.")
    bench.start()
    assert go_on(bench, reply, outputs(reply), **options).text == "Done."
    sent = bench.provider.seen[2].body
    assert sent["previous_response_id"] == "resp_fake1"
    assert [item["output"] for item in sent["input"]] == ["Go.", "a.txt"]


@unstreamed
def test_reasoning_that_led_to_a_hidden_call_is_not_sent_without_it(bench):
    bench.script(Say(calls=[RECALL], thinking="A."), Say(calls=[RECALL, BASH], thinking="B."))
    reply = bench.ask("Go.")
    bench.script(Say("Done."))
    # Under another prompt, as after a handoff between agents, the hidden rounds stay out.
    go_on(bench, reply, outputs(reply), instructions="You are the second agent.")
    kinds = [item.get("type") for item in bench.provider.seen[2].body["input"]]
    assert kinds == [None, "function_call", "function_call_output"]
    assert not bench.provider.rejected


@unstreamed
def test_a_reply_that_was_cut_off_in_its_reasoning_is_valid_in_a_later_view(bench):
    reasoning = {"type": "reasoning", "id": "rs_1", "summary": []}
    message = {"role": "assistant", "content": "So"}
    output = [message | {"created_by": "model"}, reasoning]
    bench.script(Raw(200, {"id": "resp_cut", "status": "incomplete", "output": output}), Say("ok"))
    bench.sdk.responses.create(model="fake", input="Go.")
    assert bench.core.store.reply("resp_cut")[0].output == [message]


@unstreamed
def test_a_reply_that_the_server_does_not_store_cannot_be_continued(bench):
    reply = go_on(bench, bench.ask("Go."), "More.", store=False)
    assert bench.core.store.reply(reply.body["id"]) is None
    with pytest.raises(openai.BadRequestError, match="Previous response with id"):
        go_on(bench, reply, "More.")


@unstreamed
def test_a_chain_can_be_compacted(bench):
    bench.script(Say(calls=[RECALL]), Say("Found."))
    reply = go_on(bench, bench.ask("Go."), [{"type": "compaction_trigger"}])
    assert [item["type"] for item in reply.items] == ["compaction"]
    assert "Found." in bench.provider.seen[2].text


@unstreamed
@both_ways
@pytest.mark.parametrize("owner, other", [("ann", "bob"), ("ann", None), (None, "bob")])
def test_an_id_gives_no_end_user_anothers_history(bench, owner, other):
    (reply,) = work(bench, 0, user=owner)
    with pytest.raises(openai.PermissionDeniedError, match="another end user"):
        go_on(bench, reply, outputs(reply), user=other)
    assert len(bench.provider.seen) == 1
    assert go_on(bench, reply, outputs(reply), user=owner).calls
