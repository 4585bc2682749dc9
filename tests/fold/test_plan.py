"""When a fold comes, where its line goes, and what is cut."""

import logging

import pytest

from foldline import Engine, FoldlineError
from tests.chats import body, drive, loop, reply, shown, user, words, work
from tests.fake import Provider
from tests.promises.formats import FORMATS, picture

ASK = user("Fix the parser, and never touch the tests.")


@pytest.fixture
def engine():
    with Engine(4000, ":memory:") as engine:
        yield engine


def screenshot(width=280, height=280):
    return FORMATS["chat"].user("Look.", [picture(width, height)])


def test_a_batch_of_calls_moves_with_all_its_results():
    history = [ASK, *loop(2), *work("wide", *"abcdefghij")]
    view = Engine(store=":memory:", max_messages=6).prepare(body(history))
    assert view.folded and shown(view)
    assert view.request["messages"][1:] == history[-11:]


def test_a_long_tool_loop_is_valid_and_keeps_its_request_through_many_folds(engine):
    provider = Provider(window=4000, rules=("qwen", "mistral"))
    views = drive(engine, [ASK, *loop(130)], provider)
    assert sum(view.folded for view in views) >= 3
    assert all(ASK["content"] in seen.text for seen in provider.seen)
    assert [seen.extends for seen in provider.seen] == [not view.folded for view in views]


def test_a_request_outlives_the_reminders_that_follow_it(engine):
    request = user(words(1900, "spec"))
    history = [user("Hi."), *loop(6), reply(), request, user("It is noon."), *loop(12, name="b")]
    for view in drive(engine, history)[7:]:
        assert request["content"] in shown(view)


def test_a_request_outlives_a_reminder_behind_a_round_that_cannot_go_raw(engine):
    history = [ASK, *work("big", "ok", command=words(5000)), user("It is noon.")]
    opening = engine.prepare(body(history)).request["messages"][0]
    assert opening["content"][-1]["text"] == ASK["content"]


def test_a_request_that_fits_is_not_cut_to_make_room_for_results_or_arguments(engine):
    request = user(words(3000, "spec"))
    history = [request, *loop(3, 900), *work("big", "ok", command=words(1500))]
    for view in drive(engine, history, Provider(window=4000)):
        assert request["content"] in shown(view)


def test_a_request_that_cannot_fit_goes_as_head_tail_and_handle(engine, caplog):
    view = engine.prepare(body([user(f"START {words(9000)} FINISH")]))
    assert all(piece in shown(view) for piece in ("START", "FINISH", "m1"))
    assert "m1 does not fit" in caplog.text


def test_a_request_that_cannot_even_be_cut_is_folded(engine, caplog):
    history = [user([{"type": "notes", "data": words(9000)}])]
    assert "m1" in shown(engine.prepare(body(history)))
    assert "m1 does not fit" in caplog.text
    assert shown(engine.prepare(body([*history, *loop(20)])))


def test_an_unreachable_threshold_is_said_once_and_folds_stay_rare(caplog):
    system = {"role": "system", "content": words(25_800)}
    engine = Engine(32_000, ":memory:", threshold=80, mode="fit")
    views = drive(engine, [system, ASK, *loop(45, 100)], Provider(window=32_000))
    assert 1 <= sum(view.folded for view in views) <= 3
    assert caplog.text.count("nearly reach the threshold") == 1


def test_a_fixed_part_larger_than_the_window_is_one_clear_error(engine):
    with pytest.raises(FoldlineError, match=r"system prompt and tools take 5,0\d\d tokens.*4,000"):
        engine.prepare(body([{"role": "system", "content": words(5000)}, ASK]))


def test_a_giant_result_is_an_excerpt_from_its_first_sending(engine):
    text = "FIRST\n" + "fine\n" * 900 + "KeyError: 'id'\n" + "fine\n" * 900 + "LAST"
    provider = Provider(window=4000)
    views = drive(engine, [ASK, *work("big", text), *loop(2, 10)], provider)
    assert all(piece in provider.seen[1].text for piece in ("FIRST", "KeyError", "LAST", "m3"))
    assert provider.seen[1].tokens - provider.seen[0].tokens < 1020  # a quarter, and its call
    assert all(seen.extends for seen in provider.seen)
    assert engine.recall(views[-1].point, handle="m3", max_tokens=10_000) == text


@pytest.mark.parametrize("rounds", range(6, 13))
def test_new_results_under_a_quarter_of_the_window_are_whole_when_the_round_fits(engine, rounds):
    newest = work("new", *(words(950, word) for word in ("one", "two", "three")))
    view = drive(engine, [ASK, *loop(rounds), *newest], Provider(window=4000))[-1]
    assert view.request["messages"][-4:] == newest


def test_parallel_results_share_one_budget_and_small_ones_stay_whole(engine):
    results = ["small", *(f"start{n} {words(800)} end{n}" for n in range(12))]
    view = engine.prepare(body([ASK, *work("wide", *results)]))
    seen = Provider(window=3750).accept(view.request)
    assert seen.results[0] == "small"
    assert all(f"start{n}" in text and f"end{n}" in text for n, text in enumerate(seen.results[1:]))


def test_cutting_what_the_model_has_seen_counts_as_a_fold(engine):
    request = user(words(3600))
    first, second = drive(engine, [request, *work("a", words(900))])
    assert not first.folded
    assert second.folded and request["content"] not in shown(second)


def test_arguments_are_never_shortened_in_the_assistants_voice(engine):
    history = [ASK, *loop(3), *work("a", "ok", command=words(6000)), *loop(3, name="b")]
    for view in drive(engine, history, Provider(window=4000)):
        assert all(m in history for m in view.request["messages"] if m["role"] == "assistant")


def test_chinese_is_counted_at_its_real_price(engine):
    history = [ASK, *(m for n in range(20) for m in work(n, "请把数据库迁移到新的服务器。" * 40))]
    assert any(view.folded for view in drive(engine, history, Provider(window=4000)))


def test_an_image_is_priced_by_its_size_and_not_as_text(engine):
    padded = FORMATS["chat"].user("Look.", [picture(1008, 1008) + "A" * 1_000_000])
    view = engine.prepare(body([padded]))
    assert view.request["messages"] == [padded] and view.tokens < 1700


def test_an_image_that_the_model_has_not_seen_survives_a_fold(engine):
    view = engine.prepare(body([ASK, *loop(11), reply(), screenshot(1008, 1008)]))
    assert view.folded
    assert view.request["messages"][-1]["content"][-1] == screenshot(1008, 1008)["content"][-1]


def test_an_unseen_image_survives_when_its_round_is_told_as_text(engine):
    format = FORMATS["messages"]
    call = {"type": "tool_use", "id": "a", "name": "run", "input": {"command": words(6000)}}
    results = format.results([("a", "Saved.", [picture(280)])])
    history = [ASK, {"role": "assistant", "content": [call]}, *results]
    view = engine.prepare(format.body("S", history), "messages")
    seen = Provider(window=4000).accept(view.request, "messages")
    assert seen.prompt.images == [picture(280)] and seen.tokens <= view.tokens


@pytest.mark.parametrize("limit", [{"max_images": 5}, {"max_request_bytes": 10_000}])
def test_images_and_bytes_force_a_fold_long_before_tokens_do(limit):
    history = [m for n in range(42) for m in (reply(), screenshot(280 + n))][1:]
    provider = Provider(
        max_images=limit.get("max_images"), max_bytes=limit.get("max_request_bytes", 10**9)
    )
    views = drive(Engine(200_000, ":memory:", **limit), history, provider)
    assert any(view.folded for view in views)


@pytest.mark.parametrize("window", [None, 100_000])
@pytest.mark.parametrize("most", [3, 4, 7, 20])
def test_the_view_stays_within_max_messages(window, most):
    chat = [m for n in range(15) for m in (reply(), user(f"And {n}?"))]
    history = [user("Context."), ASK, *loop(15, 5), *chat, *map(user, "abcdefghijklmnopqrstuvwxyz")]
    views = drive(Engine(window, ":memory:", max_messages=most), history)
    assert max(len(view.request["messages"]) for view in views) in (most, most - 1)


def test_a_fold_is_one_line_in_the_log(engine, caplog):
    with caplog.at_level(logging.INFO, "foldline"):
        view = engine.prepare(body([ASK, *loop(20)]))
    (line,) = caplog.messages
    kept = len(view.request["messages"])
    assert f": folded {41 - kept} messages, kept {kept} (6.7k -> " in line
    assert f"{view.tokens / 1000:.1f}k tokens, window full, " in line and line.endswith(" ms)")


def test_a_round_that_only_just_fits_leaves_the_brief_room_for_the_users_words():
    rule = "Never touch the billing tables, whatever the ticket says about them."
    start = [user(rule), *work("old", words(900)), reply("Done."), user("Now the tests.")]
    for size in range(600, 720, 4):
        with Engine(4000, ":memory:", recall_tool=True) as engine:
            view = engine.prepare(body([*start, *work("new", *[words(size)] * 5)]))
        assert view.folded and rule in shown(view), size
