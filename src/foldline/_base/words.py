"""Search terms in any script, with no dictionary and no model."""

import math
import re
import sys
import unicodedata
from functools import cache, lru_cache
from itertools import chain

import Stemmer

# Thai, Lao, Myanmar, Khmer, kana and Han put no space between words, and Hangul none before
# a particle.
_UNSPACED = (
    "\u0e01-\u0eff\u1000-\u1049\u1780-\u17d3\u3005\u3041-\u30fa\u30fc\u3400-\u9fff"
    "\uac00-\ud7a3\uf900-\ufaff\U00020000-\U000323af"
)
_RUN = re.compile(f"([{_UNSPACED}]+)")
# `\w` leaves out the vowel signs of Indic scripts, which would cut their words to pieces.
_LETTER = r"[\w\u0900-\u0963\u0966-\u0dff]"
_WORD = re.compile(rf"{_LETTER}+(?:[-./'’]{_LETTER}+)*")
# Accents, and the vowel points of Hebrew and Arabic: people type a word with or without them.
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05bd\u064b-\u065f]")
_CLITIC = re.compile(r"['’](?:s|d|m|ll|re|ve)$|^\w+n['’]t$", re.IGNORECASE)
_JOINT = re.compile(
    r"[-./_'’]+|(?<=[a-z0-9])(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})"
)
_NAME = re.compile(r"\w[_/]\w|\w\.\w\w|\w\w\.\w|[a-z][A-Z]|[A-Za-z]\d|\d[A-Za-z]{3}")
_QUESTION = re.compile(r"\w\?(?!\S)|\w \?\s*$|[？؟]")
_BASE64 = re.compile(r"(?=.*\d)(?=.*[A-Z]{2})[A-Za-z\d/]{16,}")
_HUMP = re.compile(r"[a-z\d][A-Z]")
# Longer than this is encoded data, which nobody searches for by its parts.
_LONGEST_WORD = 200
_LONGEST_STEMMED = 24

_STEMMERS = {
    "LATIN": "english",
    "CYRILLIC": "russian",
    "GREEK": "greek",
    "ARABIC": "arabic",
    "DEVANAGARI": "hindi",
}
_ENGLISH_STOPS = """
a about above after again against all also am an and any are as at be because been before being
below between both but by can cannot could did do does doing done during each few for from further
had has have having he her here hers herself him himself his how i if in into is it its itself just
me might more most must my myself no nor not now of off on once only or other our ours ourselves
out over own same shall she should so some such than that the their theirs them themselves then
there these they this those through to too under until up us very was we were what when where which
while who whom whose why will with would you your yours yourself yourselves
"""
_CHINESE_STOPS = """
的 了 是 在 我 你 您 他 她 它 们 們 这 這 那 吗 嗎 呢 吧 啊 和 与 與 也 就 都 把 被 个 個 么 麼
我们 我們 你们 你們 他们 他們 这个 這個 那个 那個 这样 這樣 什么 什麼 怎么 怎麼 一个 一個 一下
可以 没有 沒有 就是 还是 還是 但是 因为 因為 所以 如果 然后 然後 已经 已經 现在 現在 帮我 幫我
"""
_STOPS = frozenset((_ENGLISH_STOPS + _CHINESE_STOPS).split())
# Words that run a conversation, whatever it is about. A search keeps them: "go" is a language too.
_SMALL_TALK = """
actually ahead alright already always anything awesome back bye carry come continue cool else even
ever everything fine get give go good got great hello help hey hi hmm keep know let like look lot
make many may maybe mean much need never next nice nope nothing oh ok okay one perfect please
proceed really remember remind right said say see seem something sorry sound still sure take tell
thank thing think told try use want way well wow yeah yep yes yet
继续 繼續 谢谢 謝謝 好的 你好 没问题 沒問題 知道 明白 需要 觉得 覺得 应该 應該 请问 請問 看看
刚才 剛才 之前 记得 記得 多少 哪些 哪里 哪裡 为什么 為什麼 是否 不是 不要 还有 還有 接着 接著
"""


def terms(text: str) -> list[str]:
    """The terms of a text, in order and with repeats.

    A word gives its stem. An identifier or a path gives itself and its parts. A script without
    spaces gives each character and each pair of neighbours.
    """
    if text.isascii():
        return _spaced(text)
    found: list[str] = []
    for i, piece in enumerate(_RUN.split(unicodedata.normalize("NFKC", text))):
        found += _unspaced(piece) if i % 2 else _spaced(_unaccented(piece))
    return found


def subjects(text: str) -> list[str]:
    """The terms that can tell what a text is about, once each: no small talk, no lone letters."""
    return [
        term
        for term in dict.fromkeys(terms(text))
        if len(term) > 1
        and term not in _small_talk()
        # A pair that holds a particle most likely straddles two words.
        and not (is_unspaced(term) and (term[0] in _STOPS or term[1] in _STOPS))
    ]


@cache
def _small_talk() -> frozenset[str]:
    return frozenset(terms(_SMALL_TALK))


def names(text: str) -> list[str]:
    """The identifiers and paths of a text, as written."""
    return [word for word in _WORD.findall(_RUN.sub(" ", text)) if _NAME.search(word)]


def asks(text: str) -> bool:
    """Whether a text has a question near its end."""
    return bool(_QUESTION.search(text[-80:]))


def is_unspaced(text: str) -> bool:
    """Whether a text starts in a script that does not mark where its words end."""
    return bool(_RUN.match(text))


def _unaccented(text: str) -> str:
    return text if text.isascii() else _ACCENTS.sub("", unicodedata.normalize("NFD", text))


def _unspaced(run: str) -> list[str]:
    grams = [*run, *(run[i : i + 2] for i in range(len(run) - 1))]
    # A cached history would otherwise hold a copy of each gram for every passage.
    return [sys.intern(gram) for gram in grams if gram not in _STOPS]


def _spaced(text: str) -> list[str]:
    words = [word[:_LONGEST_WORD] for word in _WORD.findall(text)]
    return list(chain.from_iterable(map(_word_terms, words)))


@lru_cache(maxsize=1 << 14)
def _word_terms(word: str) -> tuple[str, ...]:
    word = _CLITIC.sub("", word)
    whole = word.casefold()
    if len(word) == _LONGEST_WORD or _is_encoded(word):
        return (whole,)
    parts = [part.casefold() for part in _JOINT.split(word) if part]
    stems = [_stem(part) for part in parts if part not in _STOPS]
    if len(parts) < 2:
        return tuple(stems)
    # "src/app/user_store.py" is also asked for as "user_store.py" and as "user_store".
    middles = [whole, whole.rpartition("/")[2], *re.split("[./]", whole)]
    return (*(each for each in dict.fromkeys(middles) if each not in parts), *stems)


def _is_encoded(word: str) -> bool:
    """Base64 changes case every few letters, and stemming its pieces would take seconds."""
    return bool(_BASE64.fullmatch(word)) and len(_HUMP.findall(word)) * 7 > len(word)


@lru_cache(maxsize=1 << 14)
def _stem(word: str) -> str:
    language = _STEMMERS.get(unicodedata.name(word[0], "").partition(" ")[0])
    if not language or not 2 < len(word) <= _LONGEST_STEMMED or re.search(r"\d", word):
        return word
    # A stemmer holds the word that it works on, so threads cannot share one.
    return str(Stemmer.Stemmer(language, 0).stemWord(word)) or word


def rarity(holders: int, among: int) -> float:
    """The inverse document frequency of a term that `holders` of `among` documents contain."""
    return math.log((among + 1) / (holders + 0.5))
