"""What a story can be made of: each message and step as a passage, split into sentences."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Literal, NamedTuple

from foldline._base import cache, tokenizer, words
from foldline._base.markup import one_line
from foldline._fold.activity.digests import DECLINED, failure_lines
from foldline._fold.activity.record import Step
from foldline._fold.brief import cues

# "reply" ends a turn, and "aside" is said between calls. A step has a "call" or "written" text,
# and a "result".
Kind = Literal[
    "user", "plan", "handover", "reply", "aside", "report", "step", "call", "written", "result"
]

# Of a longer text only the ends are read. The rest is still there for `recall`.
_READ: dict[Kind, int] = {"user": 60_000, "plan": 30_000, "handover": 30_000}
_READ_OTHERWISE = 12_000
_SENTENCE = re.compile(
    r"(?<![^\n])\|[^\n]{0,400}\|(?![^\n])"  # A table's row stays whole.
    r"|\S(?:[^\n]{0,399}?(?:[。！？]|(?<=[^\s.]{2})[.!?][\"”')]?(?= +[^a-z\s])|(?=\n|\Z))"
    r"|[^\n]{200,399}(?= )|[^\n]{0,399})"
)
_HEADING = re.compile(r"#{1,6} |.{1,90}[:：]$")
_LAYOUT = re.compile(r"\*\*(?=\S)|(?<=\S)\*\*|^[ \t]*+(?:[-=|:─ ]{3,}|```\w*)$|\x1b\[[\d;]*m", re.M)
_SPACES = re.compile(r"[ \t]+")
_PROSE = re.compile(r"(?<![^\W\d])(?:[^\W\d]{2,}+\W{1,4}){5}|[\u4e00-\u9fff]{6}")
_COMMENT_OR_DEFINITION = re.compile(
    r"\s*(?://|#|/?\*|--|\"\"\"|(?:export |pub |async )*(?:def|fn|func|function|class|const) )"
)
_ENVELOPE = re.compile(
    r"^<(?:task-id|tool-use-id|output-file|usage)>.*$|</?(?:task-notification|result|summary)>"
    r'|^\{"type":"(?:idle_notification|shutdown_approved|teammate_terminated).*$'
    r"|</?teammate-message[^>]*>|^agentId: .*$|^Co-Authored-By: .*$",
    re.MULTILINE,
)
_LEAD = 110
_FIRST_LINES, _LAST_LINES, _WRITTEN_LINES, _LINE_WIDTH = 8, 10, 24, 240


class Sentence(NamedTuple):
    # Its place in the passage's text.
    start: int
    stop: int
    tokens: int
    terms: frozenset[str]
    # The names of the ranker's features that it has.
    signs: tuple[str, ...]
    # The heading or the call that it makes no sense without, by its index; or -1.
    parent: int


class Split(NamedTuple):
    text: str
    sentences: tuple[Sentence, ...]


class Passage(NamedTuple):
    kind: Kind
    at: int
    handle: str
    text: str
    sentences: tuple[Sentence, ...]

    def sentence(self, index: int) -> str:
        return self.text[self.sentences[index].start : self.sentences[index].stop]

    def write(self, chosen: list[int], gap: str) -> str:
        """Neighbouring sentences keep what stood between them. `gap` marks what is left out."""
        pieces: list[str] = []
        last = -1
        for index in sorted(chosen):
            start, stop = self.sentences[index][:2]
            if index != last + 1:
                opens_line = self.text[start - 1] == "\n"
                pieces.append(
                    f"{gap.rstrip()}\n"
                    if opens_line and pieces
                    else gap
                    if pieces
                    else gap.lstrip()
                )
            elif pieces:
                start = self.sentences[last].stop
            pieces.append(self.text[start:stop])
            last = index
        return "".join(pieces) + gap.rstrip() * (last < len(self.sentences) - 1)


@cache.by_text(14)
def of_text(text: str, kind: Kind) -> Split:
    most = _READ.get(kind, _READ_OTHERWISE)
    if len(text) > most:
        text = f"{text[: most * 2 // 3]}\n[…]\n{text[-most // 3 :]}"
    return _split([(kind, text if kind == "user" else _tidy(text))])


def of_step(step: Step) -> Split:
    """The step's digest, then what its call and its result say."""
    _, done, digest = step
    tool = "$" if digest.kind == "shell" else one_line(done.tool, 40)
    lead = f"{tool} {one_line(digest.asked, _LEAD)}"
    pieces: list[tuple[Kind, str]] = []
    if digest.own:
        return _split([("step", f"{lead} -> {digest.outcome}")], ("own digest",))
    if digest.kind == "edit" and not done.failed:
        pieces = [("written", "\n".join(_written(step)))]
    elif digest.kind in ("shell", "text", "json", "web") and not _only_reads(step):
        said = done.argument("prompt", "message", "body", "description")
        if done.command:
            # What the lead leaves out of a command may be a commit's or a pull request's text.
            said = done.command.partition(
                one_line(digest.asked, _LEAD)[:-2].rpartition(" ")[0] or "\n"
            )[2]
        prose = [line for line in said[:6000].split("\n") if _PROSE.search(line)]
        pieces = [
            ("call", "\n".join(line for line in prose[:_WRITTEN_LINES] if line.strip() not in lead))
        ]
        # A subagent or a fetched page answers in prose.
        is_markup = done.output.lstrip().startswith(("<!", "<html", "<?xml"))
        if done.argument("prompt", "task_id", "url") and not done.failed and not is_markup:
            pieces.append(("report", done.output[:_READ_OTHERWISE]))
        elif digest.outcome != DECLINED and not is_markup:
            pieces.append(("result", _telling_lines(done.output)))
    tidied = [(kind, _tidy(text)) for kind, text in pieces]
    # An outcome that is only the result's first line leaves the choice of lines to the ranker.
    if tidied[1:] and (
        tidied[-1][0] == "report" or (digest.outcome.endswith("…") and not done.failed)
    ):
        lead += " ->"
    else:
        lead += f" -> {_tidy(digest.outcome)}"
        tidied = [(kind, _without(text, digest.outcome)) for kind, text in tidied]
    signs = (f"step {digest.kind}", *cues.of_command(done.command), *["failed"] * done.failed)
    return _split([("step", lead), *tidied], signs)


def _only_reads(step: Step) -> bool:
    return any(effect.kind == "read" for effect in step.digest.effects)


def _without(text: str, outcome: str) -> str:
    lines = (line for line in text.split("\n") if line.strip("= ") not in outcome)
    return "\n".join(line for line in lines if not line.startswith("Exit code "))


def _written(step: Step) -> list[str]:
    """The new lines of an edit that say what it is for: comments, prose and definitions."""
    found: list[str] = []
    for effect in step.digest.effects:
        is_prose = effect.path.endswith((".md", ".mdx", ".rst", ".txt"))
        lines = [x for x in effect.text[:_READ_OTHERWISE].split("\n") if x not in effect.old]
        telling = _PROSE.search if is_prose else _COMMENT_OR_DEFINITION.match
        found += lines if len(lines) <= 3 else filter(telling, lines)
    return [line[:_LINE_WIDTH] for line in found[:_WRITTEN_LINES] if len(line.strip()) > 15]


def _telling_lines(output: str) -> str:
    """The first and last lines of a result, and those between that report a failure."""
    lines = [line for line in output[:3000].split("\n") if line.strip()]
    if len(output) > 3000 or len(lines) > _FIRST_LINES + _LAST_LINES:
        last = [line for line in output[-3000:].split("\n")[1:] if line.strip()][-_LAST_LINES:]
        lines = [*lines[:_FIRST_LINES], "…", *failure_lines(output[:-200], 4), "…", *last]
    kept = {line if line != "…" else at: line for at, line in enumerate(lines)}
    return "\n".join(one_line(line, _LINE_WIDTH) for line, _ in groupby(kept.values())).rstrip(
        "\n…"
    )


def _tidy(text: str) -> str:
    """Without emphasis, rules, padding and blank lines, which cost tokens and say nothing."""
    lines = _SPACES.sub(" ", _LAYOUT.sub("", _ENVELOPE.sub("", text))).split("\n")
    return "\n".join(filter(None, map(str.strip, lines)))


def _split(pieces: list[tuple[Kind, str]], shared: tuple[str, ...] = ()) -> Split:
    text = "\n".join(piece for _, piece in pieces if piece)
    found = list(_places([each for each in pieces if each[1]]))
    sizes = tokenizer.count_each([text[start:stop] for _, start, stop, _ in found])
    sentences, heading = [], -1
    for at, ((kind, start, stop, place), tokens) in enumerate(zip(found, sizes, strict=True)):
        own = text[start:stop]
        opens_line = text[start - 1 : start] in ("", "\n")
        is_heading = opens_line and text[stop : stop + 1] == "\n" and _HEADING.match(own)
        # A list's lead-in holds as far as the list goes.
        if heading >= 0 and text[found[heading][1]] != "#" and opens_line:
            heading = heading if cues.is_listed(own) else -1
        parent = 0 if shared and at else -1 if is_heading else heading
        signs = (kind, *place, *shared, *cues.of_sentence(own, tokens))
        signs += ("heading",) * bool(is_heading) + ("mid-line",) * (not opens_line)
        terms = frozenset(words.subjects(own))
        sentences.append(Sentence(start, stop, tokens + 1, terms, signs, parent))
        heading = at if is_heading else heading
    return Split(text, tuple(sentences))


def _places(pieces: list[tuple[Kind, str]]) -> Iterator[tuple[Kind, int, int, tuple[str, ...]]]:
    """Each sentence's kind, start and stop, and the signs of where it stands in its piece."""
    offset = 0
    for kind, text in pieces:
        spans = [(0, len(text))] if kind == "step" else [m.span() for m in _SENTENCE.finditer(text)]
        size = "of few" if len(spans) <= 3 else "of many" if len(spans) > 25 else "of some"
        for at, (start, stop) in enumerate(spans):
            ends = ("first",) * (at == 0) + ("second",) * (at == 1)
            ends += ("last",) * (at == len(spans) - 1)
            yield kind, offset + start, offset + stop, (size, *ends)
        offset += len(text) + 1
