"""Tokenize a text in any script, with no word list."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise

from ._chinese import QUESTION

# Thai, Lao, Myanmar, Khmer, kana and Han put no space between words, and Hangul none before
# a particle. Each of their characters is a unit; in other scripts a word is.
_UNSPACED = (
    "\u0e01-\u0eff\u1000-\u1049\u1780-\u17d3\u3005\u3041-\u30fa\u30fc\u3400-\u9fff"
    "\uac00-\ud7a3\uf900-\ufaff\U00020000-\U000323af"
)
# `\w` leaves out the vowel signs of Indic scripts.
_UNIT = re.compile(rf"[{_UNSPACED}]|(?:[^\W_{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])+")
_RUN = re.compile(f"[{_UNSPACED}]+")
_LINK = re.compile(r"https?://[!-~]+")
# Chinese and Japanese often ask with no mark.
_QUESTION = re.compile(rf"[?؟]|[吗嗎么麼呢か]\W{{0,3}}$|{QUESTION}")
# Only this many characters at each end of a long text are read: names of addressees stand there.
_END = 300
_STEM = 6


class TokenizedText:
    def __init__(self, text: str) -> None:
        if len(text) > 2 * _END:
            text = f"{text[:_END]} … {text[-_END:]}"
        self.folded, links = _LINK.subn(" ", fold(text).strip())
        self.has_link = links > 0
        found = list(_UNIT.finditer(self.folded))
        self.units = tuple(unit[0] for unit in found)
        self.spans = [unit.span() for unit in found]
        self.asks = bool(_QUESTION.search(self.folded))
        self.is_command = self.folded.startswith(("!", "/"))
        runs = unspaced_runs(self.folded)
        words = [unit for unit in self.units if not is_unspaced(unit)]
        # A Chinese word is about a character and a half long.
        self.words = len(words) + sum(map(len, runs)) / 1.5
        pairs = (a + b for run in runs for a, b in pairwise(run))
        self.terms = frozenset((*(word[:_STEM] for word in words if len(word) > 1), *pairs))

    def after(self, unit: int) -> str:
        return self.folded[self.spans[unit][1] :]

    def before(self, unit: int) -> str:
        return self.folded[: self.spans[unit][0]]

    def mark_after(self, unit: int) -> str:
        """The first character after a unit that is not a space."""
        return self.after(unit).lstrip()[:1]

    def mark_before(self, unit: int) -> str:
        return self.before(unit).rstrip()[-1:]


def fold(text: str) -> str:
    """Normalise case and character width."""
    return unicodedata.normalize("NFKC", text).casefold()


def units(text: str) -> tuple[str, ...]:
    return tuple(_UNIT.findall(fold(text)))


def unspaced_runs(text: str) -> list[str]:
    return _RUN.findall(text)


def is_unspaced(text: str) -> bool:
    return bool(_RUN.match(text))


def letters(name: tuple[str, ...]) -> int:
    """The length in letters. A character of an unspaced script counts as three."""
    return sum(3 if is_unspaced(unit) else len(unit) for unit in name)


def has_word(text: str, words: Sequence[str], *, at_start: bool = False) -> bool:
    """Whether a word stands whole in `text`: "bot" is not in "robot", but is in "问问bot吧"."""
    pattern = "|".join(_whole(word) for each in words if (word := fold(each).strip()))
    if not pattern:
        return False
    if at_start:
        return bool(re.match(pattern, fold(text.lstrip()[:_END])))
    return bool(re.search(pattern, _LINK.sub(" ", fold(text))))


def _whole(word: str) -> str:
    letter = rf"[^\W{_UNSPACED}]"
    before = f"(?<!{letter})" if re.match(letter, word[0]) else ""
    after = f"(?!{letter})" if re.match(letter, word[-1]) else ""
    return before + re.escape(word) + after
