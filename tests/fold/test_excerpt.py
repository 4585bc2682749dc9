import re

from hypothesis import given
from hypothesis import strategies as st

from foldline._base import tokenizer
from foldline._fold.excerpt import SMALLEST, excerpt

PIECES = st.sampled_from(["word ", "\n", "数据库", "\ud800", "🙂", " " * 200, "error: no\n", "x"])


@given(st.lists(st.tuples(PIECES, st.integers(1, 200)), max_size=6), st.integers(SMALLEST, 400))
def test_an_excerpt_fits_and_says_exactly_what_it_left_out(pieces, tokens):
    text = "".join(piece * times for piece, times in pieces)
    cut = excerpt(text, tokens, "m12345.678")
    assert tokenizer.count(cut) <= tokens
    if cut != text:
        start, stop = map(int, re.search(r"characters (\d+)-(\d+) .* m12345.678", cut).groups())
        assert cut.startswith(text[:start].removesuffix("\n")) and cut.endswith(text[stop:])


def test_a_text_that_fits_is_whole():
    assert excerpt("short\n", 2, "m1") == "short\n"


def test_error_lines_are_kept_once_each_and_mere_words_are_not():
    middle = "FAILED test_a\n" * 3 + "this can fail\n编译失败\n"
    cut = excerpt("fine\n" * 900 + middle + "fine\n" * 900, 400, "m1")
    assert cut.count("FAILED test_a") == 1 and "编译失败" in cut
    assert "this can fail" not in cut


def test_an_error_inside_one_long_line_is_found():
    assert "KeyError: 7" in excerpt("a, " * 9000 + "KeyError: 7, " + "b, " * 9000, 1200, "m1")
