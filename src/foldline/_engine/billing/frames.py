"""What a client changed in its system prompt or tools. Neither is stored: only the difference."""

import json
from os.path import commonprefix
from typing import NamedTuple

from foldline._base import jsonutil, tokenizer
from foldline._base.history import FRAMING_TOKENS
from foldline._base.jsonutil import Json
from foldline._wire.request import Request, system_prompt

_BEFORE, _AFTER = 40, 60
_MOST_NAMED = 5


class Frame(NamedTuple):
    system: str
    # Each tool's name and hash, in the client's order.
    tools: dict[str, bytes]
    # The tokens of the tools that Foldline declared.
    declared: int


def read(request: Request) -> Frame:
    wire, body = request.wire, request.body
    system = system_prompt(wire, body, request.system)
    names = wire.tool_names(body, request.system)
    tools = dict(zip(names, jsonutil.as_dicts(body.get("tools")), strict=False))
    ours = [tools.pop(name) for name in request.ours if name in tools]
    declared = tokenizer.count(json.dumps(ours, ensure_ascii=False)) if ours else 0
    if ours and not tools:
        declared += FRAMING_TOKENS
    return Frame(system, {name: jsonutil.fingerprint(t) for name, t in tools.items()}, declared)


def change(was: Frame | None, now: Frame, *, quote: bool) -> Json:
    """`was` is None once it has left memory, as after a restart."""
    if was and was.system != now.system:
        return {"cause": "system"} | (difference(was.system, now.system) if quote else {})
    if was and list(was.tools.items()) != list(now.tools.items()):
        names = [
            name for name in was.tools | now.tools if was.tools.get(name) != now.tools.get(name)
        ]
        return {"cause": "tools", "names": [name[:64] for name in names[:_MOST_NAMED]]}
    return {"cause": "frame"}


def difference(was: str, now: str) -> Json:
    """Where two texts part, with a little of each."""
    at = len(commonprefix([was, now]))  # noqa: RUF071 (these are no paths)
    return {
        "at": at,
        "same": now[max(at - _BEFORE, 0) : at],
        "was": was[at : at + _AFTER],
        "now": now[at : at + _AFTER],
    }
