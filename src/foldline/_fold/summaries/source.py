"""The originals that a summary stands for: which numbers, names and sentences they hold."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

from foldline._base import forking, jsonutil, tokenizer, words
from foldline._base.history import Message, original
from foldline._fold import voices
from foldline._fold.summaries.types import Rejected

BULLET = re.compile(r"^\s*(?:[-*•+]\s+|\d{1,2}[.)]\s+|\d{1,2}、)?")
_SENTENCE_END = re.compile(r"[.!?](?!\S)|[\n。！？]")
_HANDLE = re.compile(r"\bm\d+(?:\.\d+)?\b", re.ASCII)
WORD = re.compile(r"[^\W_]+")
_NUMBER = re.compile(r"\d+(?:\.\d+)*")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
# A model writes "3" where the user wrote one of these.
_SPELLED = (
    *("one 一", "two 二 两 兩", "three 三", "four 四", "five 五"),
    *("six 六", "seven 七", "eight 八", "nine 九", "ten 十"),
)
_SPACED = "A-Za-zÀ-ÖØ-öø-ɏͰ-ӿ"
_EDGE = re.compile(rf"[{_SPACED}\d]")
_TOKEN = re.compile(rf"[{_SPACED}\d_]+(?:[./@-][{_SPACED}\d_]+)*")
_LIKE_CODE = re.compile(r"_|\w\w\.\w|\d[A-Za-z]|[A-Za-z]\d|[a-z][A-Z]|[A-Z]{2}|/.*[/.]")
# "lint/build/test" is a list, and no path.
_ALTERNATIVES = re.compile(r"[A-Za-z]+(?:/[A-Za-z]+)+")
# Capitals that any summary may hold, though its source does not.
_OWN_WORDS = frozenset(
    {"i", "user", "assistant", "ai", "ok", "id", "todo", "none", "they", "ui", "ux"}
)
# Models write a label as "**Root Cause**:".
_LABEL = re.compile(r"[*_]*[A-Z][a-z]+(?:[ /&-]+[A-Z]?[a-z]+){1,3}[*_]*:")
# A model writes "March" or "Friday" for a date that the source gives in another form.
_CALENDAR = frozenset(
    (
        *("january", "february", "march", "april", "may", "june", "july", "august", "september"),
        *("october", "november", "december"),
        *("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"),
    )
)
_DATE = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d|\d[-/.]\d\d?[-/.]\d{4}|\d ?月|(?:[周週]|星期)[一二三四五六日天]"
)
_INSTRUCTING = ("user", "plan", "skill", "rules", "state", "handover")
# Before one of these, even a common word is somebody's name, as in "Grant agreed".
_PERSONS_VERB = re.compile(
    r" (?:sa(?:id|ys)|ask(?:ed|s)|want(?:ed|s)|wrote|told|(?:approv|agre|decid)e[ds]|"
    r"(?:suggest|request|confirm|report|review)ed)\b"
)
_PRESCRIBES = re.compile(
    r"\b(?:always|never|must|should|need to|do not|don't)\b"
    r"|必须|必須|应该|應該|需要|不要|不能",
    re.IGNORECASE,
)
_ENDINGS = ("", "s", "ed", "ing", "ly", "er")
_DERIVED = re.compile(r".{4,}(?:ed|ing|ly|est|ble|ive|ous|ion)")
_UNINFLECTED = re.compile(
    "two|three|four|five|six|seven|eight|nine|ten|every|either|neither|several|nobody|anyone"
    "|must|shall|might|cannot|however|instead|rather|whether|within|without|almost|despite|unlike"
    "|per|via|given|ready|kept|made|built|left|took|gave|went|saw|got|ran|sent|told|chose|wrote"
    "|broke|began|held|lost|met|hidden|unknown|empty|stale|better"
)
_AFFIXES = re.compile(r"^(?:re|un|de|mis|pre|non)?(.{3,}?)(?:s|es|e?d|ing|ly|ation|able|ment)?$")


class Source:
    """The originals that a summary stands for."""

    def __init__(self, messages: Sequence[Message], span: range) -> None:
        self._history, self._span = messages, span
        self._messages = messages[span.start : span.stop]
        # The names that need no search, or no second one.
        self._known = set(_OWN_WORDS)

    @forking.cached_property
    def _text(self) -> str:
        texts = [original(message) for message in self._messages]
        # In a call's arguments, a name may be escaped or follow a "\n".
        calls = (call for message in self._messages for call in message.calls)
        texts += [" ".join(_strings(jsonutil.parsed(call.arguments))) for call in calls]
        return _plain("\n".join(texts))

    @forking.cached_property
    def _numbers(self) -> set[str]:
        found = set(_NUMBER.findall(self._text)) | set(_NUMBER.findall(_ungrouped(self._text)))
        return {number.lstrip("0") for number in found}

    def _has_number(self, number: str) -> bool:
        if number in self._numbers:
            return True
        spelled = {str(n): names for n, names in enumerate(_SPELLED, 1)}.get(number, "")
        return any(_holds(self._text, name) for name in spelled.split())

    def _has_name(self, name: str) -> bool:
        if name in _CALENDAR and (_DATE.search(self._text) or _holds(self._text, name[:3])):
            return True
        return _holds(self._text, name)

    @forking.cached_property
    def _users_words(self) -> list[tuple[str, str]]:
        """Each text, and its letters alone."""
        texts = (voices.users_words(self._history, i) for i in self._span)
        return [(text, letters(text)) for text in texts if text]

    @forking.cached_property
    def users_sentences(self) -> list[str]:
        return [each for text, _ in self._users_words for each in _SENTENCE_END.split(text)]

    @forking.cached_property
    def spoken_sentences(self) -> list[str]:
        """Those of everyone who may set a rule for the work, which no tool's output may."""
        parts = (part for i in self._span for part in voices.read(self._history, i))
        texts = [part.text for part in parts if part.voice in _INSTRUCTING]
        given = [each for text in texts for each in _SENTENCE_END.split(text)]
        # The assistant's "I will add tests" is no rule, but its "tests must come first" is.
        replies = (message.text for message in self._messages if message.role == "assistant")
        said = (each for text in replies for each in _SENTENCE_END.split(text))
        return [*given, *filter(_PRESCRIBES.search, said)]

    @forking.cached_property
    def _letters(self) -> str:
        return letters(self._text)

    def has_words(self, quoted: str) -> bool:
        return letters(_plain(quoted)) in self._letters

    def sentence_with(self, quoted: str) -> str | None:
        """The user's whole sentence, since "push to main" is also a part of its opposite."""
        # A model changes quotation marks, case and the last full stop.
        wanted = letters(quoted)
        for text, plain in reversed(self._users_words) if wanted else ():
            if (at := plain.find(wanted)) >= 0:
                start, end = _place(text, at), _place(text, at + len(wanted) - 1) + 1
                before = _SENTENCE_END.split(text[max(start - 200, 0) : start])[-1]
                after = _SENTENCE_END.split(text[end : end + 200])[0]
                return " ".join((before + text[start:end] + after).split())
        return None

    def check_facts(self, text: str) -> None:
        for line in _HANDLE.sub("", unicodedata.normalize("NFKC", text)).split("\n"):
            line = BULLET.sub("", line)
            for number in _NUMBER.findall(_ungrouped(line)):
                if not self._has_number(number.lstrip("0")):
                    raise Rejected("it has a number that is not in the source", number)
            for name in _names(line):
                if (plain := name.casefold()) not in self._known and not self._has_name(plain):
                    raise Rejected("it has a name that is not in the source", name)
                self._known.add(plain)


def _names(line: str) -> list[str]:
    """What looks like code, and capitalised words, but for common ones that open a sentence."""
    label = _LABEL.match(line)
    names, before, read, ticks = [], "", 0, 0
    for match in _TOKEN.finditer(line):
        between = line[read : match.start()]
        before, ticks = between.rstrip(" *_\"'“(")[-1:] or before, ticks + between.count("`")
        token, read = match[0], match.start()
        opens = not before or before in ".!?:;>-–—|→" or bool(label and read < label.end())
        if token[0].isdigit() and len(token.lstrip("0123456789.-/")) <= 3:
            continue  # A number and its unit.
        if not ticks % 2 and _ALTERNATIVES.fullmatch(token) and not between.endswith("/"):
            names += [part for part in token.split("/") if not part.islower()]
        elif _LIKE_CODE.search(token) or (before == "`" and ticks % 2):
            # "APIs" and "utf8-encoded" are no inventions.
            parts = re.sub(r"(?<=[A-Z])s$", "", token).split("-")
            names += [part for part in parts if len(parts) == 1 or _LIKE_CODE.search(part)]
        elif token[0].isupper():
            word = re.split("[-/.]", token)[0]
            acts = _PERSONS_VERB.match(line, match.end())
            names += [] if opens and not acts and _is_common(word.lower()) else [word]
    return names


def _is_common(word: str) -> bool:
    """The tokenizer serves as a dictionary: a common word, or its stem, is a single token.

    So is many a short name, but a name has no other forms.
    """
    if _UNINFLECTED.fullmatch(word) or _DERIVED.fullmatch(word) or not words.subjects(word):
        return True
    stem = match[1] if (match := _AFFIXES.match(word)) else word
    if len(word) > 7:
        forms, needed = {word, word[:-1], word[:-2], stem, f"{stem}e", f"{stem[:-1]}y"}, 1
    else:
        stems = (word, stem, word.removesuffix("e"), word.removesuffix("s"), word + word[-1])
        forms, needed = {word, *(each + end for each in stems for end in _ENDINGS)}, 2
    return sum(tokenizer.count(f" {form}") == 1 for form in forms if len(form) > 3) >= needed


def _holds(text: str, part: str) -> bool:
    """As whole words, in scripts that have them."""
    if words.is_unspaced(part):
        return part in text
    at = text.find(part)
    while at >= 0 and (_EDGE.match(text[at - 1 : at]) or _EDGE.match(text, at + len(part))):
        at = text.find(part, at + max(len(part), 1))
    return at >= 0


def letters(text: str) -> str:
    return "".join(WORD.findall(text)).casefold()


def _place(text: str, letter: int) -> int:
    """Where in a text one of its `letters` is. Folded, a character may be two, as "ß" is."""
    for word in WORD.finditer(text):
        if letter < (length := len(word[0].casefold())):
            ends = list(accumulate(len(each.casefold()) for each in word[0]))
            return word.start() + bisect_right(ends, letter)
        letter -= length
    return len(text)


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _ungrouped(text: str) -> str:
    return _THOUSANDS.sub("", text)


def _strings(value: object) -> list[str]:
    values = value.values() if isinstance(value, dict) else ()
    return [each for each in values if isinstance(each, str)]
