"""An MCP server with no tools, through which Codex starts the standing proxy.

Codex skips a hook until its user trusts it, but starts an MCP server at once, and shows why a
required one failed.
"""

import json
import os
import sys
import threading
import time
from contextlib import suppress

from foldline._base import proxies
from foldline._base.errors import FoldlineError
from foldline._base.jsonutil import Json, as_dict, parsed
from foldline._cli.launch import standing

_WATCH_SECONDS = 5


def serve() -> int:
    failure = standing.start_for_agent()
    if not failure and not os.environ.get(standing.UNDER_RUN):
        threading.Thread(target=_watch, daemon=True).start()
    for line in sys.stdin.buffer:
        if "id" in (request := as_dict(parsed(line.decode(errors="replace")))):
            answer = {"jsonrpc": "2.0", "id": request["id"]} | _answer(request, failure)
            print(json.dumps(answer), flush=True)
    return 0


def _answer(request: Json, failure: str) -> Json:
    hello = {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "serverInfo": {"name": "foldline", "version": "1"},
    }
    results = {"initialize": hello, "ping": {}, "tools/list": {"tools": []}}
    if (method := str(request.get("method"))) not in results:
        return {"error": {"code": -32601, "message": "Method not found"}}
    return (
        {"error": {"code": -32603, "message": failure}} if failure else {"result": results[method]}
    )


def _watch() -> None:
    """Restart a proxy that was killed, and so is still listed. `foldline stop` is respected."""
    while True:
        time.sleep(_WATCH_SECONDS)
        if any(proxy.command == "start" for proxy in proxies.known()):
            with suppress(FoldlineError):
                standing.ensure()
