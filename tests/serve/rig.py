"""A real proxy in a thread, a plain HTTP client, and small requests."""

import contextlib
import http.client
import json
import re
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from foldline._base.settings import validate
from foldline._engine import Core
from foldline._serve.server import serving
from tests.background import in_background

PATHS = {"chat": "/v1/chat/completions", "messages": "/v1/messages", "responses": "/v1/responses"}
TOKEN = "the-owners-token"
TOOL = {"type": "function", "function": {"name": "bash", "parameters": {"type": "object"}}}


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Client:
    address: str
    core: Core | None = None
    # The inspector's, which is sent as its page sends it.
    token: str | None = None

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection(urlsplit(self.address).netloc, timeout=30)

    def start(self, method, path, body=None, headers=None) -> http.client.HTTPConnection:
        data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        connection = self.connect()
        own = {"X-Foldline-Key": self.token} if self.token and "/_foldline/api/" in path else {}
        connection.request(method, path, data, own | (headers or {}))
        return connection

    def send(self, method, path, body=None, headers=None) -> Answer:
        with contextlib.closing(self.start(method, path, body, headers)) as connection:
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())

    def get(self, path, headers=None) -> Answer:
        return self.send("GET", path, None, headers)

    def post(self, body, headers=None, wire="chat") -> Answer:
        version = {"anthropic-version": "2023-06-01"} if wire == "messages" else {}
        return self.send("POST", PATHS[wire], body, version | (headers or {}))


@contextlib.contextmanager
def proxy(upstream: str, options: dict | None = None, **settings) -> Iterator[Client]:
    core = Core(validate({"store": ":memory:"} | settings))
    server = serving(core, upstream, 0, token=TOKEN, shutdown_seconds=0.1, **(options or {}))
    with contextlib.closing(core), in_background(server) as address:
        yield Client(address, core, TOKEN)


def following(link: str) -> Client:
    """The client of whoever opens a link that a command printed."""
    if link.startswith("file:"):
        link = Path(url2pathname(urlsplit(link).path)).read_text()
    address, token = re.search(r"(http://[^/]+)/_foldline/(?:#token=(\w+))?", link).groups()
    return Client(address, token=token)


@contextlib.contextmanager
def dead_address() -> Iterator[str]:
    """A port that is ours, and refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}/v1"


def history(turns: int) -> list[dict]:
    """About 200 tokens a turn, and then a question."""
    messages = []
    for n in range(turns):
        words = " ".join(f"step{n} checks item {i}" for i in range(30))
        messages.append({"role": "user", "content": f"Please do task {n}."})
        messages.append({"role": "assistant", "content": f"The code word is plum{n}. {words}"})
    return [*messages, {"role": "user", "content": f"Please do task {turns}."}]


def request(turns: int = 0, wire: str = "chat", **fields) -> dict:
    if wire == "responses":
        return {"model": "m", "input": history(turns), "store": False} | fields
    limit = {"max_tokens": 100} if wire == "messages" else {}
    return {"model": "m", "messages": history(turns)} | limit | fields
