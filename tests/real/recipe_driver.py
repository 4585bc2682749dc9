"""Run the recipe in a file as a reader's program would, and print each reply as a line of JSON.

It runs beside the framework, so it imports nothing of the tests.
"""

import asyncio
import inspect
import json
import sys
from pathlib import Path

SCHEMA = {"type": "object", "properties": {"page": {"type": "integer"}}, "required": ["page"]}
TOOLS = [{"type": "function", "function": {"name": "read_page", "parameters": SCHEMA}}]


def read_page(page: int) -> str:
    """Read one page."""
    return Path(f"{page}.txt").read_text()


def prompts():
    return [f"Read page {page}." for page in range(len(list(Path().glob("*.txt"))))]


def show(pieces):
    print("reply", json.dumps(list(filter(None, pieces))), flush=True)


async def talk(chat):
    for prompt in prompts():
        show([piece async for piece in chat(prompt)])


if __name__ == "__main__":
    names = {"__name__": "recipe", "read_page": read_page, "tools": TOOLS}
    exec(Path(sys.argv[1]).read_text(), names)
    if inspect.isasyncgenfunction(names["chat"]):
        asyncio.run(talk(names["chat"]))
    else:
        for prompt in prompts():
            show(names["chat"](prompt))
