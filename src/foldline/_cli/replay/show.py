"""A view, written out for a person to read."""

from foldline._base.history import measure, original
from foldline._base.jsonutil import Json
from foldline._cli.output import plain, plain_line
from foldline._cli.replay.script import CHAT


def readable(body: Json, number: int, calls: int) -> str:
    messages = [CHAT.read(raw) for raw in body["messages"]]
    lines = [f"The view at call {number:,} of {calls:,}"]
    if names := CHAT.tool_names(body, []):
        lines.append(plain_line(f"Tools: {', '.join(sorted(names))}"))
    for message in messages:
        rule = f"=== {message.role}, {measure(message).tokens:,} tokens ".ljust(80, "=")
        lines += ["", rule, plain(original(message))]
    return "\n".join(lines)
