"""aider's `.aider.chat.history.md`: the user's lines are headings, and aider's own are quotes.

Both end in two spaces, which tells them from the headings and quotes in a reply.
"""

import re

from foldline._base.jsonutil import Json, as_text
from foldline._cli.replay.logs.content import litellm_wire
from foldline._cli.replay.logs.transcript import Transcript
from foldline._wire.base import Usage

START = "# aider chat started at "
# Older releases do not confirm the command.
_CLEARED = re.compile(
    r"^> All (?:files dropped and )?chat history cleared\..*\n|^#### /clear  \n(?!> All )",
    re.MULTILINE,
)
_LAUNCHED = re.compile(rf"^{START}.*\n", re.MULTILINE)
# Output of several lines is quoted on its first only.
_ENTRY = re.compile(
    r"((?:^#### .*  \n)+|^>(?: .*)?  \n|^> Tokens: .*\n.*  \n"
    r"|(?<=  \n)> (?:.*\n(?!> Tokens: ))*?.*  \n)",
    re.MULTILINE,
)
_MODEL = re.compile(r"^> (?:Main model|Models?): ([^\s⚡]+)⚡? with", re.MULTILINE)
_TOKENS = re.compile(r"(\d{1,9}(?:\.\d)?)(k?) (sent|cache hit|cache write)")
_THINKING = re.compile(r"\A<(thinking-content-\w+)>.*?</\1>\s*", re.DOTALL)


def conversations(text: str) -> list[Json]:
    """A launch starts a conversation unless it restores the history, and so does `/clear`."""
    text = text.replace("\r\n", "\n").rstrip("\n") + "\n"
    if "  \n" not in text:  # An editor has trimmed the lines.
        text = re.sub(r"(?m)^(####|>|Cost:)(?: (.*))?$(?!\nCost: )", r"\1 \2  ", text)
    found: list[Json] = []
    for launch in _LAUNCHED.split(text)[1:]:
        model = ""
        for number, part in enumerate(_CLEARED.split(launch)):
            if not (found and not number and "\n> Restored previous conversation history" in part):
                found.append({"aider": [], "model": model})
            found[-1]["aider"] += _entries(part)
            model = found[-1]["model"] = [model, *_MODEL.findall(part)][-1]
    return found


def _entries(text: str) -> list[str]:
    """A reply may hold line breaks of two spaces too, so it runs to the report of its tokens."""
    entries: list[list[str]] = []
    counted, in_reply = "\n> Tokens: " in text, False
    for piece in filter(None, _ENTRY.split(text)):
        if entries and not in_reply and not piece.startswith(("\n", "#### ", ">")):
            # A reply follows a blank line, so this is the rest of an output that has such spaces.
            rest, _, piece = piece.partition("  \n\n")
            entries.append([f"> {rest}"])
        # An interrupted reply has no report. It ends in two blank lines, or in an error and one.
        before = "".join(entries[-1][-2:]) if in_reply else ""
        asks = piece.startswith("#### ") and before.endswith(("\n\n\n", "  \n\n"))
        if in_reply and not asks and not piece.startswith("> Tokens: "):
            entries[-1].append(piece)
        else:
            entries.append([piece])
            in_reply = counted and bool(piece.strip()) and not piece.startswith(("#### ", ">"))
    return list(map("".join, entries))


def recognises(record: Json) -> bool:
    return isinstance(record.get("aider"), list)


def read(records: list[Json], out: Transcript) -> None:
    out.omits("aider logs no system prompt, repository map or files")
    out.model = as_text(records[0].get("model"))
    out.wire = litellm_wire(out.model)
    reply, asked, output = None, "", list[str]()
    for entry in map(as_text, records[0]["aider"]):
        if entry.startswith("#### "):
            said = "\n".join(line[5:].rstrip() for line in entry.split("\n")).strip()
            # A command that asks the model, such as `/ask`, is logged again without its name.
            reply, asked, output = None, "" if said.startswith(("/", "!")) else said, []
        elif entry.startswith("> Tokens: ") and reply:
            found = _TOKENS.findall(entry.replace(",", ""))
            counts = {what: float(n) * (1000 if k else 1) for n, k, what in found}
            names = ("sent", "cache hit", "cache write")
            reply.usage = Usage(*(round(counts.get(name, 0)) for name in names))
        elif entry.startswith(">"):
            output.append(entry[2:].rstrip())
        elif entry.strip():
            out.user(asked, None)
            if not asked:  # The model was answering aider's report of a failed edit, lint or test.
                out.output(output, None)
            reply, asked, output = out.reply(None), "", []
            reply.texts.append(_THINKING.sub("", entry.strip()))
