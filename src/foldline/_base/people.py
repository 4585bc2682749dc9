"""Who a request comes from. What a model wrote for one person is never sent to another.

A person is a short string whose prefix says how they are known. No id is kept, only its hash.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from foldline._base import jsonutil
from foldline._base.errors import FoldlineError
from foldline._base.jsonutil import Json, as_dict, as_text

# Whoever runs Foldline, through a client that serves nobody else.
OWNER = ""
# An end user whom the application names.
USER = "user-"
# One session of Claude Code. It uses the owner's memory.
SESSION = "session-"
# No user is named, so the system prompt identifies the person.
PROMPT = "prompt-"

USER_HEADER = "X-Foldline-User"
CONVERSATION_HEADER = "X-Foldline-Conversation"

_CODING_AGENT = re.compile(r"(?:codex|opencode|qwencode|pi)(?![a-z])", re.IGNORECASE)
# Claude Code's `metadata.user_id`, in its older and its newer form.
_CLAUDE_CODE = re.compile(
    r'user_\w*_account_[\w-]*_session_([\w-]+)$|\{(?=.*"device_id").*"session_id": ?"([^"]+)"'
)

_MONTH = (
    r"(?:january|february|march|april|june|july|august|september|october|november|december"
    r"|jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec)\b\.?"
)
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_CLOCK = (
    r"\d\d?:\d\d(?::\d\d(?:[.,]\d{1,9})?)?(?:\s?[ap]\.?m\b\.?)?"
    r"(?:\s?(?:z\b|[+-]\d\d:?\d\d|utc\b|(?-i:[A-Z]{1,3}T)\b))?"
)
_DATE_OR_TIME = re.compile(
    rf"""(?<![\da-z])(?:
        (?:19|20)\d\d([-/.])\d\d?\1\d\d?(?:t{_CLOCK})?
        | \d\d?([-/.])\d\d?\2(?:19|20)\d\d | \d\d?/\d\d?/\d\d
        | {_DAY}\ (?:of\ )?{_MONTH}(?:,?\ \d{{4}})?
        | {_MONTH}\ {{1,2}}(?:\d{{4}}|{_DAY}(?:,?\ \d{{4}})?)
        | {_CLOCK}
        | (?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)
          (?:day\b|\b(?=[,)]|\ \d|\ {_MONTH}))
    )(?!\d)
    | (?:\d{{4}}\s?[年년]\s?)?\d\d?\s?[月월]\s?\d\d?\s?[日号일] | \d\d?[点时時]\d\d?分(?:\d\d?秒)?
    | (?:星期|周|週)[一二三四五六日天] | [月火水木金土日]曜日""",
    re.IGNORECASE | re.VERBOSE,
)


class Sender(NamedTuple):
    """What is known of a request's sender, apart from its body."""

    user: str | int | None = None
    # Requests that name no user all come from the owner.
    single_user: bool = False

    @classmethod
    def of(cls, headers: Mapping[str, str]) -> "Sender":
        found = {name.lower(): value for name, value in headers.items()}
        is_agent = bool(_CODING_AGENT.match(found.get("user-agent", "")))
        return cls(found.get(USER_HEADER.lower(), "").strip() or None, is_agent)


def named(user: object) -> str:
    """The person for an application's user id."""
    if isinstance(user, bool) or not isinstance(user, str | int) or not str(user).strip():
        raise FoldlineError("'user' must be a string that is not empty, or a whole number.")
    return USER + jsonutil.content_hash(str(user).strip())


def identify(body: Json, sender: Sender) -> str | None:
    """The person who sent a request, or None if only the system prompt can identify them."""
    if sender.user is not None:
        return named(sender.user)
    in_metadata = as_dict(body.get("metadata")).get("user_id")
    session = _CLAUDE_CODE.match(as_text(in_metadata)[:1000])
    for id in (body.get("safety_identifier"), body.get("user"), None if session else in_metadata):
        if id is not None and str(id).strip():
            return named(str(id))
    if sender.single_user:
        return OWNER
    return SESSION + jsonutil.content_hash(session[1] or session[2]) if session else None


def of_prompt(system: str) -> str:
    """Dates and times are left out, since clients put the current ones in their prompts."""
    return PROMPT + jsonutil.content_hash(_DATE_OR_TIME.sub("", system).split())
