"""The provider without HTTP: check a request, bill it, and ask the scripted model."""

import json
import math
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from . import chat, dialects, messages, responses
from .cache import HOUR, Cache, lifetime
from .errors import OVERFLOW, InvalidError, Rejected, refusal, require
from .prompt import Prompt, count, measure, total, truncate
from .script import Raw, Say, Seen, spelled

WIRES = {"chat": chat, "messages": messages, "responses": responses}
_ASKS_FOR_NOTES = "Pause the work, and call no tool."
_DATA = re.compile(r'(?:;base64,|"data": ")([^"]+)')
NOTES = "## Requests\n- get on with the work\n## Current state\n- all is calm"
READ_PRICE, WRITE_PRICE, HOUR_WRITE_PRICE = 0.1, 1.25, 2


@dataclass(eq=False)
class Provider:
    """Settings are read at each request, so a test may change them midway."""

    model: Callable[[Seen], Say | Raw] = lambda seen: Say("ok")
    window: int = 1_000_000
    max_input: int | None = None  # a limit on the prompt alone
    clock: Callable[[], float] = lambda: 0  # by default no cache expires
    overflow: str | None = None  # a key of OVERFLOW, or "ollama"; by default the wire's own
    rules: Collection[str] = ()  # keys of dialects.RULES
    token_ratio: float = 1.0  # above 1 for a dearer tokenizer
    max_bytes: int = 32_000_000
    max_images: int | None = None  # by default the wire's own
    max_edge: int | None = None  # of an image, in pixels
    stream_type: str = "text/event-stream"  # ChatGPT's backend does not say so
    notes: Callable[[Seen], Say | Raw] = lambda seen: Say(NOTES)  # answers a call for notes
    routes: dict[str, Any] = field(default_factory=dict)  # path -> JSON, or a Raw

    def __post_init__(self) -> None:
        assert self.overflow in (None, "ollama", *OVERFLOW), self.overflow
        assert set(self.rules) <= set(dialects.RULES), self.rules
        self.seen: list[Seen] = []
        # Calls for notes come at any moment, so they are kept apart from the script's requests.
        self.noted: list[Seen] = []
        self.rejected: list[Rejected] = []
        self.bill = 0.0
        self.stored: dict[str, list[dict] | None] = {}  # the items under each Responses id
        self.dropped = threading.Event()  # a client hung up on a held reply
        self._caches: dict[tuple[str, str], Cache] = defaultdict(Cache)
        self._lock = threading.Lock()

    def accept(
        self,
        body: dict,
        wire: str = "chat",
        headers: Mapping[str, str] | None = None,
        size: int | None = None,
    ) -> Seen:
        """Check and bill a request of `size` bytes, or raise Rejected."""
        headers = {name.lower(): value for name, value in (headers or {}).items()}
        prompt = self._read(body, wire, headers, size)
        truncated = self._fit(prompt, wire)
        for_notes = any(_ASKS_FOR_NOTES in part.text for part in prompt.parts[-3:])
        with self._lock:
            cache, seconds = self._caches[wire, str(body.get("model"))], lifetime(body)
            read, written = cache.use(prompt, self.clock(), seconds)
            tokens = self._priced(total(prompt.parts))
            if truncated:
                tokens = min(tokens, self.window)
            cached = min(tokens, self._priced(read))
            written = min(tokens, self._priced(read + written)) - cached
            write_price = HOUR_WRITE_PRICE if seconds == HOUR else WRITE_PRICE
            self.bill += READ_PRICE * cached + write_price * written + (tokens - cached - written)
            before = self.seen[-1].prompt.parts if self.seen else []
            seen = Seen(
                wire=wire,
                body=body,
                headers=headers,
                number=-1 - len(self.noted) if for_notes else len(self.seen),
                tokens=tokens,
                cached=cached,
                written=written,
                extends=prompt.parts[: len(before)] == before,
                truncated=truncated,
                tools=prompt.tools,
                results=prompt.results,
                prompt=prompt,
            )
            (self.noted if for_notes else self.seen).append(seen)
        return seen

    def say(self, seen: Seen) -> Say | Raw:
        return self.notes(seen) if seen.number < 0 else self.model(seen)

    def answer(
        self, body: dict, wire: str = "chat", headers: Mapping[str, str] | None = None
    ) -> dict:
        """Accept a request and return the model's reply as it is sent without streaming."""
        seen = self.accept(body, wire, headers)
        say = self.say(seen)
        assert isinstance(say, Say), "anything but a Say needs `serving`"
        return self.render(seen, say)

    def render(self, seen: Seen, say: Say) -> dict:
        calls = "".join(name + spelled(arguments) for name, arguments in say.calls)
        output = self._priced(count(say.thinking + say.text + calls))
        reply = WIRES[seen.wire].reply(seen, say, output, self.rules)
        if seen.wire == "responses":
            responses.keep(seen.body, reply, self.stored)
        return reply

    def count(
        self, body: dict, wire: str = "chat", headers: Mapping[str, str] | None = None
    ) -> int:
        """The size of a valid request, however large, with no bill and no change to the cache."""
        if wire == "messages" and isinstance(body, dict):
            body = body | {"max_tokens": 2**31}  # counting needs no output limit
        return self._priced(total(self._read(body, wire, headers or {}, None).parts))

    def expire(self) -> None:
        """Empty the caches, as a long pause would."""
        self._caches.clear()

    def _priced(self, tokens: int) -> int:
        return math.ceil(tokens * self.token_ratio)

    def _read(self, body: dict, wire: str, headers: Mapping[str, str], size: int | None) -> Prompt:
        reader = WIRES[wire]
        size = size or len(json.dumps(body, ensure_ascii=False).encode(errors="backslashreplace"))
        max_images = reader.MAX_IMAGES if self.max_images is None else self.max_images
        try:
            require(size <= self.max_bytes, "Request exceeds the maximum size", 413)
            require(isinstance(body, dict), "We could not parse the JSON body of your request.")
            if wire == "responses":
                body = responses.with_history(body, self.stored)
            prompt = reader.read(body, headers, self.rules)
            require(
                sum(part.kind == "image" for part in prompt.parts) <= max_images,
                f"Too many images in request. Maximum allowed: {max_images}.",
            )
            for source in _DATA.findall(json.dumps(body)) if self.max_edge else ():
                edge, (width, height) = self.max_edge, measure(source)
                require(
                    max(width, height) <= edge,
                    f"input size exceed limit {edge}x{edge},current input:({width},{height})",
                )
        except InvalidError as error:
            raise self._noted(refusal(wire, str(error), error.status)) from None
        except (AttributeError, LookupError, TypeError) as error:
            # This stands in for a schema: the readers take every required field for granted.
            raise self._noted(refusal(wire, f"Missing or mistyped field: {error!r}")) from error
        return prompt

    def _fit(self, prompt: Prompt, wire: str) -> bool:
        """Refuse a prompt that overflows, or else say whether it had to be truncated."""
        tokens = self._priced(total(prompt.parts))
        if self.overflow == "ollama":
            if tokens > self.window:
                prompt.parts = truncate(prompt.parts, int(self.window / self.token_ratio))
                prompt.blocks = None
            return tokens > self.window
        if self.max_input and tokens > self.max_input:
            raise self._noted(OVERFLOW["gpt-5"](tokens, 0, self.max_input))
        if tokens + prompt.output_limit > self.window:
            wording = OVERFLOW[self.overflow or WIRES[wire].OVERFLOW]
            raise self._noted(wording(tokens, prompt.output_limit, self.window))
        return False

    def _noted(self, rejected: Rejected) -> Rejected:
        self.rejected.append(rejected)
        return rejected
