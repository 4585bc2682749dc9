"""`servers.py PORT` is an upstream that answers at once. `servers.py PORT URL` is a bare relay.

With COPY set in its environment, the relay does not parse the body.
"""

import asyncio
import json
import os
import sys

import aiohttp
from aiohttp import web

EVENTS = {"Content-Type": "text/event-stream"}


def _event(delta: dict, finish: str | None = None) -> bytes:
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    chunk = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "bench"}
    return f"data: {json.dumps(chunk | {'choices': [choice]})}\n\n".encode()


async def answer(request: web.Request) -> web.StreamResponse:
    """The header X-Ticks asks for that many more events, 5 ms apart."""
    await request.read()
    response = web.StreamResponse(headers=EVENTS)
    await response.prepare(request)
    await response.write(_event({"role": "assistant", "content": "Fine."}))
    for _ in range(int(request.headers.get("X-Ticks", 0))):
        await asyncio.sleep(0.005)
        await response.write(_event({"content": " Yes."}))
    await response.write(_event({}, "stop") + b"data: [DONE]\n\n")
    return response


async def stall(request: web.Request) -> web.Response:
    """A summariser that takes as many seconds as its path says."""
    await request.read()
    await asyncio.sleep(float(request.match_info["seconds"]))
    choice = {"message": {"role": "assistant", "content": "Hm."}, "finish_reason": "stop"}
    return web.json_response({"choices": [choice]})


async def relay(request: web.Request) -> web.StreamResponse:
    body = await request.read()
    if "COPY" not in os.environ:
        body = json.dumps(json.loads(body)).encode()
    async with request.app["session"].post(request.path, data=body) as upstream:
        response = web.StreamResponse(headers=EVENTS)
        await response.prepare(request)
        async for chunk in upstream.content.iter_any():
            await response.write(chunk)
    return response


async def application(upstream: str | None) -> web.Application:
    app = web.Application(client_max_size=2**28)
    if upstream:
        app["session"] = aiohttp.ClientSession(upstream)
    app.router.add_post("/v1/chat/completions", relay if upstream else answer)
    app.router.add_post("/stall/{seconds}/chat/completions", stall)
    return app


if __name__ == "__main__":
    port, upstream = int(sys.argv[1]), sys.argv[2] if sys.argv[2:] else None
    web.run_app(application(upstream), host="127.0.0.1", port=port, print=None, access_log=None)
