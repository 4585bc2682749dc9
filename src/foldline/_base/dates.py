"""Find where a text states the current date or time. Any other date may tell two people apart.

The pattern is built from the days around the clock, so no date is parsed.
"""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, timedelta
from functools import cache, lru_cache

# English, French, German, Spanish, Portuguese, Italian, Dutch, Russian, Ukrainian, Polish, Turkish
# and Indonesian. A name's first three or four letters count too.
_MONTHS = (
    "january janvier januar enero janeiro gennaio januari январь января січня stycznia ocak",
    "february février februar febrero fevereiro febbraio februari февраль февраля лютого lutego"
    " şubat",
    "march mars märz marzo março maart mrt март марта березня marca mart maret",
    "april avril abril aprile апрель апреля квітня kwietnia nisan",
    "may mai mayo maio maggio mei май мая травня maja mayıs",
    "june juin juni junio junho giugno июнь июня червня czerwca haziran",
    "july juillet juli julio julho luglio июль июля липня lipca temmuz",
    "august août agosto augustus август августа серпня sierpnia ağustos agustus",
    "september septembre septiembre setembro settembre сентябрь сентября вересня września eylül",
    "october octobre oktober octubre outubro ottobre октябрь октября жовтня października ekim",
    "november novembre noviembre novembro ноябрь ноября листопада listopada kasım",
    "december décembre dezember diciembre dezembro dicembre декабрь декабря грудня grudnia"
    " aralık desember",
)
_WEEKDAYS = (
    "monday lundi montag lunes segunda-feira lunedì maandag понедельник понеділок poniedziałek"
    " pazartesi senin",
    "tuesday mardi dienstag martes terça-feira martedì dinsdag вторник вівторок wtorek salı selasa",
    "wednesday mercredi mittwoch miércoles quarta-feira mercoledì woensdag среда середа środa"
    " çarşamba rabu",
    "thursday jeudi donnerstag jueves quinta-feira giovedì donderdag четверг четвер czwartek"
    " perşembe kamis",
    "friday vendredi freitag viernes sexta-feira venerdì vrijdag пятница п'ятниця piątek cuma"
    " jumat",
    "saturday samedi samstag sábado sabato zaterdag суббота субота sobota cumartesi sabtu",
    "sunday dimanche sonntag domingo domenica zondag воскресенье неділя niedziela pazar minggu",
)
_EAST_ASIAN_WEEKDAY = (
    r"(?:星期|周|週)[一二三四五六日天]|[月火水木金土日]曜日|[월화수목금토일]요일"
    r"|[(（][月火水木金土日월화수목금토일][)）]"
)

_MARK = "\0"
_NEAR_DAYS = 2
# A time of day may be this much behind the clock, in a zone that is off by these minutes.
_LAG_MINUTES, _ZONE_MINUTES = 5, (0, 30, 45)
_PERIOD = r"(?:上午|下午|中午|早上|晚上|凌晨|午前|午後|오전|오후)\s?"
_AM_PM = r"\s?[ap]\.?m\b\.?"
_ZONE = r"(?:\s?(?:z\b|(?:utc|gmt)?[+-]\d\d:?\d\d|utc\b|(?-i:[A-Z]{1,3}T)\b))?"
_HOUR = rf"(?:{_PERIOD})?(?<![\d:])[012]?\d"
_TIME = re.compile(
    rf"{_HOUR}(?:[:h]([0-5]\d)(?::\d\d(?:[.,]\d{{1,9}})?)?(?:{_AM_PM})?"
    rf"|[点时時시]\s?(\d\d?)[分분](?:\s?\d\d?[秒초])?){_ZONE}(?!\d)",
    re.IGNORECASE,
)
_UNIX = re.compile(r"(?<![\w.])(\d{10})(?:\d{3}|\.\d{1,9})?(?!\w)", re.ASCII)
# What may stand between the parts of one timestamp.
_JOINT = re.compile(
    r"[\s,()（），]*(?:(?:t|at|à|um|den|a las|às|alle|om|в|г\.)[\s,]*)?", re.IGNORECASE
)

Span = tuple[int, int]


def masked(text: str) -> str:
    """The text with a mark for each weekday and each whole hour, which are never far from now."""
    return _recurring()[0].sub(_MARK, text)


def current(text: str, now: float) -> list[Span]:
    """Each timestamp near `now` in a `masked` text. Parts that adjoin are one timestamp."""
    clock = datetime.fromtimestamp(now, UTC)
    found = [(*match.span(), True) for match in _dates(clock.date()).finditer(text)]
    found += [(*match.span(), False) for match in _recurring()[1].finditer(text)]
    found += [(*match.span(), _is_now(match, clock)) for match in _TIME.finditer(text)]
    found += [
        (*match.span(), True)
        for match in _UNIX.finditer(text)
        if abs(int(match[1]) - now) < _NEAR_DAYS * 86400
    ]
    # A part that is no evidence alone, such as "Sun", counts only beside one that is.
    stamps: list[tuple[int, int, bool]] = []
    for start, stop, is_near in sorted(found):
        if stamps and (start <= stamps[-1][1] or _JOINT.fullmatch(text, stamps[-1][1], start)):
            start, end, was_near = stamps.pop()
            stop, is_near = max(stop, end), is_near or was_near
        stamps.append((start, stop, is_near))
    return [(start, stop) for start, stop, is_near in stamps if is_near]


def _is_now(time: re.Match[str], clock: datetime) -> bool:
    """The client's zone is unknown, so only the minutes can be checked."""
    minute = int(time[1] or time[2])
    lags = ((clock.minute + zone - minute + 1) % 60 for zone in _ZONE_MINUTES)
    return min(lags) <= _LAG_MINUTES + 1


@cache
def _recurring() -> tuple[re.Pattern[str], re.Pattern[str]]:
    """What `masked` marks; and the mark, a weekday's abbreviation or a year, as `date` prints."""
    names = " ".join(_WEEKDAYS).split()
    hour = rf"{_HOUR}(?:{_AM_PM}|[点时時시](?!\s?\d)){_ZONE}"
    whole = rf"\b{_any(names)}\b|{_EAST_ASIAN_WEEKDAY}|{hour}"
    short = _any(name[:n] for name in names for n in (3, 4, 5))
    short = rf"{_MARK}|\b{short}\b\.?|\b{_any(name[:2] for name in names)}\.|\b20\d\d\b\.?"
    return re.compile(whole, re.IGNORECASE), re.compile(short, re.IGNORECASE)


@lru_cache(maxsize=4)
def _dates(today: date) -> re.Pattern[str]:
    days = [today + timedelta(n) for n in range(-_NEAR_DAYS, _NEAR_DAYS + 1)]
    forms = "|".join(form for day in days for form in _forms(day))
    east_asian = "|".join(map(_east_asian_form, days))
    return re.compile(rf"(?<![\da-z])(?:{forms})(?![-/.]?\d)|{east_asian}", re.IGNORECASE)


def _forms(day: date) -> Iterator[str]:
    d, m, year = f"0?{day.day}", f"0?{day.month}", day.year
    names = _MONTHS[day.month - 1].split()
    month = _any(name[:n] for name in names for n in (3, 4, None)) + r"\b\.?"
    nth = rf"{d}(?:st|nd|rd|th|er|º|\.)?"
    # Another year makes it another date, such as a birthday.
    this_year = rf"(?:,?[ -](?:del? )?{year}|(?!,?[ -](?:del? )?\d{{4}}))"
    yield rf"{year}[-/.] ?{m}[-/.] ?{d}"
    yield rf"(?<![-/.])(?:{d}[-/.]{m}|{m}[-/.]{d})[-/.](?:{year}|{year % 100:02})"
    yield rf"{day:%Y%m%d}(?:[t_-]?\d{{6}}z?)?"
    yield rf"{nth}[ -](?:of |de )?{month}(?!\.){this_year}"
    yield rf"{month} {{1,2}}{nth}(?![\da-z]){this_year}"
    yield rf"(?<!\d )(?<!\d[.a-z] )(?<!\d[a-z]{{2}} )(?<!\d (?:of|de) ){month} (?:de )?{year}"


def _east_asian_form(day: date) -> str:
    year = rf"(?:{day.year}\s?[年년]\s?|(?<![\d年년])(?<![年년]\s))"
    return rf"{year}0?{day.month}\s?[月월]\s?0?{day.day}\s?[日号일]"


def _any(names: Iterable[str]) -> str:
    longest_first = sorted(set(names), key=lambda name: (-len(name), name))
    return f"(?:{'|'.join(map(re.escape, longest_first))})"
