"""Update the memory from a transcript: a model proposes edits, and code checks each one."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from foldline._base import tokenizer
from foldline._base.credentials import has_secret
from foldline._base.errors import FoldlineError
from foldline._base.history import Message, handle
from foldline._base.jsonutil import Json, as_dict, as_dicts, as_text, strings
from foldline._base.markup import fence
from foldline._engine.background.memory.evidence import cited, users_own_words
from foldline._engine.background.model import Model, answer_tokens, room_for, shrinking
from foldline._engine.background.work import Span
from foldline._fold import voices
from foldline._fold.summaries import prompts, record
from foldline._fold.summaries.source import Source as Originals
from foldline._fold.summaries.source import letters
from foldline._fold.summaries.types import Rejected
from foldline.memory import Source, _folder, _pinned, _search, _text
from foldline.memory._files import MemoryFiles
from foldline.memory._records import Change

_INSTRUCTION = """\
Before it came the assistant's memory, which later conversations will read. Bring the memory up \
to date: add lasting facts, decisions and lessons that it lacks, each to the file on its subject, \
and correct what the record shows to be wrong. Leave out passing states and any key or password. \
Copy names and numbers exactly, and write in the user's language. Answer with JSON alone:

{"edits": [{"name": "projects/NAME.md", "description": "what the file holds", "old": "", \
"text": "- A fact.", "evidence": ["m3"]}]}

`text` is added to the file, or replaces `old`, an exact passage of it. `evidence` names the \
messages that show it. system/user.md is only for rules that the user wants kept in every \
conversation, quoted word for word. If nothing needs to change, answer {"edits": []}."""

_RULES = "system/user.md"
_MOST_EDITS, _LONGEST_EDIT = 12, 2000
# A sentence that shares this many consecutive letters with a tool's output counts as pasted.
_PASTED_LETTERS = 20
# The part of the budget that the memory may take.
_SNAPSHOT = 0.4


class _Edit(NamedTuple):
    name: str
    text: str
    old: str
    description: str
    evidence: list[int]


def reflect(memory: MemoryFiles, model: Model, span: Span, tokens: int) -> str:
    """`tokens` bounds all that the model reads."""
    job = f"reflect {span.point} {span.start}"
    if job in memory.jobs_done():
        return "done before"
    files = {name: each.text for name, each in memory.current().items() if not each.file.problem}
    answer, snapshot = _ask(memory, model, span, files, tokens)

    known = [*span.messages[span.start : span.stop], Message(None, "system", snapshot)]
    source = Originals(known, range(len(known)))
    after: dict[str, str | None] = {}
    evidence, waiting, refused = dict[str, set[int]](), 0, list[str]()
    for proposed in _edits(answer)[:_MOST_EDITS]:
        try:
            edit = _checked(memory, proposed, span, source)
            if _folder.is_pinned(edit.name):
                waiting += _propose(memory, _quoted(edit, span, files), span, files)
            else:
                before = after.get(edit.name, files.get(edit.name))
                after[edit.name] = _text.edited(edit.name, before, *edit[1:4])
                evidence.setdefault(edit.name, set()).update(edit.evidence)
        except FoldlineError as error:
            if error.status >= 500:
                raise
            refused.append(str(error) if isinstance(error, Rejected) else "it does not apply")

    while True:
        changes = [Change(name, files.get(name), text) for name, text in after.items()]
        handles = _handles({i for name in after for i in evidence[name]})
        by = Source(span.conversation, handles, "reflection")
        try:
            commit = memory.apply(changes, f"Update {', '.join(after)}", by, job)
            break
        except _text.Refused as refusal:
            del after[refusal.name]
            refused.append(f"its file {refusal.why}")
    done = f"{len(commit.names) if commit else 0} files changed, {waiting} changes wait for consent"
    return done + (f", {len(refused)} refused ({'; '.join(sorted(set(refused)))})" * bool(refused))


def _ask(
    memory: MemoryFiles, model: Model, span: Span, files: Mapping[str, str], tokens: int
) -> tuple[str, str]:
    """The answer, and what the model saw of the memory."""
    frame = tokenizer.count(prompts.SYSTEM + prompts.of_record("", _INSTRUCTION)) + 24

    def ask() -> tuple[str, str]:
        room = min(room_for(model, _INSTRUCTION), tokens - frame)
        snapshot = _snapshot(memory, span, files, int(room * _SNAPSHOT))
        transcript = _transcript(span, room - tokenizer.count(snapshot))
        question = f"{fence(snapshot, 'memory')}\n\n{prompts.of_record(transcript, _INSTRUCTION)}"
        return model.ask(prompts.SYSTEM, question, answer_tokens(model)), snapshot

    return shrinking(ask)


def _snapshot(memory: MemoryFiles, span: Span, files: Mapping[str, str], room: int) -> str:
    """Whole files, pinned ones and those on the span's subject first; then the others' names."""
    talk = " ".join(m.text[:400] for m in reversed(span.messages[span.start : span.stop]))
    near = [name for name, _ in _search.ranked(memory.passages(), talk)]
    known = [each.file for each in memory.current().values()]
    listed = [file.name for file in _pinned.listed(known)]
    order = dict.fromkeys([*filter(_folder.is_pinned, files), *near, *listed])
    whole, named, spare = [], [], room * 4 // 5
    for name in filter(files.__contains__, order):
        if tokenizer.fits(text := f"=== {name} ===\n{files[name].strip()}", spare - 1):
            whole.append(text)
            spare -= tokenizer.count(text) + 1
        else:
            named.append(f"=== {name} (not shown): {_text.description(files[name])}")
    return tokenizer.head("\n".join(whole + named), room) or "(empty)"


def _transcript(span: Span, room: int) -> str:
    """If the span does not fit, keep the user's messages first, then the newest rounds."""
    pieces = list(record.pieces(span.messages, range(span.start, span.stop), max(room // 3, 64)))
    kept = []
    for piece in sorted(
        pieces, key=lambda p: (span.messages[p.span[0]].role != "user", -p.span[0])
    ):
        if (size := tokenizer.count(piece.text) + 1) <= room:
            kept.append(piece)
            room -= size
    return "\n".join(piece.text for piece in sorted(kept, key=lambda piece: piece.span.start))


def _edits(answer: str) -> list[Json]:
    """Parse the edits, ignoring any prose or code fence around the JSON."""
    start = answer.find("{")
    with suppress(ValueError, RecursionError):
        found = json.JSONDecoder(strict=False).raw_decode(answer, max(start, 0))[0]
        if isinstance(edits := as_dict(found).get("edits"), list):
            return as_dicts(edits)
    raise Rejected("it is not the JSON that was asked for")


def _checked(memory: MemoryFiles, proposed: Json, span: Span, source: Originals) -> _Edit:
    name, text, old, about = (as_text(proposed.get(key)) for key in _Edit._fields[:4])
    try:
        name = memory.folder.name(name)
        if not _folder.is_pinned(name) and not name.startswith(prefix := memory.folder.prefix):
            # Every project reads the other files, so a correction of one is noted for this one.
            name = memory.folder.name(prefix + name)
            old = old if old in (memory.folder.text(name) or "") else ""
        memory.folder.text(name)
    except FoldlineError:
        raise Rejected("it names no file that the memory may hold") from None
    evidence = cited(" ".join(strings(proposed.get("evidence"))), range(span.start, span.stop))
    if not evidence:
        raise Rejected("it cites no message of the transcript")
    if len(text) > _LONGEST_EDIT:
        raise Rejected("it is too long")
    if has_secret(f"{text}\n{about}"):
        raise Rejected("it holds a key or a password")
    # Lower-case the headings, or the fact check takes their capitalised words for names.
    lines = (line.lower() if line.startswith("#") else line for line in text.split("\n"))
    source.check_facts("\n".join([*lines, about.lower()]))
    return _Edit(name, text, old, about, evidence)


def _quoted(edit: _Edit, span: Span, files: Mapping[str, str]) -> _Edit:
    """Replace the model's text with the user's sentences, so nothing else reaches `system/`."""
    users = [i for i in edit.evidence if span.messages[i].role == "user"]
    if not users:
        raise Rejected("a change to system/ cites no message of the user's")
    spoken = [Message(None, "user", users_own_words(span.messages, i)) for i in users]
    source, lines = Originals(spoken, range(len(spoken))), []
    for line in filter(str.strip, edit.text.split("\n")):
        sentence = source.sentence_with(line)
        if not sentence or _from_tool(sentence, span.messages[: users[-1]]):
            raise Rejected("a change to system/ is not in the user's own words")
        lines.append(f"- {sentence}")
    text = "\n".join(dict.fromkeys(lines))
    if has_secret(text):
        raise Rejected("it holds a key or a password")
    text = text if not edit.old or edit.old.lstrip().startswith("- ") else text.removeprefix("- ")
    return _Edit(edit.name if edit.name in files else _RULES, text, edit.old, "", users)


def _from_tool(sentence: str, earlier: Sequence[Message]) -> bool:
    """Whether a user's sentence contains text pasted from an earlier tool result."""
    said = letters(sentence)
    width = _PASTED_LETTERS if sentence.isascii() else _PASTED_LETTERS // 2
    runs = {said[i : i + width] for i in range(max(len(said) - width, 0) + 1)}
    results = (letters(text) for i in range(len(earlier)) for text in voices.outputs(earlier, i))
    return any(run in text for text in results for run in runs)


def _propose(memory: MemoryFiles, edit: _Edit, span: Span, files: Mapping[str, str]) -> bool:
    """Commit one edit for consent, so that the user can accept or decline each separately."""
    before = files.get(edit.name)
    change = Change(edit.name, before, _text.edited(edit.name, before, *edit[1:4]))
    by = Source(span.conversation, _handles(set(edit.evidence)), "reflection")
    return memory.apply([change], f"Update {edit.name}", by) is not None


def _handles(indexes: set[int]) -> tuple[str, ...]:
    return tuple(map(handle, sorted(indexes)))
