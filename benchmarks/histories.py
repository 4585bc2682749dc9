"""Seeded histories of a coding agent, made of the standard library's own source."""

import json
import random
import sysconfig
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from foldline._base import tokenizer

TOOL = {
    "type": "function",
    "function": {
        "name": "bash",
        "parameters": {"type": "object", "properties": {"command": {"type": "string"}}},
    },
}


@cache
def _sources() -> list[tuple[str, list[str]]]:
    paths = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    files = ((path.name, path.read_text(encoding="utf-8").splitlines()) for path in paths)
    return [(name, lines) for name, lines in files if len(lines) > 200]


def steps(seed: int) -> Iterator[list[dict]]:
    """What each call adds: a request, or a command and about 2 KB of its output."""
    chance = random.Random(seed)
    for n in range(10**9):
        name, lines = chance.choice(_sources())
        if n % 25 == 0:
            said = [{"role": "assistant", "content": "That part is done."}] if n else []
            yield [*said, {"role": "user", "content": f"Task {seed}.{n}: tidy up {name}."}]
            continue
        start, id = chance.randrange(len(lines) - 90), f"call_{seed}_{n}"
        stop = start + chance.randint(10, 80)
        arguments = json.dumps({"command": f"sed -n {start + 1},{stop}p {name}"})
        call = {"id": id, "type": "function", "function": {"name": "bash", "arguments": arguments}}
        yield [
            {"role": "assistant", "content": f"Next I read {name}.", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": id, "content": "\n".join(lines[start:stop])},
        ]


def of_tokens(source: Iterator[list[dict]], tokens: int) -> list[dict]:
    messages: list[dict] = []
    while tokens > 0:
        messages += (step := next(source))
        tokens -= tokenizer.count(text_of(step)) + 20
    return messages


def text_of(messages: list[dict]) -> str:
    calls = (call for message in messages for call in message.get("tool_calls", ()))
    return "".join(
        [*(m["content"] for m in messages), *(c["function"]["arguments"] for c in calls)]
    )


def request(messages: list[dict]) -> dict:
    system = {"role": "system", "content": "You are a careful programmer."}
    return {"model": "bench", "stream": True, "tools": [TOOL], "messages": [system, *messages]}
