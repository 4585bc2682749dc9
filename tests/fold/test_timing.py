import pytest

from foldline._base import settings as _settings
from foldline._engine import Core
from foldline._wire import WIRES
from foldline._wire.request import read_request
from tests.chats import body, loop, reply, user, words
from tests.fake import Provider


class Run:
    """Sends a history call by call, and keeps each fold's reason and the tokens before it."""

    def __init__(self, messages, pause=1, model="fake", fields=None, **settings):
        now, self.provider, self.folds = 0, Provider(clock=lambda: now), []
        core = Core(
            _settings.validate({"window": 32_000, "store": ":memory:"} | settings), lambda: now
        )
        for end in [i for i, message in enumerate(messages) if message["role"] == "assistant"]:
            now += pause
            asked = body(messages[:end], model=model) | (fields or {})
            prepared = core.prepare(read_request(WIRES["chat"], asked, False))
            if prepared.folded:
                self.folds.append((prepared.plan.fold.why, self.provider.seen[-1].tokens))
            self.provider.accept(prepared.body)
        self.reasons = {why for why, _ in self.folds}


WORK = [user("Go."), *loop(110, tokens=300)]


def test_fit_folds_only_at_the_threshold():
    ((why, tokens),) = Run(WORK, mode="fit").folds
    assert why == "threshold"
    assert 0.8 * 32_000 < tokens <= 0.9 * 32_000


def test_the_threshold_is_a_percent_of_the_window():
    assert 0.45 * 32_000 < Run(WORK, mode="fit", threshold=50).folds[0][1] <= 0.5 * 32_000


def test_balanced_folds_earlier_when_that_pays_and_it_does_pay():
    balanced = Run(WORK)
    assert balanced.reasons == {"pays back"}
    assert balanced.provider.bill < Run(WORK, mode="fit").provider.bill


def test_a_cheaper_cache_read_puts_the_fold_off():
    assert Run(WORK, models={"fa*": {"cache_read": 0.01}}).reasons == {"threshold"}


@pytest.mark.parametrize(
    ("model", "settings", "expired"),
    [
        ("claude-sonnet-4-5", {}, True),
        ("fake", {"models": {"fake": {"cache_lifetime": 300}}}, True),
        ("claude-sonnet-4-5", {"models": {"claude-*": {"cache_lifetime": 3600}}}, False),
        ("claude-sonnet-4-5", {"mode": "fit"}, False),
        ("fake", {}, False),
    ],
)
def test_an_expired_cache_makes_a_fold_free(model, settings, expired):
    run = Run(WORK[:130], pause=400, model=model, **settings)
    assert ("cache expired" in run.reasons) == expired


@pytest.mark.parametrize(
    ("model", "fields", "warm"),
    [
        ("claude-sonnet-4-5", {}, False),
        ("claude-sonnet-4-5", {"cache_control": {"type": "ephemeral", "ttl": "1h"}}, True),
        ("gpt-5.4", {"prompt_cache_options": {"ttl": "30m"}}, True),
        ("gpt-5.5", {}, True),
    ],
)
def test_a_cache_is_taken_for_expired_only_if_the_provider_has_dropped_it(model, fields, warm):
    run = Run(WORK[:130], pause=1200, model=model, fields=fields)
    assert ("cache expired" not in run.reasons) == bool(run.provider.seen[-1].cached) == warm


def test_thrifty_also_folds_at_a_change_of_topic():
    messages = [user("Go."), *loop(10, tokens=1700), reply(), user("New topic: a poem."), reply()]
    assert Run(messages).reasons == set()
    assert Run(messages, mode="thrifty").reasons == {"new topic"}
    messages[-2] = user("ok, go on")
    assert Run(messages, mode="thrifty").reasons == set()


def test_a_history_that_arrives_whole_and_fits_is_left_alone():
    core = Core(_settings.validate({"window": 32_000, "store": ":memory:"}))
    request = body([user("Go."), *loop(200, tokens=100)])
    assert core.prepare(read_request(WIRES["chat"], request, False)).body == request


@pytest.mark.parametrize("turns", [0, 1, 3])
def test_the_last_turns_stay_raw(turns):
    messages = [m for n in range(80) for m in (user(f"Ask {n}."), reply(words(400)))]
    core = Core(
        _settings.validate({"window": 32_000, "store": ":memory:", "keep_last_turns": turns})
    )
    prepared = core.prepare(read_request(WIRES["chat"], body([*messages, user("More.")]), False))
    assert len(prepared.body["messages"]) == 2 * turns + 1


def test_thrifty_is_cheaper_and_a_vast_window_costs_no_more():
    work = [user("Go."), *loop(150, tokens=900)]
    bills = {
        (mode, window): Run(work, mode=mode, window=window).provider.bill
        for mode, window in [("balanced", 200_000), ("thrifty", 200_000), ("thrifty", 1_000_000)]
    }
    assert bills["thrifty", 200_000] < 0.95 * bills["balanced", 200_000]
    assert bills["thrifty", 1_000_000] < 1.1 * bills["thrifty", 200_000]


def test_a_cramped_window_is_reported_once_and_does_not_fold_at_every_call(caplog):
    prompt = {"role": "system", "content": words(28_000)}
    run = Run([prompt, user("Go."), *loop(20, tokens=1100)])
    assert len(run.folds) <= 10
    assert caplog.text.count("under an eighth of its window") == 1
