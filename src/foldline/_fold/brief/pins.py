"""What survives every fold verbatim: instructions, and whatever the user marks."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import translate
from functools import lru_cache
from typing import NamedTuple

from foldline._base.history import History, Message, handle
from foldline._base.markup import REMINDER, label, tagged
from foldline._base.settings import Settings
from foldline._fold.brief.notes import Notes
from foldline._fold.brief.quotes import Quote

_TOOLS = ("skill", "skills", "*_skill", "skill_view", "fetch_rules")
_FILES = (
    "agents.md",
    "claude.md",
    "claude.local.md",
    "gemini.md",
    "skill.md",
    "copilot-instructions.md",
    ".cursorrules",
    ".clinerules",
    ".windsurfrules",
    "*.mdc",
)
# Agents also deliver those in the user's name.
_DELIVERED = re.compile(
    r"# AGENTS\.md instructions|<user_instructions>|<skill[ >]|Base directory for this skill:"
)
_REMINDED = re.compile(r"# claudeMd|Contents of \S{0,200}(?:CLAUDE|AGENTS)\.md")
_WHOLE = re.compile(r"\s*(?:/pin\s|pin:|\[pin\])", re.IGNORECASE)
_NOTICE_OPENING = 60


class Pin(NamedTuple):
    at: int
    quote: Quote


def find(history: History, notes: Notes, hidden: Sequence[int], settings: Settings) -> list[Pin]:
    """The pins in the `hidden` messages, in order, each text once."""
    messages = history.messages
    pins = [pin for i in hidden if messages[i].text for pin in _in_message(messages[i], i)]
    pins += in_results(notes, max(hidden, default=-1) + 1, settings)
    kept: dict[str, Pin] = {}
    for pin in sorted(pins, key=lambda pin: pin.at):
        source, _, text = pin.quote
        key = _notice_kind(text) if source == "system" else text
        if text.strip() and (key not in kept or kept[key].quote.text != text):
            kept[key] = pin
    return sorted(kept.values(), key=lambda pin: pin.at)


def _notice_kind(text: str) -> str:
    """An agent repeats a notice with new figures or contents, and only the last one holds."""
    return re.sub(r"\d[\d,.]*", "#", text[:_NOTICE_OPENING] if text.startswith("<") else text)


def is_whole(message: Message) -> bool:
    """Whether all of a message's text is a pin."""
    marked = _WHOLE.match(message.text) or _DELIVERED.match(message.text)
    return message.role == "system" or (message.role != "assistant" and marked is not None)


def _in_message(message: Message, at: int) -> Iterator[Pin]:
    """Only the user and the operator can pin. A tool's output cannot mark itself."""
    text = message.text
    if is_whole(message):
        yield Pin(at, Quote("system" if message.role == "system" else "user", handle(at), text))
    elif message.role != "assistant":
        own, reminders = tagged(text, REMINDER)
        marked = [each for each in reminders if _REMINDED.search(each[:1000])]
        # An agent's reminder may stand before the user's mark.
        marked += [own.strip()] if _WHOLE.match(own) else tagged(own, "pin")[1]
        yield from (Pin(at, Quote("user", handle(at), each)) for each in marked)


def in_results(notes: Notes, line: int, settings: Settings) -> Iterator[Pin]:
    tools = {step.action.tool for step in notes.steps}
    loading = {tool for tool in tools if _matches(tool, (*_TOOLS, *settings.pin_tools))}
    for place, action, _ in notes.steps:
        # Claude Code's result only says that the skill follows, in a message of its own.
        given = not action.failed and not action.output.startswith("Launching skill")
        if action.tool in loading and place.answered < line and given:
            source = f"{label(action.tool)} result"
            yield Pin(place.answered, Quote(source, place.handle, action.output))
    for path, effects in notes.effects.items():
        was_read = any(effect.kind == "read" for _, effect in effects)
        if was_read and _matches(path, (*_FILES, *settings.pin_files)):
            for region in notes.regions(path, line):
                quote = Quote(f"file {label(path, 2)}", region.place.handle, region.text)
                yield Pin(region.place.answered, quote)


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    """A pattern matches a name, or the end of a path."""
    return _any_of(patterns).match("/" + name.lower().replace("\\", "/")) is not None


@lru_cache(maxsize=16)
def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(translate(f"*/{each.lower().lstrip('/')}") for each in patterns))
