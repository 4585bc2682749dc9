"""A stand-in for a provider: it refuses overflow, bills a prefix cache, and follows a script.

It knows a fact only if the request in hand shows it.
"""

import json
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

import toktok

Json = dict[str, Any]

# The prices of a token read from the cache, written to it, and output. A plain one costs 1.
CACHE_READ, CACHE_WRITE, OUTPUT = 0.1, 1.25, 4
# How the agent asks for its summary, and Foldline for its notes.
_ASKS_FOR_SUMMARY = re.compile("Summarise this conversation|Reply with the notes alone")


class Served(NamedTuple):
    request: Json
    reply: Json
    tokens: int
    cached: int


@dataclass
class Model:
    window: int | None
    huts: list[list[str]]
    served: list[Served] = field(default_factory=list)
    # The calls for a summary or for notes.
    summaries: list[Served] = field(default_factory=list)
    refusals: int = 0
    _prefixes: set[int] = field(default_factory=set)

    @property
    def bill(self) -> float:
        """All input, and the output of summaries. The replies are the same on either side."""
        calls = [*self.served, *self.summaries]
        read = sum(CACHE_READ * s.cached + CACHE_WRITE * (s.tokens - s.cached) for s in calls)
        return read + OUTPUT * sum(_count(s.reply["content"]) for s in self.summaries)

    def answer(self, request: Json) -> tuple[int, Json]:
        items = [json.dumps(item) for item in (request["tools"], *request["messages"])]
        tokens = sum(map(_count, items))
        if self.window and tokens > self.window:
            self.refusals += 1
            text = (
                f"This model's maximum context length is {self.window} tokens. "
                f"However, your messages resulted in {tokens} tokens."
            )
            return 400, {"error": {"message": text, "code": "context_length_exceeded"}}
        summarises = _ASKS_FOR_SUMMARY.search(items[-1])
        reply = _summary(request) if summarises else self._reply(request)
        calls = self.summaries if summarises else self.served
        calls.append(Served(request, reply, tokens, self._read_cache(items)))
        finish = "tool_calls" if "tool_calls" in reply else "stop"
        choice = {"index": 0, "message": reply, "finish_reason": finish}
        return 200, {"choices": [choice], "usage": {"prompt_tokens": tokens}}

    def _read_cache(self, items: list[str]) -> int:
        cached = prefix = 0
        for item in items:
            prefix = hash((prefix, item))
            cached += _count(item) if prefix in self._prefixes else 0
            self._prefixes.add(prefix)
        return cached

    def _reply(self, request: Json) -> Json:
        steps: list[Json] = []
        for huts in self.huts:
            steps += [_call("read_report", hut=hut) for hut in huts]
            steps.append(_say("I have read them all."))
        steps.append(_call("file_survey", remark="All in order."))
        return steps[len(self.served)] if len(self.served) < len(steps) else _find_key(request)

    @contextmanager
    def serving(self) -> Iterator[int]:
        """Listen on a free port, and give its number."""
        answer = self.answer

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                status, body = answer(request)
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

            def log_message(self, format: str, *args: Any) -> None:
                pass

        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            try:
                yield server.server_port
            finally:
                server.shutdown()


def _summary(request: Json) -> Json:
    """The first findings of each report in view, at about the length that models write."""
    found = re.findall(
        r"Inspection of the ([\w ]+)\\n(.+?)\\n(.+?)\\n(.+?)\\n", json.dumps(request)
    )
    lines = (f"- {hut}: {' '.join(findings)}" for hut, *findings in found)
    return _say("\n".join(["## Findings", *lines]))


def _find_key(request: Json) -> Json:
    shown = json.dumps(request["messages"])
    asked = re.search(r"where is the (spare key of the [\w ]+ hut)\?", shown)
    if asked and (found := re.search(rf"{asked[1]} is ([\w ]+)\.", shown)):
        return _say(f"It is {found[1]}.")
    offered = any(tool["function"]["name"] == "recall" for tool in request["tools"])
    if asked and offered and "call_recall" not in shown:
        return _call("recall", query=asked[1])
    return _say("I do not know.")


def _say(text: str) -> Json:
    return {"role": "assistant", "content": text}


def _call(name: str, **arguments: str) -> Json:
    id = re.sub(r"\W", "_", "_".join(["call", name, *arguments.values()]))[:40]
    function = {"name": name, "arguments": json.dumps(arguments)}
    calls = [{"id": id, "type": "function", "function": function}]
    return {"role": "assistant", "content": None, "tool_calls": calls}


@cache
def _count(text: str) -> int:
    return int(toktok.batch_count([text], "o200k_base", 1)[0])
