"""Find the working folder that a coding agent states. Tool results are never searched."""

import re
from itertools import takewhile

from foldline._base import people
from foldline._wire.request import Request

# An absolute path, of POSIX or Windows.
_PATH = r"((?:/|[A-Za-z]:[\\/])[^\x00-\x1f<>]{0,4096})"
_CONTEXT = "<environment_context>"


def _patterns(*forms: str) -> list[re.Pattern[str]]:
    return [re.compile(form.format(_PATH), re.MULTILINE) for form in forms]


# `foldline chat` and `foldline acp`.
_OWN = _patterns(r"\AYou are a careful assistant, working in the folder {} on \w*\. ")
# Accepted in the system prompt, or in a message before the first reply.
_MARKED = _patterns(
    r"<cwd>\s*{}\s*</cwd>",  # Codex
    r"Primary working directory: {}",  # Claude Code
    r"<env>\s*Working directory: {}",  # OpenCode, and earlier Claude Code
    r"currently working in the directory: {}",  # Qwen Code
)
# Accepted only in the system prompt, since a user may paste it.
_PLAIN = _patterns(r"Current working directory: {}")  # pi
# Other agents' wordings, used only when the folder is not otherwise known.
_LOOSE = _patterns(r"(?i)(?:working|workspace) directory(?: is)?:? +`?{}")


def folder_of(system: str, request: Request, started_in: str | None) -> str | None:
    """Falls back to `started_in` if statements disagree, as quoted project instructions may."""
    found = _stated(system, request)
    if not found and not started_in:
        found = {path.partition("`")[0].removesuffix(".") for path in _named(_LOOSE, system)}
    return found.pop() if len(found) == 1 else started_in


def _stated(system: str, request: Request) -> set[str]:
    if found := _named(_OWN, system) or _named(_MARKED + _PLAIN, system):
        return found
    # A named end user must not choose the project that can read their conversation.
    if request.person.startswith(people.USER):
        return set()
    history = request.history
    opening = takewhile(lambda each: each.role in ("system", "user"), history.messages)
    if found := _named(_MARKED, "\n".join(each.text for each in opening)):
        # Codex states the folder again when it is resumed in another.
        later = (m.text for m in history.messages if m.role == "user" and _CONTEXT in m.text[:40])
        return found | _named(_MARKED, "\n".join(later))
    return set()


def _named(patterns: list[re.Pattern[str]], text: str) -> set[str]:
    return {path.strip() for pattern in patterns for path in pattern.findall(text)}
