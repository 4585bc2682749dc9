"""Print a log to try `foldline replay` on: a scripted agent reads this clone's source.

It needs only the standard library.
"""

import json
import sys
from pathlib import Path
from typing import Any

Json = dict[str, Any]

SOURCE = Path(__file__).parents[1] / "src" / "foldline"
FOLDERS = ["_base", "_wire", "_fold", "_store"]
READ_FILE = {
    "name": "read_file",
    "description": "Read a file.",
    "parameters": {"type": "object", "properties": {"path": {"type": "string"}}},
}


def read(path: Path, call_id: str) -> list[Json]:
    arguments = json.dumps({"path": path.relative_to(SOURCE).as_posix()})
    function = {"name": "read_file", "arguments": arguments}
    calls = [{"id": call_id, "type": "function", "function": function}]
    return [
        {"role": "assistant", "content": None, "tool_calls": calls},
        {"role": "tool", "tool_call_id": call_id, "content": path.read_text("utf-8")},
    ]


def main() -> None:
    messages: list[Json] = [{"role": "system", "content": "You review Python code."}]
    for folder in FOLDERS:
        rule = " Never change a file without asking me." if folder == FOLDERS[0] else ""
        messages.append({"role": "user", "content": f"Read every module in {folder}.{rule}"})
        paths = sorted((SOURCE / folder).rglob("*.py"))
        for path in paths:
            messages += read(path, f"call_{len(messages)}")
        messages.append({"role": "assistant", "content": f"I have read {len(paths)} modules."})
    tools = [{"type": "function", "function": READ_FILE}]
    json.dump({"model": "scripted", "messages": messages, "tools": tools}, sys.stdout)


if __name__ == "__main__":
    main()
