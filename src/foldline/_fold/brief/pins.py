"""What survives every fold verbatim: instructions, the agent's state, and what the user marks."""

import re
from collections.abc import Collection, Iterator
from fnmatch import translate
from functools import lru_cache
from typing import Literal, NamedTuple

from foldline._base.history import History, handle
from foldline._base.jsonutil import as_dict
from foldline._base.markup import label, tagged
from foldline._base.settings import Settings
from foldline._fold import turns, voices
from foldline._fold.activity.record import Activity
from foldline._fold.brief.quotes import Quote

_TOOLS = (
    *("skill", "skills", "skill_view", "fetch_rules"),
    *(f"{verb}_skill" for verb in ("load", "use", "activate", "read", "get", "run", "invoke")),
)
_SKILL_FILE = "skill.md"
_FILES = (
    "agents.md",
    "claude.md",
    "claude.local.md",
    "gemini.md",
    _SKILL_FILE,
    "copilot-instructions.md",
    ".cursorrules",
    ".clinerules",
    ".windsurfrules",
    ".cursor/*.mdc",
)
# opencode quotes a message from its command line, and Cline wraps one in a tag.
_LEAD = r'\s*(?:"|<(?:task|user_message|feedback)>\s*)?'
_WHOLE = re.compile(_LEAD + r"(?:/pin\s|pin[:：]|\[pin\])", re.IGNORECASE)
_UNPIN = re.compile(_LEAD + r"(?:/unpin\s|unpin[:：])\s*(.*)", re.IGNORECASE)
_FENCED = re.compile(r"^[ \t]*(`{3,}).*?(?:^[ \t]*\1|\Z)", re.DOTALL | re.MULTILINE)


class Pin(NamedTuple):
    at: int
    kind: Literal["marked", "rules", "state", "skill"]
    # Of pins with the same key, only the latest holds.
    key: str
    quote: Quote


class Pins(NamedTuple):
    held: list[Pin]
    # The skills whose work is over.
    finished: list[Pin]


def find(
    history: History, activity: Activity, hidden: Collection[int], line: int, settings: Settings
) -> Pins:
    """The pins in the `hidden` messages that still hold, in order."""
    found = _in_messages(history, max(history.anchor, line))
    found += in_results(activity, line, settings)
    latest: dict[str, Pin] = {}
    for pin in sorted(found, key=lambda pin: pin.at):
        key = f"{pin.kind} {pin.key or pin.quote.text}"
        # A copy that says the same keeps the first one's place, and so the cached prefix.
        if key not in latest or latest[key].quote.text != pin.quote.text or pin.kind == "skill":
            latest[key] = pin
    pins = sorted((p for p in latest.values() if p.quote.text.strip()), key=lambda pin: pin.at)

    # A skill is finished once the user has asked for something else, and that took another skill.
    newest = max((pin.at for pin in pins if pin.kind == "skill"), default=0)
    asked = turns.opening(history, turns.last_request(history, newest + 1) or 0)
    over = [pin for pin in pins if pin.kind == "skill" and pin.at < asked and pin.at in hidden]
    return Pins([pin for pin in pins if pin.at in hidden and pin not in over], over)


def marked(history: History) -> list[Pin]:
    """What the user has pinned and not taken back."""
    return [pin for pin in _in_messages(history, len(history)) if pin.kind == "marked"]


def _in_messages(history: History, stop: int) -> list[Pin]:
    found: list[Pin] = []
    for at in range(stop):
        for voice, text, *_ in voices.parts(history, at):
            if voice == "user" and (unpin := _UNPIN.match(text)):
                found = [pin for pin in found if not _is_named(pin, unpin[1])]
        found += _in_message(history, at)
    return found


def _is_named(pin: Pin, name: str) -> bool:
    """Whether the rest of an "unpin:" line is "all", or a user's pin's handle or words."""
    name = " ".join(name.lower().split()).strip("\"'“”.。")
    if pin.kind != "marked" or not name:
        return False
    if name == "all" or re.fullmatch(r"m\d+", name):
        return name in ("all", pin.quote.handle)
    return name in " ".join(pin.quote.text.lower().split())


def is_marked(text: str) -> bool:
    """Whether the user pinned all of a text."""
    return _WHOLE.match(text) is not None


def _in_message(history: History, at: int) -> Iterator[Pin]:
    """Only the user, the operator and the agent can pin. A tool's output cannot mark itself."""
    message = history.messages[at]
    if message.role == "assistant" or _has_expired(history, at):
        return
    for voice, text, key, _ in voices.parts(history, at):
        if voice == "user":
            texts = [text] if is_marked(text) else _between_tags(text)
            yield from (Pin(at, "marked", "", Quote("user", handle(at), each)) for each in texts)
        elif voice in ("rules", "state", "skill"):
            source = "system" if message.role == "system" else voice.replace("state", "agent")
            yield Pin(at, voice, key, Quote(source, handle(at), text))


def _between_tags(text: str) -> list[str]:
    """A tag inside a code block is part of something pasted."""
    if "<pin>" not in text:
        return []
    fenced = [match[0] for match in _FENCED.finditer(text) if "<pin>" in match[0]]
    return [each for each in tagged(text, "pin")[1] if not any(f"<pin>{each}" in f for f in fenced)]


def _has_expired(history: History, at: int) -> bool:
    if as_dict(history.messages[at].raw).get("clear_at") != "next_user_message":
        return False
    return any(history.messages[i].role == "user" for i in range(at + 1, len(history)))


def in_results(activity: Activity, line: int, settings: Settings) -> Iterator[Pin]:
    tools = {step.action.tool for step in activity.steps}
    own = {tool for tool in tools if _matches(tool, settings.pin_tools)}
    loading = own | {tool for tool in tools if _matches(tool, _TOOLS)}
    for place, action, _ in activity.steps:
        # Claude Code's result only says that the skill follows, in a message of its own.
        given = not action.failed and not action.output.startswith("Launching skill")
        if action.tool in loading and place.answered < line and given:
            quote = Quote(f"{label(action.tool)} result", place.handle, action.output)
            name = action.argument("name", "skill", "skill_name")
            is_skill = action.tool not in own and "skill" in action.tool.lower()
            yield Pin(place.answered, "skill" if is_skill else "rules", name * is_skill, quote)
    for path, events in activity.events.items():
        named = _matches(path, settings.pin_files)
        usual = _matches(path, _FILES) and not voices.FOREIGN.search(path)
        if not (named or usual) or not any(effect.kind == "read" for _, effect in events):
            continue
        is_skill = not named and path.lower().endswith(_SKILL_FILE)
        if is_skill and any(effect.kind in ("replace", "write") for _, effect in events):
            continue  # The agent is working on this skill, and not by it.
        for region in activity.regions(path, line):
            stale = f", may be stale since {region.stale.handle}" if region.stale else ""
            quote = Quote(f"file {label(path, 2)}", region.place.handle, region.text, stale)
            key = f"{path} from line {region.start}" if region.start > 1 else path
            yield Pin(
                region.place.answered,
                "skill" if is_skill else "rules",
                key * bool(region.start),
                quote,
            )


def _matches(name: str, patterns: Collection[str]) -> bool:
    """A pattern matches a name, or the end of a path."""
    name = "/" + name.lower().replace("\\", "/")
    return bool(patterns) and _any_of(tuple(patterns)).match(name) is not None


@lru_cache(maxsize=16)
def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(translate(f"*/{each.lower().lstrip('/')}") for each in patterns))
