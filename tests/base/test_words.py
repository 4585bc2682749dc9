import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foldline._base.words import asks, names, subjects, terms


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("painting", "She painted it"),
        ("cafe", "Le Café"),
        ("STRASSE", "die Straße"),
        ("книга", "про книги"),
        ("किताब", "मेरी किताब यहाँ है"),
        ("abc", "ＡＢＣ"),
        ("dog", "the dog’s bowl"),
        ("猫", "我家的猫很胖"),
        ("北京", "下周去北京出差"),
        ("redis", "用Redis做缓存"),
        ("ラーメン", "昨日ラーメンを食べた"),
        ("서울", "서울에서 만나요"),
        ("ข้าว", "ฉันกินข้าวแล้ว"),
        ("user_store.py", "see src/app/user_store.py:12"),
        ("user_store", "see src/app/user_store.py:12"),
        ("user store", "class UserStore:"),
        ("http server", "HTTPServer"),
        ("setModel", "agent.setModel(name)"),
    ],
)
def test_a_text_holds_the_terms_of_its_query(query, text):
    assert set() < set(terms(query)) <= set(terms(text))


def test_an_identifier_is_kept_whole_and_split():
    assert terms("retry_limits") == ["retry_limits", "retri", "limit"]


def test_stop_words_go_and_repeats_stay():
    assert terms("The cat didn't see the cat") == ["cat", "see", "cat"]


@pytest.mark.parametrize("text", ["ok, go on", "Yes please, thanks!", "好的，继续", "2", ""])
def test_small_talk_has_no_subject(text):
    assert subjects(text) == []


def test_names_are_identifiers_and_paths():
    text = "Open src/a.py, then call loadAll or max_age, e.g. twice. 改一下utf8"
    assert names(text) == ["src/a.py", "loadAll", "max_age", "utf8"]


def test_a_question_is_told_from_code():
    assert asks("Shall I run it? Say so.")
    assert asks("要运行吗？")
    assert not asks("return a ? b?.c : d")


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text(st.characters()))
def test_any_text_gives_only_real_terms(text):
    assert all(terms(text))
