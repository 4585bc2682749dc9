"""The state machine: what the upstream answered, and what the client is sent for it."""

from typing import Literal, Self
from urllib.parse import urlsplit

from foldline._base import jsonutil
from foldline._base.credentials import error_message
from foldline._base.errors import CannotFit, FoldlineError, UpstreamFailed
from foldline._base.jsonutil import Json, as_dict
from foldline._base.people import CONVERSATION_HEADER, Sender
from foldline._engine import Core
from foldline._engine.background.jobs import Live
from foldline._engine.exchange.chain import Chain
from foldline._engine.exchange.views import Views
from foldline._engine.report import RELAYED
from foldline._engine.types import ModelCall, Origin, Prepared
from foldline._wire import WIRES, sse
from foldline._wire.base import UpstreamAnswer, Wire, cut_short
from foldline._wire.responses.format import Compaction

MAX_REPLY_BYTES = 256 * 2**20
# These describe a body as it arrived, so they are dropped when it is decoded or rewritten.
BODY_HEADERS = ("content-encoding", "content-length", "content-md5", "transfer-encoding")
_NO_SUCH_ROUTE = (404, 405, 501)
_ROUTED = (*WIRES.values(), Compaction())


def route(path: str) -> tuple[Wire, bool] | None:
    """The wire that a URL's path belongs to, and whether it asks only for a count of tokens."""
    for wire in _ROUTED:
        if wire.counting_path and path.endswith(wire.counting_path):
            return wire, True
        if wire.serves(path):
            return wire, False
    return None


class Exchange:
    """With `counting`, the request goes to the wire's counting path, and changes no state."""

    def __init__(
        self,
        core: Core,
        wire: Wire,
        body: Json,
        counting: bool = False,
        origin: Origin | None = None,
        chain: Chain | None = None,
    ) -> None:
        self._origin, sender = origin, origin.sender if origin else Sender()
        self._agent = origin.agent if origin else ""
        wire = wire.for_upstream(host=urlsplit(origin.url).hostname or "") if origin else wire
        self._core, self._wire, self._counting = core, wire, counting
        self._chain = chain = chain or Chain(core, wire, body, sender)
        # A request that cannot have a view must still follow the last of the hidden rounds.
        redirected = chain.redirected() if _why_relayed(wire, chain.body) else None
        offer = False if redirected else core.settings.recall_tool
        request = core.read(wire, chain.body, offer, sender)
        self._request, self._rounds = request, 0
        self._sent = jsonutil.dumps(redirected) if redirected else b""
        self._reply = wire.reply(request.ours)
        self._reply.previous_id = chain.previous_id
        self._views = Views(core, request, origin, chain)
        self._recalls = self._views.recalls
        self._live: Live | None = None
        self._splitter: sse.Splitter | None = None
        self._own_count = 0
        self.done = False
        self.status: int | None = None
        self.streaming = False
        # Set when the body for the client is not of the type that the upstream's headers name.
        self.content_type: str | None = None

    @classmethod
    def open(
        cls, core: Core, wire: Wire, body: Json, origin: Origin | None, *, counting: bool = False
    ) -> Self | None:
        """The exchange for a client's request, or None if it must be relayed untouched."""
        chain = Chain(core, wire, body, origin.sender if origin else Sender())
        if cause := _why_relayed(wire, chain.body):
            core.warn_once(RELAYED.format(cause))
            if not chain.redirected():
                return None
        return cls(core, wire, body, counting, origin, chain)

    @property
    def model(self) -> str:
        return self._request.model

    @property
    def prepared(self) -> Prepared | None:
        return self._views.prepared

    @property
    def headers(self) -> dict[str, str]:
        """What the client's response has beside, or in place of, the upstream's headers."""
        conversation = self.prepared.conversation if self.prepared else ""
        own = {"Content-Type": self.content_type, CONVERSATION_HEADER: conversation}
        return {name: value for name, value in own.items() if value}

    @property
    def keep_alive(self) -> bytes:
        """An event for a silent stream. It may take a sequence number, so it must be sent."""
        return self._reply.keep_alive()

    @property
    def stream_ended(self) -> bool:
        return self._splitter is not None and self._reply.ended

    def next_request(self) -> bytes | None:
        if self.done:
            return None
        if not self._sent and self._counting:
            self._sent, self._own_count = self._views.to_count()
        elif not self._sent:
            self._sent = self._views.build()
        if not self._counting:
            self._live = self._live or self._core.idle.yield_to(self._origin)
        return self._sent

    def begin(self, status: int, content_type: str) -> None:
        self._status, self._body, self._received = status, bytearray(), 0
        self._splitter = None
        if status == 200:
            self._reply.begin()
            if content_type.lower().startswith(sse.CONTENT_TYPE):
                self._start_stream()

    def feed(self, chunk: bytes) -> bytes:
        self._received += len(chunk)
        if self._live:
            self._live.waiting_since = None
        if self._received > MAX_REPLY_BYTES:
            raise UpstreamFailed(f"The upstream's reply exceeds {MAX_REPLY_BYTES // 2**20} MiB.")
        if self._splitter is not None:
            return self._relay(self._splitter.feed(chunk))
        self._body += chunk
        # ChatGPT's backend sends its streams with no content type.
        if self._status != 200 or not sse.opens_stream(self._body):
            return b""
        self.content_type = sse.CONTENT_TYPE
        return self._relay(self._start_stream().feed(bytes(self._body)))

    def conclude(self) -> bytes:
        """End the upstream's answer. Either the exchange is done, or it has another request."""
        status, body = self._status, bytes(self._body)
        if self._splitter is not None:
            return self._relay(self._splitter.flush()) + self._conclude_round(body)
        if self._counting and self._own_count and status in _NO_SUCH_ROUTE:
            self.content_type = "application/json"
            return self._pass_on(200, jsonutil.dumps(self._wire.counted(self._own_count)))
        if self._counting:
            return self._pass_on(status, body)
        value = as_dict(jsonutil.parsed(body))
        if status != 200 or not value or self.streaming:
            # Only an error is searched for an overflow: a reply's text may mention one too.
            refused = status != 200 or value.get("error")
            if refused and self._retry(status, body):
                return b""
            if status == 400 and self._views.on_trial:
                # The smaller view is refused too, so the client gets the first refusal.
                body = self._views.unexplained or body
            elif status == 400 and (again := self._views.try_smaller(self._sent, body)):
                self._sent = again
                return b""
            self._record_failure(status, body)
            return self._pass_on(status, body)
        self._reply.take(value)
        return self._conclude_round(body)

    def fail(self, error: FoldlineError) -> bytes:
        body = jsonutil.dumps(self._wire.error(error))
        # Any other error before the first view is the store's, which could record nothing.
        if self.prepared or isinstance(error, CannotFit):
            self._record_failure(error.status, body)
        return self._pass_on(error.status, body)

    def abandon(self, error: FoldlineError) -> None:
        """End a call whose client can be sent nothing more."""
        if self.prepared:
            self._record_failure(error.status, str(error).encode())
        self._end()

    def _record_failure(self, status: int, body: bytes) -> None:
        if not self.done and not self._counting:
            url, headers = (self._origin.url, self._origin.headers) if self._origin else ("", {})
            self._views.failed(status, error_message(body, url, headers), self._agent)

    def _start_stream(self) -> sse.Splitter:
        self.status, self.streaming, self._splitter = 200, True, sse.Splitter()
        return self._splitter

    def _relay(self, events: list[sse.Event]) -> bytes:
        return b"".join(self._reply.relay(event) for event in events if not self._reply.ended)

    def _conclude_round(self, body: bytes) -> bytes:
        round = self._reply.answer()
        if round.error:
            if not round.shown and self._retry(400, jsonutil.dumps(round.error)):
                return b""
            self._record_failure(200, jsonutil.dumps(round.error))
            self._end()
            return self._reply.close() if self.streaming else self._pass_on(200, body)
        self._views.accept()
        self._views.calibrate(round.prompt_tokens)
        if self.streaming and self._reply.cut_off:
            self._record_failure(UpstreamFailed.status, str(cut_short()).encode())
        else:
            self._emit(round)
        self._chain.add_round(round.items, self._request.ours)
        if self.prepared and self._request.history.points:
            self._core.note_reply(self._request, round.items)
        if self.prepared and self._recalls.serve(round, self.prepared):
            self._sent = b""
            return sse.COMMENT if self.streaming else b""

        self._save_reply()
        self._end()
        self.status = 200
        if self.streaming:
            return self._reply.close()
        whole = self._reply.whole()
        return body if whole is None else jsonutil.dumps(whole)

    def _save_reply(self) -> None:
        """Store a reply that the server stores too, before its client can go on from it."""
        if self.prepared and self.prepared.conversation and (ids := self._reply.stored_as()):
            self._chain.save(self._request, self.prepared.conversation, ids, self._recalls.beside)

    def _end(self) -> None:
        self.done = True
        if self._live:
            self._core.idle.resume(self._live)

    def _emit(self, round: UpstreamAnswer) -> None:
        self._rounds += 1
        if self.prepared and self._request.history.points:
            kind: Literal["reply", "recall"] = "reply" if self._rounds == 1 else "recall"
            now = self._core.clock()
            call = ModelCall(self._request, self.prepared, now, kind, round.usage, self._agent)
            self._core.emit(call)
            if self.prepared.answered:
                self.prepared.answered(not any(self._wire.read(item).calls for item in round.items))

    def _retry(self, status: int, body: bytes) -> bool:
        again = self._views.retry(self._sent, status, body)
        self._sent = again or self._sent
        return again is not None

    def _pass_on(self, status: int, body: bytes) -> bytes:
        self._end()
        if not self.streaming:
            self.status = status
            return body
        error = as_dict(jsonutil.parsed(body))
        if not isinstance(error.get("error"), dict):
            text = body[:500].decode(errors="replace")
            error = self._wire.error(UpstreamFailed(f"The upstream answered {status}: {text}"))
        return self._reply.fail(error)


def _why_relayed(wire: Wire, body: Json) -> str:
    return wire.why_relayed(body) if isinstance(body, dict) else ""
