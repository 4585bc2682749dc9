import pytest
from hypothesis import given
from hypothesis import strategies as st

from foldline._base import tokenizer
from tests.fake import prompt
from tests.promises.formats import picture

TEXTS = st.lists(st.sampled_from(["a", " word", "\n", "数", "🙂", "\ud800", "<|endoftext|>"])).map(
    "".join
)


@given(TEXTS, st.integers(-1, 12))
def test_head_and_tail_are_true_ends_within_their_tokens(text, tokens):
    head, tail = tokenizer.head(text, tokens), tokenizer.tail(text, tokens)
    assert text.startswith(head) and text.endswith(tail)
    assert max(tokenizer.count(head), tokenizer.count(tail)) <= max(tokens, 0)
    assert tokenizer.fits(text, tokens) == (tokenizer.count(text) <= tokens)


def test_chinese_costs_far_more_than_a_token_in_four_characters():
    text = "请把数据库迁移到新的服务器。" * 100
    assert tokenizer.count(text) > len(text) / 2


@pytest.mark.parametrize("size", [(1, 1), (280, 280), (520, 520), (4000, 30), (1920, 1080)])
def test_an_image_costs_at_least_what_any_provider_charges(size):
    data = picture(*size)
    dearest = max(prompt.image(data, pricing).tokens for pricing in ("patches", "auto"))
    assert dearest <= tokenizer.count_image(data) <= 2 * dearest


@pytest.mark.parametrize("data", ["", "not base64!", "é", picture(280)[:20]])
def test_an_unreadable_image_has_a_fair_price(data):
    assert 1000 < tokenizer.count_image(data) < 2000


@given(st.lists(st.text() | st.sampled_from(["", "<|endoftext|>", "\ud800 x"]), min_size=3))
def test_texts_count_the_same_alone_and_in_a_batch(texts):
    assert tokenizer.count_each(texts) == [tokenizer.count(text) for text in texts]
