"""Find the people whose names are typed in a text: whole, in part, cut short or misspelt."""

import re
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from enum import IntEnum
from itertools import islice
from typing import NamedTuple

from ._chinese import HAN, nicknames
from ._text import TokenizedText, fold, is_unspaced, letters, units, unspaced_runs

_LONGEST_NAME = 64
# A name that is cut short or misspelt is looked for among those that begin alike.
_START = 2
_ALIKE = 0.75
# No more people than this are tried for one word, however many share a name.
_NAMESAKES = 24
_PHRASE = 12
OPENS = 3

# These word lists reject a match, and never make one.
# Chinese has no spaces, so 小红 also begins 小红书. These characters begin a remark to a person.
_SAID_TO_SOMEONE = frozenset(
    "你妳您我咱他她它这這那哪谁誰啥什怎为為多几幾如"  # pronouns and questions
    "请請帮幫麻别別不没沒能可会會要想该該得把给給让讓替跟和"  # requests and modals
    "在是有来來去到回过過走等吃喝睡起玩打做干幹搞弄用试試买買找拿发發"  # everyday verbs
    "说說讲講告问問看听聽查搜写寫画畫唱算教知觉覺记記解翻推介总總"
    "也都还還又再就才先快赶趕真太好很最已刚剛现現今明昨早晚周"  # adverbs and times
    "啊呀吗嗎呢吧哦啦哈谢謝辛加恭欢歡生"  # particles and good wishes
    "哥姐弟妹叔姨兄老同酱醬"  # titles
)
# The name is the subject or the owner of what follows: "bot is slow", "bot's reply".
_SPOKEN_OF = re.compile(
    r"['’]s\b|-\w|\s*的"
    r"| +(?:is|was|has|had|does|did)(?:n['’]?t)?\b(?! +(?:it|this|that|there|my|the|any\w*)\b)"
    r"| +(?:says|said|seems|keeps|thinks|told|gave|got|went|needs)\b"
)

# A name's first two units, or the first letters of a name of one word.
_Key = tuple[str, ...] | str


class MatchGrade(IntEnum):
    NONE = 0  # in what `find` gives, the name may be only the start of a longer word
    ALIKE = 1
    PART = 2
    WHOLE = 3
    EXACT = 4  # with its punctuation, which tells "ann" from "ann_"


class NameMatch(NamedTuple):
    """A name in a text. Of two, the greater is the likelier form of address."""

    grade: MatchGrade = MatchGrade.NONE
    place: int = 0  # 3 opens the text, 2 closes it, 1 follows its first word, 0 is inside
    set_off: bool = False  # by a colon, a comma or an @
    letters: int = 0
    share: float = 0  # of the name
    unit: str = ""
    vocative: bool = False  # the whole name, in the position of a form of address
    spoken_of: bool = False
    nickname: bool = False
    span: tuple[int, int] = (0, 0)  # in the folded text


class _NameForm(NamedTuple):
    units: tuple[str, ...]
    grade: MatchGrade
    name: str
    letters: int  # of the whole name
    nickname: bool = False


class NameIndex:
    def __init__(self) -> None:
        # By key, then by person, with the most recently added person last.
        self._forms: dict[_Key, dict[str, list[_NameForm]]] = {}
        self._keys: dict[str, set[_Key]] = {}

    def set(self, person: str, names: Iterable[str]) -> None:
        self.drop(person)
        for name in names:
            for form in _forms(fold(name[:_LONGEST_NAME]).strip()):
                alike: list[_Key] = [form.units[0][:_START]] if len(form.units) == 1 else []
                for key in [*alike, form.units[:2]]:
                    self._forms.setdefault(key, {}).setdefault(person, []).append(form)
                    self._keys.setdefault(person, set()).add(key)

    def drop(self, person: str) -> None:
        for key in self._keys.pop(person, ()):
            del self._forms[key][person]
            if not self._forms[key]:
                del self._forms[key]

    def find(self, text: TokenizedText) -> dict[str, NameMatch]:
        found: dict[str, NameMatch] = {}
        # A repeated phrase is searched only at its first occurrence.
        places = {text.units[at : at + _PHRASE]: at for at in reversed(range(len(text.units)))}
        for at in sorted(places.values()):
            matches = list(self._matches(text, at))
            # A full match suppresses fuzzy and shorter matches at the same place.
            longest = max((t.letters for _, t in matches if t.grade >= MatchGrade.WHOLE), default=0)
            for person, typed in matches:
                if typed.letters + (typed.grade >= MatchGrade.WHOLE) > longest:
                    found[person] = max(typed, found.get(person, typed))
        return found

    def _matches(self, text: TokenizedText, at: int) -> Iterator[tuple[str, NameMatch]]:
        keys: list[_Key] = [text.units[at : at + 1], text.units[at : at + 2]]
        if at in (0, len(text.units) - 1):
            keys.append(text.units[at][:_START])
        for key in keys:
            if people := self._forms.get(key):
                for person, forms in islice(reversed(people.items()), _NAMESAKES):
                    for form in forms:
                        if typed := _match(form, text, at):
                            yield person, typed


def _forms(name: str) -> Iterator[_NameForm]:
    if not (whole := units(name)):
        return
    parts: list[tuple[str, ...]] = [(unit,) for unit in whole]
    parts += [("".join(whole),)] if name.isascii() else []
    parts += [(unit.rstrip("0123456789"),) for unit in whole]
    for run in unspaced_runs(name):
        # 张小明 is called 小明.
        parts += [tuple(run), tuple(run[1:])] if len(run) == 3 else [tuple(run)]
    yield _NameForm(whole, MatchGrade.WHOLE, name, letters(whole))
    for part in dict.fromkeys(parts):
        if part != whole and letters(part) >= 3 and len("".join(part)) > 1:
            yield _NameForm(part, MatchGrade.PART, name, letters(whole))
    # Only people who write Chinese use these, so the ranker's training never meets one.
    for nickname in dict.fromkeys(map(units, nicknames(name))):
        if nickname != whole and nickname not in parts:
            yield _NameForm(nickname, MatchGrade.PART, name, letters(whole), nickname=True)


def _match(form: _NameForm, text: TokenizedText, at: int) -> NameMatch | None:
    unit, end = text.units[at], at + len(form.units)
    if text.units[at:end] == form.units:
        exact = form.grade is MatchGrade.WHOLE and form.name in text.folded
        grade, size = MatchGrade.EXACT if exact else form.grade, letters(form.units)
        # 小折小折 is one call.
        if is_unspaced(unit) and text.units[:at][-len(form.units) :] == form.units:
            return None
        while is_unspaced(unit) and text.units[end : end + len(form.units)] == form.units:
            end += len(form.units)
    elif at in (0, len(text.units) - 1) and len(form.units) == 1 and _alike(unit, form.units[0]):
        grade, size, end = MatchGrade.ALIKE, len(unit), at + 1
    else:
        return None
    before, after = text.mark_before(at), text.mark_after(end - 1)
    closes = end == len(text.units)
    set_off = before == "@" or after in (":", ",", "、") or (closes and before in (",", "|", ">"))
    if is_unspaced(unit) and end - at == 1 and not set_off and len(text.units) > 1:
        return None  # One character is part of too many words.
    rest = text.after(end - 1)
    span = text.spans[at][0], text.spans[end - 1][1]
    if not set_off and _runs_on(form.units, rest):
        return NameMatch(letters=size, nickname=form.nickname, span=span)
    if is_unspaced(unit) and is_unspaced(text.before(at)[-1:]) and is_unspaced(rest):
        grade = MatchGrade.ALIKE  # With no spaces to go by, it may be the middle of other words.
    # A greeting is one word, which in Chinese is two characters.
    second = at == 1 or (at == 2 and is_unspaced(text.units[0]))
    place = OPENS if at == 0 else 2 if closes else int(second)
    spoken_of = not set_off and _SPOKEN_OF.match(rest) is not None
    vocative = grade >= MatchGrade.WHOLE and (at == 0 or (closes and (second or set_off)))
    typed = "".join(text.units[at:end])
    return NameMatch(
        grade,
        place,
        set_off,
        size,
        size / form.letters,
        typed,
        vocative and not spoken_of,
        spoken_of,
        form.nickname,
        span,
    )


def _alike(typed: str, name: str) -> bool:
    if len(typed) < 3:
        return False
    if name.startswith(typed):
        return True
    return abs(len(typed) - len(name)) < 4 and SequenceMatcher(None, typed, name).ratio() >= _ALIKE


def _runs_on(name: tuple[str, ...], rest: str) -> bool:
    """Whether a short Chinese name may be only the start of a longer word."""
    if len(name) != 2 or not (HAN.match(name[-1]) and HAN.match(rest)):
        return False
    return rest[0] not in _SAID_TO_SOMEONE and rest[0] != "的"
