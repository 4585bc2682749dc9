"""Keep the lines of a model's notes that the originals bear out, and drop the others."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from foldline._base import tokenizer
from foldline._fold.summaries import claims
from foldline._fold.summaries.source import BULLET, WORD, Source
from foldline._fold.summaries.types import Rejected

# A model that fails on more of its lines than this is not trusted with the rest.
_MOST_DROPPED = 1 / 3

_DRAFTS = "think|thinking|thought|reasoning|analysis|draft|scratchpad"
_DRAFT = re.compile(rf"<({_DRAFTS})>.*?(?:</\1>|\Z)", re.IGNORECASE | re.DOTALL)
_DRAFT_END = re.compile(rf"</(?:{_DRAFTS})>", re.IGNORECASE)
_WRAPPER = re.compile(r"</?summary>|\A\s*```\w*\n|\n```\s*\Z", re.IGNORECASE)
_CALL = re.compile(
    r"(?<!`)<\W{0,3}(?:tool[_▁ ]?(?:calls?|use)|function(?:_calls?)?|invoke|python_tag|DSML)"
    r"(?![a-z_])"
    r"|\[TOOL_CALLS\]|^[^\w\n]*\[call\] |\bto=functions\."
    r"|^\s?\{\s*\"(?:name|tool)\"\s*:\s*\"[^\"]*\"\s*,\s*\"(?:arguments|parameters|input|args)\"",
    re.IGNORECASE | re.MULTILINE,
)
_NOTHING = re.compile(
    r"\W*+(?:none|n/?a|nothing|无|無|没有|なし|없음)?(?: (?:given|stated|specified|yet))?\W*",
    re.IGNORECASE,
)
# Among constraints, and without quotation marks, this says that the model found none.
_NO_RULES = re.compile(
    r"\W*+(?:(?:none|no|there (?:are|were) no|the user (?:gave no|did not))\b"
    r"|[暂暫]?[无無]|[没沒]有|(?:用户)?未)[^\"“「『]*",
    re.IGNORECASE,
)
# The headings of the prompt, and the other ways in which models write them.
_SECTIONS = {
    "Requests": "requests?|goals?|(?:(?:primary )?request and )?intent|请求|請求|目标|目標",
    "Constraints": "constraints?|(?:user )?rules|约束|約束|限制",
    "Decisions": "decisions?|决定|決定|决策|決策",
    "Findings": "findings?|key facts|发现|發現|关键事实|關鍵事實",
    "Details": "details|files(?: (?:and|&) art[ei]facts)?|细节|細節|文件[与和]产物",
    "Current state": "(?:current )?state|current work|当前状态|當前狀態",
    "Open work": "open work(?: (?:and|&) next steps?)?|next steps?|pending tasks|下一步",
}
_SECTION = re.compile(
    rf"[#*_\s\d.)-]*+(?:{'|'.join(f'({names})' for names in _SECTIONS.values())})[*_\s]*+"
    r"(?:[(（][^()（）]{1,40}[)）][*_\s]*+)?(?:[:：][*_\s]*(?P<rest>.*))?",
    re.IGNORECASE,
)
_NAMES_A_SECTION = re.compile(rf"\b(?:{'|'.join(_SECTIONS.values())})\b", re.IGNORECASE)
_OTHER_HEADING = re.compile(r"#{1,6}\s+(?:\d{1,2}[.)]\s+)?(.+)|\d{1,2}\.\s+([^.:`]{1,40}):\s*")
_FENCE = re.compile(r"\s*```")


class _Line(NamedTuple):
    heading: str
    indent: int
    text: str


def without_drafts(text: str) -> str:
    """A template may open the thinking itself, and then only its end is in the reply."""
    return _WRAPPER.sub("", _DRAFT_END.split(_DRAFT.sub("", text))[-1].strip()).strip()


def summary(text: str, source: Source, read: int, *, own_prompt: bool) -> str:
    """The supported lines, in one layout. `read` is the tokens that the model had to shorten."""
    _check_shape(text, read)
    lines = list(_lines(text))
    if not own_prompt:
        # A model that went on with the conversation writes no such headings.
        headings = {line.heading for line in lines} - {""}
        if len(headings) < 2 or not any(map(_NAMES_A_SECTION.search, headings)):
            raise Rejected("it lacks the headings that were asked for")
        # What precedes the first heading is chatter.
        lines = [line for line in lines if line.heading]
    said = [line for line in dict.fromkeys(lines) if not _says_nothing(line)]
    kept, flaws = _supported(said, source)
    if len(flaws) > _MOST_DROPPED * len(said):
        raise flaws[0]
    if not kept:
        raise Rejected("it is empty")
    return "\n".join(_laid_out(kept, source))


def _check_shape(text: str, read: int) -> None:
    if not WORD.search(text):
        raise Rejected("it is empty")
    if _CALL.search(text):
        raise Rejected("it is shaped like a tool call")
    if not tokenizer.fits(text, read - 1):
        raise Rejected("it is no shorter than its source")


def _lines(text: str) -> Iterator[_Line]:
    """Each line with its heading. A heading's own line has what follows its colon, if anything."""
    heading, bulleted, in_code = "", False, False
    for line in text.splitlines():
        if _FENCE.match(line):
            in_code = not in_code
            continue
        bullet, indent = line.lstrip().startswith(("- ", "* ")), len(line) - len(line.lstrip())
        known = None if in_code else _SECTION.fullmatch(line)
        if known and not heading:
            bulleted = bullet
        # "- Files: ..." is a line of its section, unless the headings are bullets too.
        if known and not (heading and indent) and (bulleted or not bullet):
            heading = next(name for at, name in enumerate(_SECTIONS, 1) if known[at])
            line, indent = known["rest"] or "", 0
        elif not in_code and (other := _OTHER_HEADING.fullmatch(line)):
            name = (other[1] or other[2]).strip("*_:： ")
            # A subheading must not take rules out of the stricter check.
            heading, line = heading if heading == "Constraints" and "###" in line else name, ""
        yield _Line(heading, indent, BULLET.sub("", line).strip())


def _says_nothing(line: _Line) -> bool:
    no_rules = line.heading == "Constraints" and _NO_RULES.fullmatch(line.text)
    return bool(no_rules or _NOTHING.fullmatch(line.text))


def _supported(lines: list[_Line], source: Source) -> tuple[list[_Line], list[Rejected]]:
    kept, flaws, dropped = [], [], None
    for line in lines:
        # A nested line would seem to belong to the line before the dropped one.
        if dropped and line.heading == dropped.heading and line.indent > dropped.indent:
            continue
        dropped = None
        try:
            if line.heading == "Constraints":
                rules = claims.quoted_rules(line.text, source)
                kept += [line._replace(indent=0, text=rule) for rule in rules]
            else:
                source.check_facts(line.text)
                claims.check(line.text, source)
                kept.append(line)
        except Rejected as flaw:
            flaws.append(flaw)
            dropped = line
    return list(dict.fromkeys(kept)), flaws


def _laid_out(lines: list[_Line], source: Source) -> Iterator[str]:
    heading, margin = "", 0
    for line in lines:
        if line.heading != heading:
            heading, margin = line.heading, line.indent
            yield f"{_checked_heading(heading, source)}:"
        nesting = "  " * (line.indent > margin)
        yield f"{nesting}- {line.text}" if heading else line.text


def _checked_heading(heading: str, source: Source) -> str:
    try:
        if heading not in _SECTIONS:
            source.check_facts(heading)
            claims.check(heading, source)
    except Rejected:
        return "Also"
    return heading
