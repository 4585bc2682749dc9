"""The provider over HTTP, on a loopback port."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator
from functools import partial

from aiohttp import web

from tests.background import in_background

from .errors import Rejected, refusal
from .provider import WIRES, Provider
from .script import Raw, Say

PATHS = {
    "/v1/chat/completions": "chat",
    "/v1/messages": "messages",
    "/v1/messages/count_tokens": "messages",
    "/v1/responses": "responses",
}

_STREAM = {"Content-Type": "text/event-stream"}


def serving(provider: Provider) -> contextlib.AbstractContextManager[str]:
    """Serve from a background thread, and give the base URL, which ends in `/v1`."""
    return in_background(_serving(provider))


@contextlib.asynccontextmanager
async def _serving(provider: Provider) -> AsyncIterator[str]:
    app = web.Application(client_max_size=2**30)  # the provider words its own 413
    app.router.add_route("*", "/{path:.*}", partial(_handle, provider))
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    finally:
        await runner.cleanup()


async def _handle(provider: Provider, request: web.Request) -> web.StreamResponse:
    data = await request.read()
    try:
        body = json.loads(data)
    except ValueError:
        body = data.decode(errors="replace")
    headers = {name.lower(): value for name, value in request.headers.items()}
    if request.path in provider.routes:
        fixed = provider.routes[request.path]
        return _plain(fixed if isinstance(fixed, Raw) else Raw(200, fixed))
    wire = PATHS.get(request.path)
    if request.method != "POST" or wire is None:
        echo = {"method": request.method, "path": request.path, "query": dict(request.query)}
        return _plain(Raw(200, echo | {"headers": headers, "body": body}))

    try:
        if request.path.endswith("/count_tokens"):
            return _plain(Raw(200, {"input_tokens": provider.count(body, wire, headers)}))
        seen = provider.accept(body, wire, headers, len(data))
    except Rejected as rejected:
        if rejected.in_stream and body.get("stream"):
            events = WIRES[wire].failure([], rejected.body["error"])
            return _plain(Raw(200, b"".join(map(_sse, events)), _STREAM))
        return _plain(Raw(rejected.status, rejected.body))
    say = await asyncio.to_thread(provider.say, seen)  # a scripted model may block
    if isinstance(say, Raw):
        return _plain(say)
    send = _send_stream if body.get("stream") else _send_whole
    return await send(provider, request, wire, body, say, provider.render(seen, say))


async def _send_stream(provider, request, wire, body, say, whole) -> web.StreamResponse:
    events = list(WIRES[wire].stream(body, whole))
    at = len(events) // 2 if say.at is None else say.at
    first, rest = events[:at], events[at:]
    if say.error:
        rest = WIRES[wire].failure(first, refusal(wire, say.error, 500).body["error"])
    response = web.StreamResponse(headers={"Content-Type": provider.stream_type})
    await response.prepare(request)
    for event in first:
        await response.write(_sse(event))
    await _hold(provider, say)
    if say.cut:
        request.transport.close()
        return response
    for event in rest:
        await response.write(_sse(event))
    return response


async def _send_whole(provider, request, wire, body, say, whole) -> web.StreamResponse:
    await _hold(provider, say)
    if say.error:
        return _plain(Raw(500, refusal(wire, say.error, 500).body))
    if not say.cut:
        return _plain(Raw(200, whole))
    data = _encoded(whole)
    response = web.StreamResponse(headers={"Content-Type": "application/json"})
    response.content_length = len(data)
    await response.prepare(request)
    await response.write(data[: len(data) // 2])
    request.transport.close()
    return response


async def _hold(provider: Provider, say: Say) -> None:
    try:
        while say.hold and not say.hold.is_set():
            await asyncio.sleep(0.005)
    except asyncio.CancelledError:  # aiohttp cancels a handler whose client has gone
        provider.dropped.set()
        raise


def _encoded(value: object) -> bytes:
    # A lone surrogate has no UTF-8 form, and its backslash form is a valid JSON escape.
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace")


def _sse(event: dict | str) -> bytes:
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return name.encode() + b"data: " + _encoded(event) + b"\n\n"


def _plain(raw: Raw) -> web.Response:
    if isinstance(raw.body, str | bytes):
        return web.Response(status=raw.status, body=raw.body, headers=raw.headers)
    response = web.Response(status=raw.status, body=_encoded(raw.body), headers=raw.headers)
    response.headers.setdefault("Content-Type", "application/json")
    return response
