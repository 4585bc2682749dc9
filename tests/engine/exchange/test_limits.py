"""What the upstream says about sizes is learnt, unseen by the client."""

import anthropic
import openai
import pytest

from foldline._engine.exchange.views import MAX_RETRIES
from tests.engine.exchange.conftest import both_ways
from tests.fake import Raw, Say
from tests.fake.errors import OVERFLOW, WORDINGS
from tests.wire.talk import filler

ERRORS = (anthropic.APIError, openai.APIError)
LIMIT = {"chat": "max_tokens", "messages": "max_tokens", "responses": "max_output_tokens"}
whole = pytest.mark.parametrize("stream", [False], ids=["whole"])


@pytest.mark.parametrize(
    ("wire", "wording"),
    [("messages", "anthropic"), ("responses", "responses"), ("responses", "llama.cpp")]
    + [("chat", wording) for wording in OVERFLOW if wording not in WORDINGS],
)
def test_an_overflow_is_learnt_and_retried(bench, wording):
    bench.start(window=100_000)
    bench.provider.overflow = wording
    bench.talk.chat(20)
    assert bench.ask("Go.").text == "ok"
    refusals = len(bench.provider.rejected)
    assert 1 <= refusals <= MAX_RETRIES
    bench.ask("More.")
    assert len(bench.provider.rejected) == refusals


@whole
@pytest.mark.parametrize("wire", ["chat"])
def test_a_large_view_that_is_refused_for_another_cause_leaves_no_fold_and_no_lesson(bench):
    bench.start(window=100_000)
    bench.provider.window = 100_000
    bench.talk.chat(20)
    bench.script(*(Raw(400, {"error": {"message": f"Bad seed {n}."}}) for n in (1, 2)), Say("ok"))
    with pytest.raises(ERRORS, match="Bad seed 1"):
        bench.ask("Go.")
    first, trial = bench.provider.seen
    assert trial.tokens < first.tokens * 0.8
    assert bench.core.models.window("fake") == (100_000, "config")
    bench.ask()
    assert bench.provider.seen[-1].body == first.body


@whole
@pytest.mark.parametrize("wire", ["chat"])
@pytest.mark.parametrize(("turns", "status"), [(2, 400), (12, 500)])
def test_no_smaller_view_is_tried_for_a_small_prompt_or_another_status(bench, turns, status):
    bench.talk.chat(turns)
    bench.script(Raw(status, {"error": {"message": "No."}}))
    with pytest.raises(ERRORS, match="No"):
        bench.ask("Go.")
    assert len(bench.provider.seen) == 1


def test_an_overflow_in_unknown_words_is_cured_by_a_fold_that_is_kept(bench):
    bench.start(window=None)
    bench.provider.overflow = "unknown"
    bench.talk.chat(19)
    bench.script(Say(calls=[("bash", {"command": "ls"})], thinking="Look."), Say("ok"))
    bench.talk.answer(bench.ask("Go."), "a.txt")
    assert bench.core.models.window("fake").source == "refused request"
    bench.start(window=None)
    assert bench.ask().text == "ok"
    assert bench.provider.seen[-1].extends
    assert len(bench.provider.rejected) == 1


@whole
@pytest.mark.parametrize("wording", ["openai", "glm"])
def test_a_restart_after_an_overflow_does_not_bring_back_the_refused_view(bench, wording):
    bench.start(window=100_000)
    bench.provider.overflow = wording
    bench.talk.chat(20)
    bench.script(Say(calls=[("bash", {"command": "ls"})], thinking="Look."), Say("ok"))
    bench.talk.answer(bench.ask("Go."), "a.txt")
    refusals = len(bench.provider.rejected)
    bench.start(window=100_000)
    assert bench.ask().text == "ok"
    assert bench.provider.seen[-1].extends and len(bench.provider.rejected) == refusals > 0


@whole
@pytest.mark.parametrize("wire", ["responses"])
def test_an_input_limit_far_under_the_window_is_learnt(bench):
    bench.start(window=100_000)
    bench.provider.window, bench.provider.max_input = 100_000, 6000
    for turn in range(8):
        bench.ask(filler(turn, 100))
    assert len(bench.provider.rejected) == 1


def test_retries_are_bounded_and_the_last_refusal_is_passed_on(bench):
    bench.talk.chat(12)
    bench.script(Raw(400, {"error": {"type": "invalid_request", "message": "Input is too long."}}))
    with pytest.raises(ERRORS, match="Input is too long"):
        bench.ask("Go.")
    assert 2 <= len(bench.provider.seen) <= MAX_RETRIES + 1


@pytest.mark.parametrize("stream", [True], ids=["streamed"])
@pytest.mark.parametrize("tools", [(), ("bash",)], ids=["no tools", "tools"])
def test_an_overflow_after_text_was_sent_is_not_retried(bench, tools):
    bench.talk.tools = tools
    bench.talk.chat(12)
    bench.script(Say("A long answer", error="Input is too long.", at=-2))
    with pytest.raises(ERRORS, match="Input is too long"):
        bench.ask("Go.")
    assert len(bench.provider.seen) == 1


@whole
@pytest.mark.parametrize("wire", ["chat"])
def test_an_answer_that_only_speaks_of_an_overflow_is_none(bench):
    bench.script(Raw(200, "The maximum context length is 4096 tokens."))
    bench.talk.say("Go.")
    bench.sdk.chat.completions.with_raw_response.create(**bench.talk.body())
    assert bench.core.models.window("fake").tokens == 8000


def test_a_dearer_tokenizer_is_learnt_from_usage_before_it_overflows(bench):
    bench.provider.token_ratio = 1.5
    for turn in range(6):
        bench.ask(filler(turn, 100))
    assert not all(seen.extends for seen in bench.provider.seen)
    assert not bench.provider.rejected


@whole
def test_a_silently_cut_prompt_never_calibrates(bench):
    bench.start(window=100_000)
    bench.provider.overflow, bench.provider.token_ratio = "ollama", 1.5
    for turn in range(2):
        bench.ask(filler(turn, 100))
    scale = bench.core.models.scale("fake")
    bench.talk.chat(30)
    bench.ask("Go.")
    assert bench.provider.seen[-1].truncated
    assert bench.core.models.scale("fake") == scale > 1.3


@whole
def test_an_output_limit_that_would_overflow_is_lowered(bench):
    bench.talk.options = {LIMIT[bench.wire]: 7000}
    bench.talk.chat(6)
    bench.ask("Go.")
    assert 2000 <= bench.provider.seen[0].body[LIMIT[bench.wire]] < 7000
    assert not bench.provider.rejected


@whole
@pytest.mark.parametrize("wire", ["messages"])
def test_the_view_is_counted_and_nothing_is_recorded(bench):
    bench.talk.chat(20)
    bench.talk.say("Go.")
    body = {key: value for key, value in bench.talk.body().items() if key != "max_tokens"}
    counted = bench.sdk.messages.count_tokens(**body).input_tokens
    assert not bench.core.store.conversations()
    bench.ask()
    assert counted == pytest.approx(bench.provider.seen[0].tokens, rel=0.1)
    assert bench.sdk.messages.count_tokens(**body).input_tokens == bench.provider.seen[0].tokens


@whole
@both_ways
@pytest.mark.parametrize("wire", ["messages", "responses"])
def test_an_upstream_that_cannot_count_is_counted_for(bench):
    for path in ("/v1/messages/count_tokens", "/v1/responses/input_tokens"):
        bench.provider.routes[path] = Raw(404, "404 page not found", {"Content-Type": "text/plain"})
    bench.talk.chat(20)
    bench.talk.say("Go.")
    body = {key: value for key, value in bench.talk.body().items() if key != "max_tokens"}
    sdk = bench.sdk.with_raw_response
    count = (
        sdk.messages.count_tokens if bench.wire == "messages" else sdk.responses.input_tokens.count
    )
    answer = count(**body)
    bench.ask()
    assert answer.headers["content-type"] == "application/json"
    assert answer.parse().input_tokens == pytest.approx(bench.provider.seen[0].tokens, rel=0.15)
