"""Check what a line of notes quotes, and the rules that it states."""

import re

from foldline._base import words
from foldline._fold.summaries.source import WORD, Source, letters
from foldline._fold.summaries.types import Rejected

_QUOTED = re.compile(r'[^"“「『]*+["“「『](.+)["”」』]')
# Between two quotations on one line, or in place of the middle of one.
_GAP = re.compile(r'["”」』][^"“”「」『』]{0,12}["“「『]|\.{3}|…')
_QUOTATION = re.compile(r'`[^`]*+`|(?<!\w)"(\S[^"]*+)"|“([^“”]*+)”|「([^「」]*+)」')
_OMISSION = re.compile(r"\.{3}|…|\[[^\[\]]{0,60}\]")
# Shorter text in quotation marks is usually a label, and no quotation.
_LEAST_WORDS = 4
_USER = r"(?:\buser\b|\bthey\b|用户|用戶|使用者)"
_USER_SAYS = re.compile(
    rf"{_USER}(?:'s)?\W{{0,3}}(?:\w+ )?(?:said|says|wrote|asked|told \w+|insist\w*|requir\w+|"
    r"instruct\w+|rule|说|說|要求)\W{0,4}\Z",
    re.IGNORECASE,
)

_CLAUSE_END = re.compile(r"[.!?;](?:\s|\Z)|[。！？；\n]")
_FORBIDS = (
    r"never|do not|don't|must not|mustn't|not to|forb[ia]d\w*|不允许|不要|不得|禁止|不准|不能|不可"
)
_NEGATION = re.compile(
    rf"{_FORBIDS}|n['’]t\b|\b(?:no|not|dont|without|avoid|stop|instead|skip|leave)\b|[不别別没沒勿]",
    re.IGNORECASE,
)
# "Never used" reports a fact, where "Never use" gives an order.
_ORDER = re.compile(
    r"(?:\A|[:：]\s?|\buser, )\W{0,4}(?:from now on,? )?"
    r"(?:(?:you|we|the assistant) (?:must|should)\b"
    r"|must\b|avoid\b|(?:remember|make sure|be sure) to\b|it is (?=forbidden|not allowed)"
    r"|(?:the assistant )?was (?:told|instructed)\b"
    r"|(?:never|always|do not|don't)\b(?! \w+(?:ed|[^s]s)\b| (?:ran|got|been)\b)"
    r"|不要|不得|禁止|必须|必須|务必|務必|一律)(?P<rule>.+)",
    re.IGNORECASE,
)
_USERS_RULE = re.compile(
    rf"{_USER}(?:'s)?\W{{0,3}}(?:\w+ ){{0,2}}?(?:"
    r"(?:said|says|asked|wants?|told|prefers?|要求|说|說|希望)"
    rf"(?=.{{0,60}}?(?:{_FORBIDS}|always|must|every|必须|必須|一律))"
    r"|requires?\b|insist\w*|demand\w*|(?=forb[ia]d|禁止|不允许)|(?:does not|doesn't) want|rule\b|"
    r"规定|規定)(?P<rule>.+)",
    re.IGNORECASE,
)
_LONGEST_RULE = 200
_RULE_WORDS = frozenset(
    words.terms("never always must should every forbids forbade forbidden assistant")
)


def quoted_rules(line: str, source: Source) -> list[str]:
    """The user's whole sentences that a line quotes. A gloss beside them could turn their sense."""
    quoted = match[1] if (match := _QUOTED.match(line)) else line
    if sentence := source.sentence_with(quoted):
        return [f'"{sentence}"']
    found = [source.sentence_with(part) for part in _GAP.split(quoted, 8) if WORD.search(part)]
    if not found or None in found:
        raise Rejected("a constraint is not a quotation of the user", quoted)
    return [f'"{sentence}"' for sentence in found]


def check(line: str, source: Source) -> None:
    """Raises if a line holds a quotation or a rule that nobody gave."""
    for match in _QUOTATION.finditer(line):
        if quoted := match[1] or match[2] or match[3]:
            by_user = _USER_SAYS.search(line[max(match.start() - 40, 0) : match.start()])
            _check_quotation(quoted, bool(by_user), source)
    for clause in _CLAUSE_END.split(line):
        if stated := _USERS_RULE.search(clause):
            _check_rule(stated, source.users_sentences)
        elif stated := _ORDER.search(clause):
            _check_rule(stated, source.spoken_sentences)


def _check_quotation(quoted: str, by_user: bool, source: Source) -> None:
    for part in _OMISSION.split(quoted):
        if by_user and letters(part) and not source.sentence_with(part):
            raise Rejected("it gives the user words that are not theirs", part)
        runs = WORD.findall(part)
        length = sum(len(run) // 2 if words.is_unspaced(run) else 1 for run in runs)
        if length >= _LEAST_WORDS and not source.has_words(part):
            raise Rejected("it has a quotation that is not in the source", part)


def _check_rule(stated: re.Match[str], sentences: list[str]) -> None:
    """A rule may be reworded, but one sentence must have most of its words and agree in sense."""
    # What follows is usually the rule's reason.
    rule = re.split(r"[:(（，]|, | because | since | so ", stated["rule"].lstrip(':：,*" '))[0]
    wanted = set(words.subjects(rule[:_LONGEST_RULE])) - _RULE_WORDS
    lead = stated.string[stated.start() : stated.start("rule")]
    forbids = bool(_NEGATION.search(f"{lead} {rule}"))
    for sentence in sentences if wanted else ():
        if _has_together(words.terms(sentence), wanted) and forbids == bool(
            _NEGATION.search(sentence)
        ):
            return
    if wanted:
        raise Rejected("it states a rule that nobody gave", stated[0])


def _has_together(terms: list[str], wanted: set[str]) -> bool:
    """Whether over two thirds of the wanted terms stand close to each other."""
    width = len(wanted) * 3 // 2 + 1
    starts = (at for at, term in enumerate(terms) if term in wanted)
    return any(
        len(wanted.intersection(terms[at : at + width])) * 3 > len(wanted) * 2 for at in starts
    )
