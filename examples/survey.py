"""The demo's agent: it has a model go through the inspection reports of some mountain huts.

Its last step asks where one hut's spare key is. That was one plain sentence among a thousand,
read long before, and nothing marked it as the one to keep: only `recall` can bring it back.
"""

import http.client
import json
import random
from contextlib import closing
from itertools import product
from typing import Any

Json = dict[str, Any]

VALLEYS = ["north", "south", "east"]
TREES = ["alder", "birch", "cedar", "fir", "hazel", "larch", "maple", "rowan"]
HUTS = {
    valley: [f"{valley} {t}{end}" for t in TREES for end in ("wood", "fell")] for valley in VALLEYS
}
LOCKED_HUT = HUTS["north"][2]

_COLOURS = ["blue", "green", "red", "white", "grey", "yellow"]
_THINGS = ["kettle", "bucket", "lantern", "barrel", "sledge", "bench", "trough", "crate"]
_PLACES = (f"under the {colour} {thing}" for thing, colour in product(_THINGS, _COLOURS))
KEYS = dict(zip((hut for huts in HUTS.values() for hut in huts), _PLACES, strict=True))

_PARTS = ["roof", "stove", "porch", "cistern", "chimney", "ladder", "gutter", "floor", "bunk room"]
_STATES = ["sound", "damp at one corner", "newly painted", "worn but safe", "due for a clean"]
_TIMES = ["after the thaw", "before the first snow", "in heavy rain", "on a dry morning"]


def _tool(name: str, description: str, argument: str) -> Json:
    schema = {"type": "object", "properties": {argument: {"type": "string"}}}
    function = {"name": name, "description": description, "parameters": schema}
    return {"type": "function", "function": function}


_TOOLS = [
    _tool("read_report", "Read a hut's inspection report.", "hut"),
    _tool("file_survey", "Hand in the finished survey.", "remark"),
]


class Refused(Exception):
    """Its text is the error that came back."""


def run(port: int, compact_at: int | None = None) -> str:
    """Hold the whole conversation with whatever listens on `port`, and give the last reply.

    Once a call has `compact_at` tokens, the agent replaces all but the newest round with a summary.
    """
    history: list[Json] = [{"role": "system", "content": "You keep the records of mountain huts."}]
    asks = [f"Read the report of each of these huts: {', '.join(huts)}." for huts in HUTS.values()]
    for ask in [*asks, "Now file the survey."]:
        history.append({"role": "user", "content": ask})
        while True:
            reply, tokens = _complete(port, history)
            if compact_at and tokens >= compact_at:
                asked = {"role": "user", "content": "Summarise this conversation."}
                summary = _complete(port, [*history, asked])[0]["content"]
                history[1:] = [{"role": "user", "content": f"{summary}\n\n{ask}"}]
            history.append(reply)
            if not reply.get("tool_calls"):
                break
            for call in reply["tool_calls"]:
                result = _use(call["function"]["name"], json.loads(call["function"]["arguments"]))
                history.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return str(history[-1]["content"])


def _complete(port: int, history: list[Json]) -> tuple[Json, int]:
    body = json.dumps({"model": "scripted", "messages": history, "tools": _TOOLS})
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        headers = {"Content-Type": "application/json"}
        connection.request("POST", "/v1/chat/completions", body, headers)
        answer = json.load(connection.getresponse())
    if "error" in answer:
        raise Refused(answer["error"]["message"])
    return dict(answer["choices"][0]["message"]), answer["usage"]["prompt_tokens"]


def _use(tool: str, arguments: Json) -> str:
    if tool == "read_report":
        return _report(arguments["hut"])
    if tool == "file_survey":
        return f"Filed. The warden asks: where is the spare key of the {LOCKED_HUT} hut?"
    raise Refused(f"The agent was asked to use {tool!r}, which is not one of its tools.")


def _report(hut: str) -> str:
    pick = random.Random(hut).choice
    lines = [
        f"The {pick(_PARTS)} was {pick(_STATES)} when seen {pick(_TIMES)}, "
        f"and the {pick(_PARTS)} was {pick(_STATES)}."
        for _ in range(50)
    ]
    lines.insert(25, f"The spare key of the {hut} hut is {KEYS[hut]}.")
    return "\n".join([f"Inspection of the {hut} hut", *lines])
