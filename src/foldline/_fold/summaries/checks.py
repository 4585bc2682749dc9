"""Accept a model's words only as far as the originals bear them out."""

import re
from collections.abc import Sequence

from foldline._base import tokenizer
from foldline._fold.summaries import Rejected
from foldline._fold.summaries.prompts import CARD_SECTIONS, SECTIONS
from foldline._fold.summaries.source import BULLET, WORD, Source

_DRAFTS = "think|thinking|thought|reasoning|analysis|draft|scratchpad"
_DRAFT = re.compile(rf"<({_DRAFTS})>.*?(?:</\1>|\Z)", re.IGNORECASE | re.DOTALL)
_DRAFT_END = re.compile(rf"</(?:{_DRAFTS})>", re.IGNORECASE)
_WRAPPER = re.compile(r"</?summary>|\A\s*```\w*\n|\n```\s*\Z", re.IGNORECASE)
_CALL = re.compile(
    r"<\W{0,3}(?:tool[_▁ ]?(?:calls?|use)|function(?:_calls?)?|invoke|python_tag|DSML)(?![a-z])"
    r"|\[TOOL_CALLS\]|^[^\w\n]*\[call\] |\bto=functions\."
    r"|\{\s*\"(?:name|tool)\"\s*:\s*\"[^\"]*\"\s*,\s*\"(?:arguments|parameters|input|args)\"",
    re.IGNORECASE | re.MULTILINE,
)
_NOTHING = re.compile(
    r"\W*+(?:none|n/?a|nothing|无|無|没有|なし|없음)?(?: (?:given|stated|specified|yet))?\W*",
    re.IGNORECASE,
)
# Among constraints, and without quotation marks, this says that the model found none.
_NO_RULES = re.compile(
    r"\W*+(?:(?:none|no|there (?:are|were) no|the user (?:gave no|did not))\b"
    r"|[暂暫]?[无無]|[没沒]有|(?:用户)?未)",
    re.IGNORECASE,
)
_SUBHEADING = re.compile(r"#+\s")
# The other ways in which models write the headings.
_ALIASES = {
    "Goal": "goals|目标|目標",
    "Constraints": "constraint|约束|約束|限制",
    "Decisions": "decision|决定|決定|决策",
    "Key facts": "关键事实|關鍵事實",
    "Files and artefacts": "files (?:and|&) art[ei]facts|files|文件[与和]产物",
    "Current state": "当前状态|當前狀態",
    "Open work and next step": "open work (?:and|&) next steps?|open work|next steps?|下一步",
}
_QUOTED = re.compile(r'[^"“「『]*+["“「『](.+)["”」』]')
# Between two quotations on one line, or in place of the middle of one.
_GAP = re.compile(r'["”」』][^"“”「」『』]{0,12}["“「『]|\.{3}|…')
_STEP = re.compile(r"\W*(m\d+)\W+(\w.*)")


def without_drafts(text: str) -> str:
    """A template may open the thinking itself, and then only its end is in the reply."""
    return _WRAPPER.sub("", _DRAFT_END.split(_DRAFT.sub("", text))[-1].strip()).strip()


def summary(text: str, source: Source, read: int, *, own_prompt: bool) -> str:
    """The summary in one layout. `read` is the tokens of what the model was given to shorten."""
    _check_shape(text, read)
    opening, sections = _sections(text, SECTIONS)
    if not own_prompt:
        sections = {n: [s for s in sections[n] if not _SUBHEADING.match(s)] for n in sections}
    if not own_prompt and (missing := [name for name in SECTIONS if name not in sections]):
        raise Rejected("it lacks some of the seven sections", ", ".join(missing))
    if "Constraints" in sections:
        lines = dict.fromkeys(sections["Constraints"])
        found = (each for line in lines for each in _quotations(line, source))
        sections["Constraints"] = list(dict.fromkeys(found))
    # Under the built-in prompt, what precedes the first heading is chatter.
    kept = opening if own_prompt else []
    said = [*kept, *(line for lines in sections.values() for line in lines)]
    if not said:
        raise Rejected("it is empty")
    quoted = set(sections.get("Constraints", []))
    # The headings that an own prompt asks for are not in the source.
    unchecked = quoted | set(filter(_SUBHEADING.match, said))
    source.check_facts("\n".join(line for line in said if line not in unchecked))
    for name in filter(sections.__contains__, SECTIONS):
        kept += [f"{name}:", *(f"- {line}" for line in sections[name] or ["none"])]
    return "\n".join(kept)


def card(text: str, source: Source, read: int) -> str:
    _check_shape(text, read)
    _, sections = _sections(text, CARD_SECTIONS)
    if not sections.get("Conclusion"):
        raise Rejected("it has no conclusion")
    source.check_facts("\n".join(line for lines in sections.values() for line in lines))
    return "\n".join(f"{n}: {' '.join(sections[n])}" for n in CARD_SECTIONS if sections.get(n))


def steps(text: str, sources: dict[str, Source], read: int) -> str:
    """The lines that their own rounds bear out. Each stands alone, so one flaw costs one line."""
    _check_shape(text, read)
    lines, flaw = {}, Rejected("it has no line for any step")
    for match in filter(None, map(_STEP.fullmatch, text.splitlines())):
        if source := sources.get(match[1]):
            try:
                source.check_facts(match[2])
                lines[match[1]] = match[2].strip("` ")
            except Rejected as error:
                flaw = error
    if not lines:
        raise flaw
    return "\n".join(f"{name} {lines[name]}" for name in sources if name in lines)


def _check_shape(text: str, read: int) -> None:
    if not WORD.search(text):
        raise Rejected("it is empty")
    if _CALL.search(text):
        raise Rejected("it is shaped like a tool call")
    if not tokenizer.fits(text, read - 1):
        raise Rejected("it is no shorter than its source")


def _sections(text: str, names: Sequence[str]) -> tuple[list[str], dict[str, list[str]]]:
    """The lines before any heading, and those under each. Of two drafts, the last counts."""
    headings = {
        name: re.compile(
            rf"[#*_\s\d.)-]*(?:{name}|{_ALIASES.get(name, name)})[*_\s]*+"
            r"(?:[(（][^()（）]{1,40}[)）][*_\s]*+)?(?:[:：][*_\s]*(.*))?",
            re.IGNORECASE,
        )
        for name in names
    }
    opening: list[str] = []
    sections: dict[str, list[str]] = {}
    lines, in_bullets = opening, False
    for line in text.splitlines():
        found = ((name, match) for name in names if (match := headings[name].fullmatch(line)))
        name, match = next(found, ("", None))
        bullet = line.lstrip().startswith(("- ", "* "))
        if match and not sections:
            in_bullets = bullet
        # "- Files: ..." is a line of its section, unless the headings are bullets too.
        if match and (not bullet or (in_bullets and not (name in sections and match[1]))):
            # "Next steps" under "Open work" goes on with it.
            if sections.get(name) is not lines:
                sections[name] = lines = []
            line = match[1] or ""
        if not _NOTHING.fullmatch(line := BULLET.sub("", line).strip()):
            lines.append(line)
    return opening, sections


def _quotations(line: str, source: Source) -> list[str]:
    """The quotations alone: a gloss beside them could turn their sense."""
    quoted = match[1] if (match := _QUOTED.match(line)) else line
    if sentence := source.sentence_with(quoted):
        return [f'"{sentence}"']
    if not match and _NO_RULES.match(line):
        return []
    found = [source.sentence_with(part) for part in _GAP.split(quoted, 8) if WORD.search(part)]
    if not found or None in found:
        raise Rejected("a constraint is not a quotation of the user", quoted)
    return [f'"{sentence}"' for sentence in found]
