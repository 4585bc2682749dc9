"""What a chat's brief keeps ahead of small talk: rules, facts about the speaker, and promises.

Rare words and numerals show substance in any language. The word lists only add to that.
"""

import re
import unicodedata

from foldline._fold.brief import cues

# The chances that these add to a sentence.
_RULE, _ABOUT_SELF, _FIGURE, _PROMISE, _RARE_WORDS = 4.0, 1.5, 1.0, 1.0, 0.3

# Kana, Han and Hangul have no word boundaries.
_STANDING = re.compile(
    r"\b(?:siempre|nunca|a partir de|sempre|toujours|jamais|désormais|immer|niemals|ab jetzt"
    r"|d'ora in poi|altijd|nooit|zawsze|nigdy|всегда|никогда|отныне|завжди|ніколи|her zaman|asla"
    r"|selalu|jangan|luôn|đừng)\b|دائم|من الآن|हमेशा|कभी नहीं"
    r"|必ず|これから|今後|絶対|항상|앞으로|절대",
    re.IGNORECASE,
)
_SELF = re.compile(
    r"\b(?:i|my|we|our|yo|mis?|soy|tengo|eu|meu|minha|je|j|mon|ma|mes|ich|mein\w*|io|mi[oa]|ik"
    r"|mijn|я|меня|мо[йяеёи]|saya|aku|tôi)\b|أنا|मैं|मेर[ाी]|[我俺咱私僕]|[나저]는|[내제] ",
    re.IGNORECASE,
)
_FIGURES = re.compile(
    r"\d|\b(?:two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|twenty|thirty"
    r"|forty|fifty|sixty|seventy|eighty|ninety|hundred|thousand|million|january|february|march"
    r"|april|june|july|august|september|october|november|december|(?:mon|tues|wednes|thurs|fri"
    r"|satur|sun)day)\b|(?:周|週|星期|礼拜)[一二三四五六日天]",
    re.IGNORECASE,
)
_PROMISES = re.compile(
    r"\b(?:i|we)(?:['’]ll| will| promise| won['’]t)\b"
    r"|我(?:一定|[们們])?(?:[会會]|保[证證]|答[应應])"
    r"|(?:提醒|通知)[你您]|\b(?:prometo|promets|verspreche|werde|обещаю)\b|約束|약속",
    re.IGNORECASE,
)


def worth(sentence: str, by_user: bool, rarity: float) -> float:
    """`rarity` is that of the sentence's rarest words in this chat, from 0 to 1."""
    # Small talk says "I" and "always" too, but in the words that the whole chat uses.
    substance = rarity**2
    if not by_user:
        return substance * _PROMISE * (1 + _has_figure(sentence)) * is_promise(sentence)
    if not is_statement(sentence):
        return 0
    lasting = cues.is_rule(sentence) or _STANDING.search(sentence) is not None
    about_self = _SELF.search(sentence) is not None
    signs = _RULE * lasting + _ABOUT_SELF * about_self + _FIGURE * _has_figure(sentence)
    return substance * (_RARE_WORDS + signs)


def is_statement(sentence: str) -> bool:
    return not sentence.endswith(("?", "？", "؟"))


def is_promise(sentence: str) -> bool:
    return is_statement(sentence) and _PROMISES.search(sentence) is not None


def _has_figure(sentence: str) -> bool:
    # Unicode knows the numerals of every script. 一 alone is mostly an article.
    numerals = (each != "一" and unicodedata.numeric(each, -1) >= 0 for each in sentence)
    return _FIGURES.search(sentence) is not None or (not sentence.isascii() and any(numerals))
