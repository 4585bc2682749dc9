import pytest
from hypothesis import given
from hypothesis import strategies as st

from foldline._base import tokenizer
from tests.fake import prompt
from tests.promises.formats import picture

TEXTS = st.lists(st.sampled_from(["a", " word", "\n", "数", "🙂", "\ud800", "<|endoftext|>"])).map(
    "".join
)

# Counted by tiktoken 0.14.0: `len(get_encoding("o200k_base").encode_ordinary(text))`.
# The fake provider counts with our own tokenizer, so no other test would notice its errors.
TIKTOKEN_COUNTS = {
    "English": (
        "The quick brown fox doesn't jump; it's THEY'RE who've leapt, Dr. O'Neil said.",
        22,
    ),
    "Python": (
        'def total(rows: list[dict]) -> int:\n    return sum(r["n"] ** 2 for r in rows)\n',
        26,
    ),
    "JSON": ('{"path":"src/app.ts","lines":[10,250],"text":"a\\nb\\u00e9","ok":true}', 27),
    "shell": ("grep -rnE '^(foo|bar)$' ./src 2>&1 | xargs -I{} echo {} >>/tmp/out.log", 30),
    "identifiers": ("XMLHttpRequest parseHTTPResponse snake_case_name __init__ kebab-case", 15),
    "numbers": ("3.14159265358979 1,000,000 2026-03-07T14:02:11Z 0xDEADBEEF ١٢٣٤ ½", 40),
    "base64": ("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgAB", 35),
    "Chinese": ("请把数据库迁移到新的服务器，然后检查日志里有没有错误。龘靐齉", 21),
    "Japanese and Korean": ("東京でラーメンを食べました。내일 회의는 세 시에 시작합니다.", 22),
    "other scripts": ("Привет, мир! مرحبا بالعالم नमस्ते दुनिया สวัสดีชาวโลก", 20),
    "accents": ("Größe naïve cafe\u0301 İstanbul Tiếng Việt", 10),
    "emoji": ("🙂🙂 👩\u200d👩\u200d👧 👍🏽 🇯🇵 ❤\ufe0f done✅", 20),
    "whitespace": ("a  b   c\t\td\r\n\r\n    e \n \n\u00a0\u3000f   ", 15),
    "control characters": ("\x00\x1b[31mred\x1b[0m\x7f\ufeff\u2028", 13),
    "special tokens": ("<|endoftext|> and <|endofprompt|>", 15),
    "long runs": (" " * 1000 + "=" * 1000 + "\n" * 1000 + "a" * 1000, 213),
}


@pytest.mark.parametrize("kind", TIKTOKEN_COUNTS)
def test_a_count_equals_tiktokens(kind):
    text, tokens = TIKTOKEN_COUNTS[kind]
    assert tokenizer.count(text) == tokens
    assert tokenizer.count_each([text] * 3) == [tokens] * 3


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
