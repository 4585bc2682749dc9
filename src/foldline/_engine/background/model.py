"""The model behind background jobs: the summariser, or the conversation's own model."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from foldline._base import jsonutil, tokenizer
from foldline._base.credentials import error_message
from foldline._base.errors import Detailed, TooLarge, Unreachable, UpstreamFailed
from foldline._base.http import bearer, json_headers
from foldline._base.jsonutil import Json, as_dict, as_dicts, as_text
from foldline._base.settings import Settings
from foldline._engine.client import Endpoint, HelperClient, Watch
from foldline._engine.models.probes import TIMEOUT_SECONDS, Search
from foldline._engine.types import Origin
from foldline._fold.summaries import prompts
from foldline._fold.summaries.checks import without_drafts
from foldline._fold.summaries.types import Rejected
from foldline._wire import WIRES, overflow, sse
from foldline._wire.base import UpstreamAnswer, Usage, Wire

T = TypeVar("T")

# The default context size of the smallest servers.
USUAL_WINDOW = 4096
_SMALLEST_WINDOW = 512
SHRINKS = 4
# With a longer prompt, a local model would exceed `summarizer_timeout`.
_MOST_READ = 12_000
# This includes room for reasoning before the answer.
_MOST_WRITTEN = 4096
_NAME = "the summariser"
# Under the client's idempotency key, a gateway would answer with the client's own reply.
_NOT_REUSED = ("accept-encoding", "content-type", "idempotency-key", "x-idempotency-key")


class TooLong(TooLarge, Detailed):
    """The request did not fit, and the model's `window` is now smaller."""


@dataclass
class Server:
    """A model's endpoint, and its window as far as it is known."""

    wire: Wire
    endpoint: Endpoint
    model: str
    window: int


def upstream_endpoint(origin: Origin) -> Endpoint:
    """The endpoint of a client's request, with the client's credential."""
    reused = {
        name: text for name, text in origin.headers.items() if name.lower() not in _NOT_REUSED
    }
    return Endpoint(_NAME, origin.url, reused | json_headers(None), transport=origin.transport)


def find_server(client: HelperClient, settings: Settings, watch: Watch) -> Server:
    """The configured summariser. It is probed for a model and a window that are not set."""
    base = (settings.summarizer or "").removesuffix("/chat/completions")
    key = settings.summarizer_key

    def get(url: str) -> bytes | None:
        try:
            return client.request(Endpoint(_NAME, url, bearer(key)), None, TIMEOUT_SECONDS, watch)[
                1
            ]
        except Unreachable:
            raise
        except UpstreamFailed:
            return None

    model, window = settings.summarizer_model or "", settings.summarizer_window
    if not model:
        listed = as_dicts(as_dict(jsonutil.parsed(get(f"{base}/models") or b"")).get("data"))
        if len(listed) > 1:
            raise UpstreamFailed("the summariser has several models: set summarizer_model")
        model = as_text(listed[0].get("id")) if listed else ""
    if not window:
        search = Search(base, model)
        for question in search:
            question.answer = get(question.url)
        window = search.window.tokens if search.window else USUAL_WINDOW
    endpoint = Endpoint(_NAME, f"{base}/chat/completions", json_headers(key))
    return Server(WIRES["chat"], endpoint, model, window)


@dataclass
class Model:
    client: HelperClient
    server: Server
    seconds: float
    watch: Watch
    # Called after each answer with its duration, its usage, and whether the usage is estimated.
    billed: Callable[[float, Usage, bool], None]

    @property
    def window(self) -> int:
        return self.server.window

    def ask(self, system: str, text: str, max_tokens: int) -> str:
        """The answer, without drafts and thinking. One that is cut off is `Rejected`."""
        server, asked = self.server, {"role": "user", "content": text}
        body: Json = {"model": server.model}
        if server.wire.name == "responses":
            # ChatGPT's backend accepts only streamed, unstored requests.
            body |= {"instructions": system, "input": [asked], "store": False, "stream": True}
        elif server.wire.name == "messages":
            body |= {"system": system, "messages": [asked], "max_tokens": max_tokens}
        else:
            messages = [{"role": "system", "content": system}, asked]
            body |= {"messages": messages, "max_tokens": max_tokens}
        try:
            return self.send(body)
        except TooLong:
            sent = tokenizer.count(system + text) + max_tokens
            server.window = max(min(server.window, sent * 3 // 4), _SMALLEST_WINDOW)
            raise

    def send(self, body: Json, expected: Usage | None = None) -> str:
        """`expected` is the prompt's usage, which is billed if the server reports none."""
        server, started = self.server, time.monotonic()
        try:
            status, answer = self.client.post(server.endpoint, body, self.seconds, self.watch)
        except UpstreamFailed as error:
            # A call that timed out or was broken off has been read, and is charged for.
            if expected and not isinstance(error, Unreachable):
                self.billed(time.monotonic() - started, expected, True)
            raise
        round = _read(server.wire, answer) if status == 200 else None
        if round is None or round.error:
            refusal = jsonutil.dumps(round.error) if round else answer
            message = error_message(refusal, server.endpoint.url, server.endpoint.headers)
            if said := overflow.overflow_in(status, answer):
                server.window = max(min(server.window, said.window or 10**9), _SMALLEST_WINDOW)
                raise TooLong("the request is too long for the summariser", message)
            raise UpstreamFailed(f"the summariser sent an error with status {status}", message)

        messages = [server.wire.read(item) for item in round.items]
        text = "\n".join(message.text for message in messages)
        own = expected or Usage(prompt=tokenizer.count(jsonutil.dumps(body).decode()))
        own = own._replace(output=tokenizer.count(text))
        self.billed(time.monotonic() - started, round.usage or own, not round.usage)
        if any(message.calls for message in messages):
            raise Rejected("it is shaped like a tool call")
        if not round.complete:
            raise Rejected("it is cut off")
        return without_drafts(text)


def answer_tokens(model: Model) -> int:
    return min(model.window // 4, _MOST_WRITTEN)


def room_for(model: Model, instruction: str, least: int = 100) -> int:
    """The tokens of a record that fit beside an instruction and the answer."""
    frame = tokenizer.count(prompts.SYSTEM + prompts.of_record("", instruction)) + 64
    # Small models' tokenizers count up to a quarter more than ours.
    room = min((model.window - answer_tokens(model)) * 4 // 5 - frame, _MOST_READ)
    if room < least:
        raise Rejected("the summariser's window is too small for the prompt")
    return room


def shrinking(ask: Callable[[], T]) -> T:
    """Retry after each overflow error, which shrinks the model's window."""
    for _ in range(SHRINKS):
        with suppress(TooLong):
            return ask()
    return ask()


def _read(wire: Wire, answer: bytes) -> UpstreamAnswer | None:
    # Naming one of our tools makes the reader assemble a streamed reply, and not just relay it.
    reply = wire.reply(["recall"])
    reply.begin()
    if sse.opens_stream(bytearray(answer[:32])):
        splitter = sse.Splitter()
        for event in (*splitter.feed(answer), *splitter.flush()):
            reply.relay(event)
    elif body := as_dict(jsonutil.parsed(answer)):
        reply.take(body)
    else:
        return None
    return reply.answer()
