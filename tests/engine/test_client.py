"""The client that the summariser, embeddings and captions share."""

import gc
import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from foldline._base.errors import Unavailable
from foldline._engine.client import Backoff, Endpoint, HelperClient


class Handler(BaseHTTPRequestHandler):
    """Like OpenAI's newer models, it refuses `max_tokens`."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.seen.append((body, self.headers["Cookie"]))
        self.server.asked.set()
        self.server.open.wait(30)
        self.send_response(400 if "max_tokens" in body else 200)
        self.send_header("Set-Cookie", "session=1")
        self.end_headers()
        self.wfile.write(b"Use max_completion_tokens." if "max_tokens" in body else b"ok")

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.asked, server.open = [], threading.Event(), threading.Event()
        server.open.set()
        server.handle_error = lambda *_: None  # A cancelled request hangs up.
        # By name, since aiohttp keeps no cookie from an IP address anyway.
        server.endpoint = Endpoint("the model", f"http://localhost:{server.server_port}/", {})
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.open.set()
        server.shutdown()


def loops():
    return {thread for thread in threading.enumerate() if thread.name == "foldline-http"}


def test_the_name_of_the_output_limit_is_learnt_once_and_no_cookie_is_kept(server):
    with closing(HelperClient()) as client:
        for _ in range(2):
            assert client.post(server.endpoint, {"max_tokens": 9}, 30) == (200, b"ok")
    assert server.seen == [({"max_tokens": 9}, None), *[({"max_completion_tokens": 9}, None)] * 2]


class DropsReusedConnections(Handler):
    """As llama.cpp may, it offers keep-alive and then hangs up on the next request."""

    protocol_version = "HTTP/1.1"
    answered = False

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        if self.answered:
            self.close_connection = True
            return
        self.answered = True
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()


def test_no_call_is_lost_to_a_connection_that_the_server_drops(server):
    server.RequestHandlerClass = DropsReusedConnections
    with closing(HelperClient()) as client:
        assert [client.post(server.endpoint, {}, 30) for _ in range(2)] == [(200, b"")] * 2


def test_closing_cancels_a_request_in_flight_and_ends_the_loop(server):
    others, client = loops(), HelperClient()
    server.open.clear()
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(client.post, server.endpoint, {}, 30)
        assert server.asked.wait(30)
        client.close()
        assert isinstance(call.exception(10), Unavailable)
    with pytest.raises(Unavailable):
        client.post(server.endpoint, {}, 30)
    assert not loops() - others


def test_requests_share_one_loop_which_ends_when_the_client_is_dropped(server):
    others, client = loops(), HelperClient()
    for _ in range(2):
        client.post(server.endpoint, {}, 30)
    (loop,) = loops() - others
    del client
    gc.collect()
    loop.join(10)
    assert not loop.is_alive()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="Windows has no fork")
def test_both_sides_of_a_fork_can_call_and_exit_without_closing(server):
    program = """if True:
        import gc, os, sys
        from foldline._engine.client import Endpoint, HelperClient
        client = HelperClient()
        call = lambda: client.post(Endpoint("the model", sys.argv[1], {}), {}, 30)
        call()
        if os.fork():
            assert os.wait()[1] == 0
        gc.collect()
        print(call()[0])
    """
    command = [sys.executable, "-W", "ignore", "-c", program, server.endpoint.url]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (ran.returncode, ran.stdout.split(), ran.stderr) == (0, ["200", "200"], "")


def test_the_pause_doubles_up_to_a_minute_until_a_success():
    now = 0
    backoff = Backoff(20, lambda: now)
    assert [backoff.fail() for _ in range(4)] == [20, 40, 60, 60]
    assert backoff.paused
    now = 60
    assert not backoff.paused
    backoff.succeed()
    assert backoff.fail() == 20
