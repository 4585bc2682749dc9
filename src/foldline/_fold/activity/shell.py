"""What a shell command showed of a file, or may have done to any.

A command that is not known to be harmless puts every file in doubt.
"""

import posixpath
import re
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from foldline._fold.activity import effects
from foldline._fold.activity.effects import Effect
from foldline._fold.activity.steps import Action

_LONGEST_COMMAND = 10_000
_HEREDOC = re.compile(
    r"""(?<!<)<<-? ?['"]?(\w++)['"]?([^\n]{0,2000})\n(.*?)(?:^\t*(\1)(?=\)?$)|\Z)""", re.S | re.M
)
_TOKEN = re.compile(
    r"""(?P<end>&&|\|\||[;|\n()`]|\$\(|&(?!>))|(?P<redirect>[\d&]?>>?(?:&\d)?)"""
    r"""|(?P<comment>#[^\n]*)|(?P<word>(?:'[^']*'|"(?:[^"\\]|\\.)*"|\\.|\$(?!\()|[^\s;&|()`>'"\\$])+)""",
    re.DOTALL,
)
_QUOTES = re.compile(r"""'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)""", re.DOTALL)
_BODY = "\0"
# Words that only lead up to the command proper.
_LEADING = re.compile(
    r"\w+=.*|sudo|env|time|command|nohup|xargs|timeout|\d+s?|-\w*|if|then|else|elif|do|while|[!{]"
    r"|npx|bunx|uvx|rtk",
    re.DOTALL,
)
_HARMLESS = re.compile(
    r"(?:cd|ls|ll|cat|bat|nl|head|tail|less|wc|echo|printf|pwd|which|type|grep|egrep|rg|ag|fd|find"
    r"|tree|stat|file|du|df|diff|cmp|sort|uniq|cut|tr|sed|awk|jq|yq|column|basename|dirname|date"
    r"|realpath|readlink|sleep|true|false|test|\[\[?|set|export|for|done|fi|\}|exit|ps|pgrep"
    r"|lsof|kill|pkill|mkdir|touch|chmod|whoami|uname|printenv|curl|xxd|sha\d+sum|md5sum"
    r"|git (?:status|log|diff|show|branch|add|push|fetch|remote|rev-\w+|ls-\w+|blame|grep|tag"
    r"|config|describe|merge-base|stash (?:list|show)|worktree list|(?:checkout -b|switch -c) \S+$)"
    r"|gh (?!pr (?:checkout|merge)|repo (?:sync|clone)|\w+ download)\w+"
    r"|(?:(?:uv|poetry) run |python3? -m )?(?:pytest|mypy|pyright|flake8|ruff check|unittest)"
    r"|go (?:test|build|vet|list|doc|version|env)|cargo (?:test|check|build|clippy|nextest)"
    r"|tsc|jest|vitest|eslint|(?:npm|pnpm|yarn|bun)(?: run)? (?:test|typecheck))(?= |$)"
)
# An option that makes one of those write.
_WRITES = re.compile(
    r" (?:--(?:fix\S*|write|in-?place\S*|update\S*|\S*snapshot\S*|output\S*|remote-name)"
    r"|-(?:delete|exec\w*|update\S*))\b"
    r"|^(?:sed|yq|awk)(?: \S+)*? -[A-Za-z]*i|^(?:sort|curl) (?:\S+ )*?-\w*[oO]\b"
    r"|^(?:jest|vitest|p?npm|yarn|bun) (?:\S+ )*?-u\b|^xxd -r"
    r"""|^awk .*(?:> ?"|system\()|^sed .*[ /;]w \S"""
)
_SUBSTITUTED = re.compile(r"\$\(([^()]+)")
_COMPLAINT = re.compile(r"^(?:rm|mv|unlink): (?!.*No such file)", re.MULTILINE)
_FILE_NAME = re.compile(r"\w\.[A-Za-z]\w*$")
_IN_PLACE = re.compile(r"(?:sed|perl)(?: \S+)*? (?:-[A-Za-z]*i|--in-place)")
_PLAIN_PATH = re.compile(r"[^$*?{}\[\]\n]+")
_RANGE = re.compile(r"(\d{1,9}),(?:(\d{1,9})|\$)p")
_SHOWS = re.compile(rf"nl -ba|cat -n|cat|head(?: -n)?(?: -?\d+)?|sed -n (?:{_RANGE.pattern};?)+")


class Simple(NamedTuple):
    """One command of a list or a pipe."""

    words: list[str]
    # Where it ran: absolute, or relative to where the whole command started.
    folder: str
    # Its redirections, as an arrow and a target.
    writes: list[tuple[str, str]]
    heredoc: str | None
    # The operator after it.
    then: str

    @property
    def line(self) -> str:
        return " ".join(self.words)

    def path(self, word: str) -> str:
        return word if word[:1] == "~" or "://" in word else posixpath.join(self.folder, word)


def split(command: str) -> list[Simple]:
    """The simple commands, without leading words such as `sudo`. A `cd` moves those after it."""
    bodies: list[str] = []

    def lifted(match: re.Match[str]) -> str:
        if not match[4]:
            return match[0]  # With no end, it is a shift or a quoted "<<".
        bodies.append(match[3].removesuffix("\n"))
        return f" {_BODY}{match[2]}\n"

    text = _HEREDOC.sub(lifted, command.replace(_BODY, ""))[:_LONGEST_COMMAND].replace("\\\n", " ")
    found, folders, arrow = [], [""], ""
    words: list[str] = []
    writes: list[tuple[str, str]] = []
    heredoc = None
    for token in _TOKEN.finditer(text + "\n"):
        if token["comment"]:
            continue
        if token["redirect"]:
            arrow = "" if "&" in token[0][1:] else token[0].lstrip("0123456789&")
        elif token["word"] == _BODY:
            heredoc = bodies.pop(0) if bodies else None
        elif token["word"]:
            word = _QUOTES.sub(lambda quoted: "".join(quoted.groups("")), token[0])
            if arrow:
                writes.append((arrow, word))
            elif words or not _LEADING.fullmatch(word):
                # An installed program is known by its name. "./test" is not `test`.
                words.append(word if words else word.rpartition("bin/")[2] or word)
            arrow = ""
        else:
            if words or writes:
                found.append(Simple(words, folders[-1], writes, heredoc, token[0]))
            if words[:1] == ["cd"]:
                folders[-1] = found[-1].path(words[1]) if words[1:] else "~"
            if token[0] in ("(", "$("):
                folders.append(folders[-1])
            elif token[0] == ")" and folders[1:]:
                folders.pop()
            words, writes, heredoc = [], [], None
    return found


def ends_in(command: str) -> str:
    """The folder that a command leaves its shell in, or "" if that stays where it was."""
    return split(f"{command}\ntrue")[-1].folder if "cd " in command and len(command) < 2000 else ""


def of_shell(action: Action) -> Iterator[Effect]:
    if effects.is_patch(action.command.strip()):
        yield from effects.of_edit(action)
        return
    commands = [each for each in split(action.command) if each.words[:1] not in (["cd"], ["set"])]
    if not action.failed and not action.running:
        yield from _reads(commands, action.output)
    # With no exit code, a failed command may have been refused. With one, it may have ended early.
    ran = not action.failed and not any(each.then == "||" for each in commands)
    ran = ran and not _COMPLAINT.search(action.output[:5000])
    for at, simple in enumerate(commands):
        sure = ran or (at == 0 and simple.heredoc is not None and action.exit_code is not None)
        for effect in _changes(simple):
            doubted = "" if effect.kind == "delete" else effect.path
            yield effect if sure else Effect("doubt", doubted)
    if len(action.command) > _LONGEST_COMMAND and "<<" not in action.command:
        yield Effect("doubt", "")


class _Shown(NamedTuple):
    """Lines of a file that a command prints."""

    path: str
    start: int
    # How many it asks for, or 0 for all.
    lines: int
    numbered: bool


def _reads(commands: list[Simple], output: str) -> Iterator[Effect]:
    """Agents print several files in one command, often with an echoed line between them."""
    pipes: list[list[Simple]] = []
    for at, simple in enumerate(commands):
        if at and commands[at - 1].then == "|":
            pipes[-1].append(simple)
        else:
            pipes.append([simple])
    lines, group = output.removesuffix("\n").split("\n"), list[_Shown | None]()
    for pipe in pipes:
        if not (mark := _mark(pipe)):
            group += _shown(pipe) or [None]
        elif mark not in lines:
            return
        else:
            end = lines.index(mark)
            yield from _shared(group, lines[: end - ("\\n" in pipe[0].line[:14] and end > 0)])
            lines, group = lines[end + 1 :], []
    yield from _shared(group, lines)


def _mark(pipe: list[Simple]) -> str:
    """The one fixed line that a command echoes, if that is all it does."""
    first = pipe[0]
    if pipe[1:] or first.writes or first.words[:1] not in (["echo"], ["printf"]):
        return ""
    text = " ".join(word for word in first.words[1:] if word not in ("--", "-e"))
    return text.removeprefix("\\n").removesuffix("\\n")


def _shown(pipe: list[Simple]) -> list[_Shown]:
    if len(pipe) > 2 or any(each.writes or not each.words for each in pipe):
        return []
    *shows, path = pipe[0].words
    filters = [" ".join(shows), *(each.line for each in pipe[1:])]
    if not all(map(_SHOWS.fullmatch, filters)) or not _PLAIN_PATH.fullmatch(path) or path[0] == "-":
        return []
    ranged = [each for each in filters if each.startswith("sed")]
    numbered = filters[0].startswith(("nl ", "cat -n"))
    found = [(int(a), int(b or 0)) for a, b in _RANGE.findall("".join(ranged))] or [(1, 0)]
    return [
        _Shown(pipe[0].path(path), 0 if ranged[1:] else a, max(b - a + 1, 0), numbered)
        for a, b in found
    ]


def _shared(group: list[_Shown | None], lines: list[str]) -> Iterator[Effect]:
    """Give each read its lines, where that is certain: a file may end before its range does."""
    reads = [each for each in group if each]
    if not reads or len(reads) < len(group):
        return
    counts = [each.lines for each in reads]
    if not reads[1:] or (all(counts) and sum(counts) == len(lines)):
        for each, end in zip(reads, accumulate(counts), strict=True):
            own = lines[end - each.lines : end] if reads[1:] else lines
            yield effects.shown(each.path, "\n".join(own), each.start, numbered=each.numbered)
    elif len({each.path for each in reads}) == 1 and not reads[0].numbered:
        yield effects.shown(reads[0].path, "\n".join(lines), 0, numbered=False)


def _changes(simple: Simple) -> Iterator[Effect]:
    for arrow, target in simple.writes:
        if not _PLAIN_PATH.fullmatch(target):
            yield Effect("doubt", "")
        elif simple.words == ["cat"] and simple.heredoc is not None:
            # Appending is replacing nothing.
            yield Effect(
                "write" if arrow == ">" else "replace", simple.path(target), simple.heredoc
            )
        elif not target.startswith("/dev/"):
            yield Effect("touch", simple.path(target), everywhere=arrow == ">")
    # A substitution inside quotation marks stays in its word.
    inner = (each for text in _SUBSTITUTED.findall(simple.line) for each in split(text)[:1])
    if any(each.words and not _HARMLESS.match(each.line) for each in inner):
        yield Effect("doubt", "")
    line = re.sub(r"^git(?: -C \S+| -c \S+| --no-pager)+", "git", simple.line)
    if not simple.words or (_HARMLESS.match(line) and not _WRITES.search(line[:1000])):
        return
    verb, *rest = simple.words[1:] if line.startswith(("git rm ", "git mv ")) else simple.words
    named = [word for word in rest if word and word[0] != "-"]
    paths = [simple.path(word) for word in named if _PLAIN_PATH.fullmatch(word)]
    exact = bool(paths) and len(paths) == len(named)
    if verb in ("rm", "unlink") and exact and "--cached" not in rest:
        yield from (Effect("delete", path) for path in paths)
    elif verb == "tee" and exact:
        yield from (Effect("touch", path) for path in paths)
    else:
        if verb == "mv" and exact:
            yield from (Effect("delete", path) for path in paths[:-1])
        elif verb == "rm" and "--cached" not in rest:
            known = (word for word in named if _PLAIN_PATH.fullmatch(word.replace("*", "x")))
            yield from (Effect("delete", simple.path(word)) for word in known)
        restores = line.startswith(("git restore ", "git checkout ")) and "--staged" not in rest
        if restores or (verb in ("mv", "cp") and exact) or _IN_PLACE.match(line[:1000]):
            written = paths if restores else paths[-1:]
            yield from (Effect("touch", path) for path in written if _FILE_NAME.search(path))
        yield Effect("doubt", "")
