"""The model that idle work asks: a summariser, or the conversation's own."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

from foldline._base import jsonutil, tokenizer
from foldline._base.errors import TooLarge, Unreachable, UpstreamFailed
from foldline._base.http import bearer
from foldline._base.jsonutil import Json, as_dict, as_dicts, as_text
from foldline._base.settings import Settings
from foldline._engine.background.fetch import fetch
from foldline._engine.models.probes import TIMEOUT_SECONDS, Search
from foldline._fold.summaries import Rejected, prompts
from foldline._fold.summaries.checks import without_drafts
from foldline._wire import WIRES, overflow, sse
from foldline._wire.base import UpstreamAnswer, Usage, Wire

T = TypeVar("T")

# What the smallest servers give a model unless told otherwise.
USUAL_WINDOW = 4096
_SMALLEST_WINDOW = 512
SHRINKS = 4
# A longer prompt would keep a local model past its watchdog.
_MOST_READ = 12_000
# It leaves a model room to think first.
_MOST_WRITTEN = 4096
# Under the client's idempotency key, a gateway would answer with the client's own reply.
_NOT_REUSED = ("content-type", "idempotency-key", "x-idempotency-key")


class TooLong(TooLarge):
    """The request did not fit, and the model's `window` is now smaller."""


@dataclass
class Server:
    """Where a model is asked, and what has been learnt of it."""

    wire: Wire
    url: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    model: str
    window: int
    # OpenAI's newer models refuse the older name, and many other servers know no other.
    limit_field: str = "max_tokens"


def find_server(settings: Settings, watch: Callable[[], None]) -> Server:
    """The summariser of the settings. It is asked for what they leave out."""
    base = (settings.summarizer or "").removesuffix("/chat/completions")
    headers = bearer(settings.summarizer_key)

    def get(url: str) -> bytes | None:
        try:
            return fetch(url, headers, None, TIMEOUT_SECONDS, watch)[1]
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
    return Server(WIRES["chat"], f"{base}/chat/completions", headers, model, window)


@dataclass
class Model:
    server: Server
    seconds: float
    watch: Callable[[], None]
    # Told of each answered call: its seconds, its usage, and whether that is our own count.
    billed: Callable[[float, Usage, bool], None]

    @property
    def window(self) -> int:
        return self.server.window

    def ask(self, system: str, text: str, max_tokens: int) -> str:
        """The answer, without drafts and thinking. One that is cut off is `Rejected`."""
        server, asked = self.server, {"role": "user", "content": text}
        body: Json = {"model": server.model}
        if server.wire.name == "responses":
            # ChatGPT's backend takes nothing else.
            body |= {"instructions": system, "input": [asked], "store": False, "stream": True}
        elif server.wire.name == "messages":
            body |= {"system": system, "messages": [asked], "max_tokens": max_tokens}
        else:
            messages = [{"role": "system", "content": system}, asked]
            body |= {"messages": messages, server.limit_field: max_tokens}
        try:
            return self.send(body)
        except TooLong:
            sent = tokenizer.count(system + text) + max_tokens
            server.window = max(min(server.window, sent * 3 // 4), _SMALLEST_WINDOW)
            raise

    def send(self, body: Json) -> str:
        server, sent, started = self.server, jsonutil.dumps(body), time.monotonic()
        headers = {n: v for n, v in server.headers.items() if n.lower() not in _NOT_REUSED}
        headers["Content-Type"] = "application/json"
        status, answer = fetch(server.url, headers, sent, self.seconds, self.watch)
        if status == 400 and "max_tokens" in body and b"max_completion_tokens" in answer:
            server.limit_field = "max_completion_tokens"
            return self.send(
                {server.limit_field if k == "max_tokens" else k: body[k] for k in body}
            )
        round = _read(server.wire, answer) if status == 200 else None
        if round is None or round.error:
            if said := overflow.overflow_in(status, answer):
                server.window = max(min(server.window, said.window or 10**9), _SMALLEST_WINDOW)
                raise TooLong("the request is too long for the summariser")
            raise UpstreamFailed(f"the summariser answered with an error (status {status})")

        messages = [server.wire.read(item) for item in round.items]
        text = "\n".join(message.text for message in messages)
        own = Usage(prompt=tokenizer.count(sent.decode()), output=tokenizer.count(text))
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
    """Ask again while each refusal makes the window smaller."""
    for _ in range(SHRINKS):
        with suppress(TooLong):
            return ask()
    return ask()


def _read(wire: Wire, answer: bytes) -> UpstreamAnswer | None:
    # Named as ours, so that a reply which might hold a call is put together from its pieces.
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
