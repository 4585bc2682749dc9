import pytest

from foldline import Engine
from foldline._base import cache
from foldline._base.cache import ResultCache
from tests.chats import body, reply, user


def asking(memo):
    made = []

    def upper(text):
        made.append(text)
        return text.upper()

    return made, lambda text, size=10_000: memo.get(text, size, upper, text)


def test_what_was_asked_for_longest_ago_makes_way():
    made, ask = asking(ResultCache(25_000))
    assert [ask(text) for text in "abacab"] == list("ABACAB")
    assert made == list("abcb")


def test_one_result_beyond_the_budget_displaces_nothing():
    made, ask = asking(ResultCache(25_000))
    assert [ask("a"), ask("b", 30_000), ask("b", 30_000), ask("a")] == list("ABBA")
    assert made == list("abb")


@pytest.mark.parametrize("wrap", [frozenset, lambda terms: (1, frozenset(terms))])
@pytest.mark.parametrize(("start", "kept"), [("a", True), ("中", False)])
def test_terms_of_other_scripts_count_against_the_budget(wrap, start, kept):
    memo, terms = ResultCache(25_000), [f"{start}{n}" for n in range(500)]
    first, second = (memo.get("key", 10_000, wrap, terms) for _ in range(2))
    assert (first is second) == kept


def test_two_functions_share_the_budget_and_no_result():
    memo = ResultCache(15_000)
    made, ask = asking(memo)
    assert [ask("a"), memo.get("a", 10_000, len, "a"), ask("a")] == ["A", 1, "A"]
    assert made == ["a", "a"]


def test_a_size_may_be_a_function_of_the_result():
    made, ask = asking(ResultCache(25_000))
    for text in ("a", "a", "long", "long"):
        ask(text, lambda result: 10_000 * len(result))
    assert made == ["a", "long", "long"]


def test_dropping_text_keeps_hashes_and_counts():
    made, ask = asking(results := ResultCache(25_000))
    ask("text"), ask("hash", 0)
    results.drop_text()
    ask("text"), ask("hash", 0)
    assert made == ["text", "hash", "text"]


@pytest.mark.parametrize("by_user", [False, True])
def test_forgetting_evicts_cached_text(by_user):
    made, ask = asking(cache)
    with Engine(4000, ":memory:") as engine:
        view = engine.prepare(body([user("Hello."), reply(), user("Go on.")]), user="ann")
        ask("secret"), ask("secret")
        engine.forget_user("ann") if by_user else engine.forget(view.conversation)
    ask("secret")
    assert made == ["secret", "secret"]
