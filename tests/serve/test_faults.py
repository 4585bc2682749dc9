"""Bad requests, failing upstreams, clients that leave, and Foldline's own faults."""

import asyncio
import gzip
import json
import logging
import socket
import threading
import zlib
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from foldline import FoldlineError
from foldline._base.errors import Unreachable
from foldline._base.settings import validate
from foldline._engine import Core
from foldline._serve.body import MAX_BODY_BYTES, zstd
from foldline._serve.server import serving
from foldline._serve.upstream import Upstream
from tests.fake import Say
from tests.serve.rig import PATHS, TOOL, dead_address, proxy, request

RECALL = Say(calls=[("recall", {"handle": "m1"})])


@pytest.mark.parametrize("wire", PATHS)
def test_bad_bodies_are_refused_in_the_wires_shape(client, provider, wire):
    deep = json.dumps(request(0, wire, extra="@")).replace('"@"', "[" * 500 + "]" * 500).encode()
    for body, cause in (
        (b"{oops", "not valid JSON"),
        (b"\xff\xfe\xff", "not valid JSON"),
        (b"[]", "JSON object"),
        (b"[" * 200_000, "nested"),
        (deep, "nested"),
    ):
        answer = client.post(body, wire=wire)
        assert answer.status == 400
        assert cause in answer.json["error"]["message"]
        assert answer.json.get("type") == ("error" if wire == "messages" else None)
    assert not provider.seen


def test_a_vast_body_is_refused_before_it_is_sent(client):
    assert client.post(b"", {"Content-Length": str(MAX_BODY_BYTES + 1)}).status == 413


@pytest.mark.parametrize(
    ("encoding", "pack"),
    [("zstd", zstd.compress), ("gzip", gzip.compress), ("deflate", zlib.compress)],
)
def test_compressed_bodies_are_decoded_and_folded(client, provider, encoding, pack):
    headers = {"Content-Encoding": encoding}
    assert client.post(pack(json.dumps(request(40)).encode()), headers).status == 200
    assert provider.seen[0].tokens < 4000
    assert "content-encoding" not in provider.seen[0].headers
    refused = client.post(b"@@ not packed", headers)
    assert refused.status == 400
    assert b"@" not in refused.body


def test_a_small_body_cannot_unpack_into_a_vast_one(client):
    packed = zstd.compress(bytes(2**20)) * (MAX_BODY_BYTES // 2**20 + 1)
    assert client.post(packed, {"Content-Encoding": "zstd"}).status == 413


def test_an_unknown_encoding_is_named(client):
    assert "zstd" in client.post(b"{}", {"Content-Encoding": "lzw"}).json["error"]["message"]


def test_an_unreachable_upstream():
    with dead_address() as url, proxy(url) as client:
        call, relayed = client.post(request()), client.get("/v1/messages/batches")
    assert (call.status, relayed.status) == (502, 502)
    assert f"Cannot reach the upstream {url}" in call.json["error"]["message"]
    assert relayed.json["type"] == "error"


def test_the_proxy_cannot_be_its_own_upstream():
    async def start(url):
        async with serving(Core(validate({"store": ":memory:"})), url, urlsplit(url).port):
            pass

    with dead_address() as url, pytest.raises(FoldlineError, match="the proxy's own address"):
        asyncio.run(start(url))


@pytest.mark.parametrize(("kept", "status", "calls"), [(True, 200, 3), (False, 502, 1)])
def test_a_call_is_sent_again_only_if_a_kept_connection_was_closed(kept, status, calls):
    answers = [True, False, True] if kept else [False, True]
    heard = []

    class Dropping(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            heard.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.close_connection = not answers.pop(0)
            if not self.close_connection:
                self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}")

    with ThreadingHTTPServer(("127.0.0.1", 0), Dropping) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        with proxy(f"http://127.0.0.1:{server.server_port}/v1", window=4000) as client:
            got = [client.post(request()).status for _ in range(1 + kept)]
        server.shutdown()
    assert (got[-1], len(heard)) == (status, calls)


def test_a_host_that_is_not_found_is_looked_up_once(monkeypatch):
    asked = []

    def not_found(host, *_, **__):
        asked.append(host)
        raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")

    async def call():
        upstream = Upstream("http://localhost/v1")
        try:
            async with upstream.request("POST", upstream.base, data=b"{}"):
                pass
        finally:
            await upstream.aclose()

    monkeypatch.setattr(socket, "getaddrinfo", not_found)
    with pytest.raises(Unreachable, match="name resolution"):
        asyncio.run(call())
    assert asked == ["localhost"]


def test_a_fixed_part_larger_than_the_window(client, provider):
    body = request()
    body["messages"].insert(0, {"role": "system", "content": "Mind the rule. " * 2000})
    answer = client.post(body)
    assert answer.status == 400
    assert "system prompt and tools" in answer.json["error"]["message"]
    assert not provider.seen


@pytest.mark.parametrize("stream", [False, True])
def test_hanging_up_cancels_the_upstream_call(client, provider, stream):
    asked = threading.Event()
    provider.model = lambda seen: asked.set() or Say("one two three", hold=threading.Event())
    with closing(client.start("POST", PATHS["chat"], request(stream=stream))) as connection:
        assert asked.wait(30)
        if stream:
            with connection.getresponse() as response:
                assert response.readline().startswith(b"data:")
    assert provider.dropped.wait(30)


def test_keep_alives_flow_during_recall(upstream, provider):
    hold = threading.Event()
    provider.model = lambda seen: Say("found", hold=hold, at=0) if seen.results else RECALL
    with proxy(upstream, {"keep_alive_seconds": 0.01}, window=4000) as client:
        body = request(stream=True, tools=[TOOL])
        with closing(client.start("POST", PATHS["chat"], body)) as connection:
            response, pulses = connection.getresponse(), 0
            while pulses < 3:
                line = response.readline()
                assert line
                pulses += line.startswith(b":")
            hold.set()
            rest = response.read()
    assert rest.endswith(b"data: [DONE]\n\n")
    assert b"recall" not in rest


def test_a_broken_stream_ends_in_an_error_event(client, provider):
    provider.model = lambda seen: Say("one two three", cut=True)
    assert b'"error"' in client.post(request(stream=True)).body


def test_an_internal_error_is_a_503_or_a_final_event(client, provider, caplog):
    class Broken:
        def __getattr__(self, name):
            raise RuntimeError("sk-" + "secret")

    def break_midway(seen):
        client.core.store = client.core.models = Broken()
        return RECALL

    store, provider.model = client.core.store, break_midway
    streamed, plain = client.post(request(stream=True, tools=[TOOL])), client.post(request())
    client.core.store = store
    assert streamed.status == 200
    assert b"internal error" in streamed.body.splitlines()[-2] + streamed.body.splitlines()[-4]
    assert (plain.status, plain.json["error"]["type"]) == (503, "server_error")
    assert "RuntimeError" in caplog.text
    assert "sk-secret" not in caplog.text


def test_no_credential_is_stored_or_logged(upstream, provider, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    caplog.set_level(logging.WARNING, "aiohttp.access")  # The fake provider's own.
    caplog.handler.setLevel(logging.INFO)
    provider.window = 4000
    headers = {"Authorization": "Bearer sk-secret", "x-api-key": "sk-secret"}
    path = PATHS["chat"] + "?key=sk-secret"
    with proxy(upstream, store=str(tmp_path / "store.db")) as client:
        assert client.send("POST", path, request(40), headers).status == 200
        provider.model = lambda seen: Say(cut=True)
        assert client.send("POST", path, request(41), headers).status == 502
        with socket.create_connection(("127.0.0.1", urlsplit(client.address).port)) as raw:
            raw.sendall(b"GET / HTTP/1.1\r\nAuthorization: Bearer sk-secret\x00\r\n\r\n")
            assert b" 400 " in raw.recv(100)
        stored = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert provider.seen[0].headers["authorization"] == "Bearer sk-secret"
    assert "folded" in caplog.text
    assert "sk-secret" not in caplog.text
    assert b"sk-secret" not in stored


def test_a_recall_beside_many_large_results_still_reaches_the_model(client, provider):
    body = request(1, tools=[TOOL])
    calls = [("recall", {"handle": "m2"}), *[("bash", {})] * 5]
    provider.model = lambda seen: Say(calls=calls)
    reply = client.post(body).json["choices"][0]["message"]
    recalled = body["messages"][1]["content"]
    body["messages"] += [reply] + [
        {"role": "tool", "tool_call_id": call["id"], "content": "word " * 9000}
        for call in reply["tool_calls"]
    ]
    assert client.post(body).status == 200
    first, *others = provider.seen[-1].results
    assert first == recalled
    assert len(others) == 5 and "[cut: " in others[-1]
