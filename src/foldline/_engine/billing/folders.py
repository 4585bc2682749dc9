"""The folder that a coding agent says it works in. A tool's result is never asked."""

import re
from itertools import takewhile

from foldline._base.history import History

# An absolute path, of POSIX or Windows.
_PATH = r"((?:/|[A-Za-z]:[\\/])[^\x00-\x1f<>]{0,4096})"
_CONTEXT = "<environment_context>"


def _patterns(*forms: str) -> list[re.Pattern[str]]:
    return [re.compile(form.format(_PATH), re.MULTILINE) for form in forms]


# `foldline chat` and `foldline acp`.
_OWN = _patterns(r"\AYou are a careful assistant, working in the folder {} on \w*\. ")
# What an agent may put in the system prompt or, before the first reply, in a message.
_MARKED = _patterns(
    r"<cwd>\s*{}\s*</cwd>",  # Codex
    r"Primary working directory: {}",  # Claude Code
    r"<env>\s*Working directory: {}",  # OpenCode, and earlier Claude Code
    r"currently working in the directory: {}",  # Qwen Code
)
# What counts only in the system prompt, since a user may paste it.
_PLAIN = _patterns(r"Current working directory: {}")  # pi
# Any other agent's wording, which counts only when nothing surer is known.
_LOOSE = _patterns(r"(?i)(?:working|workspace) directory(?: is)?:? +`?{}")


def folder_of(system: str, history: History, started_in: str | None) -> str | None:
    """A project's own instructions are quoted in the same places, so statements may disagree."""
    found = _stated(system, history)
    if not found and not started_in:
        found = {path.partition("`")[0].removesuffix(".") for path in _named(_LOOSE, system)}
    return found.pop() if len(found) == 1 else started_in


def _stated(system: str, history: History) -> set[str]:
    if found := _named(_OWN, system) or _named(_MARKED + _PLAIN, system):
        return found
    opening = takewhile(lambda each: each.role in ("system", "user"), history.messages)
    if found := _named(_MARKED, "\n".join(each.text for each in opening)):
        # Codex states the folder again when it is resumed in another.
        later = (m.text for m in history.messages if m.role == "user" and _CONTEXT in m.text[:40])
        return found | _named(_MARKED, "\n".join(later))
    return set()


def _named(patterns: list[re.Pattern[str]], text: str) -> set[str]:
    return {path.strip() for pattern in patterns for path in pattern.findall(text)}
