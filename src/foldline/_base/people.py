"""Who a request comes from. What a model wrote for one person is never sent to another.

A person is a short string whose prefix says how they are known. No id is kept, only its hash.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from foldline._base import dates, jsonutil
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
# Stored by a release that told no people apart.
ANYONE = "*"

USER_HEADER = "X-Foldline-User"
CONVERSATION_HEADER = "X-Foldline-Conversation"

_CODING_AGENT = re.compile(
    r"(?:codex_(?:cli_rs|exec|vscode|sdk_ts)|codex-tui|Codex Desktop|opencode|QwenCode)/"
    r"|pi \((?:linux|darwin|win32|freebsd|android)\b"
)
# Claude Code's `metadata.user_id`, in its older and its newer form.
_CLAUDE_CODE = re.compile(
    r'user_\w*_account_[\w-]*_session_([\w-]+)$|\{(?=.*"device_id").*"session_id": ?"([^"]+)"'
)

# These bound the forms of a prompt: how many timestamps may change, among how many.
_MOST_CHANGING, _MOST_TIMESTAMPS = 2, 24


class Sender(NamedTuple):
    """What is known of a request's sender, apart from its body."""

    user: str | int | None = None
    # Requests that name no user all come from the owner.
    single_user: bool = False
    # The User-Agent, unless the client's own automatic compaction is known to be off.
    agent: str = ""
    # The base URL that the request is for, where one process has several.
    upstream: str = ""
    # What Claude Code says in its headers. They are labels, and no identity.
    session: str = ""
    subagent: bool = False
    long_context: bool = False

    @classmethod
    def of(cls, headers: Mapping[str, str]) -> "Sender":
        found = {name.lower(): value for name, value in headers.items()}
        return cls(
            user=found.get(USER_HEADER.lower(), "").strip() or None,
            single_user=bool(_CODING_AGENT.match(agent := found.get("user-agent", ""))),
            agent=agent,
            session=found.get("x-claude-code-session-id", "")[:100],
            subagent="x-claude-code-agent-id" in found,
            long_context="context-1m" in found.get("anthropic-beta", ""),
        )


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


def of_prompt(system: str, now: float, speaker: str = "") -> str:
    """The current date and time are left out, since clients put them in their prompts."""
    text = dates.masked(system)
    return _hashed(text, dates.current(text, now), speaker)


def forms_of_prompt(system: str, now: float, speaker: str = "") -> list[str]:
    """`of_prompt` with other choices of timestamps left out, from none of them to all.

    A fixed date, such as a deadline, is current for a few days, and must make no other person then.
    """
    stamps = dates.current(text := dates.masked(system), now)
    # The longest are the likeliest to be the clock's, and not opening hours.
    some = sorted(sorted(stamps, key=lambda span: span[0] - span[1])[:_MOST_TIMESTAMPS])
    choices = [each for n in range(_MOST_CHANGING + 1) for each in combinations(some, n)]
    return [_hashed(text, each, speaker) for each in dict.fromkeys([*choices, tuple(stamps)])]


def _hashed(system: str, left_out: Sequence[dates.Span], speaker: str) -> str:
    edges = [0, *(edge for span in left_out for edge in span), len(system)]
    kept = [system[start:stop].split() for start, stop in zip(edges[::2], edges[1::2], strict=True)]
    return PROMPT + jsonutil.content_hash([speaker, kept])
