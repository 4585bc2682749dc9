"""The real proxy between the fake provider and the official SDKs."""

import contextlib
import json
from collections.abc import Callable, Iterator

import anthropic
import openai
import pytest

import foldline
from foldline._base import settings as _settings
from foldline._engine import Core
from foldline._serve.server import serving
from tests import fake
from tests.background import in_background
from tests.fake import Provider, Raw, Say
from tests.wire.talk import WIRES, Reply, Talk

both_ways = pytest.mark.parametrize("way", ["proxy", "wrap"])
_LOCAL = ("parsed", "parsed_arguments", "parsed_output", "index")


class Bench:
    def __init__(self, wire: str, stream: bool, provider: Provider, sdks, start: Callable) -> None:
        self.wire, self.stream, self.provider = wire, stream, provider
        self.talk = Talk(wire)
        self.events: list[dict] = []
        self._sdks, self._start = sdks, start
        self.url = ""
        # If set, it is used in place of the proxy.
        self.wrapped = None

    def start(self, **settings) -> None:
        """Start a proxy. A second one has nothing of the first but its store."""
        self.core, self.url = self._start({"window": 8000} | settings)

    def script(self, *says: Say | Raw) -> None:
        """The model's next replies. The last one repeats."""
        waiting = list(says)
        self.provider.model = lambda seen: waiting.pop(0) if len(waiting) > 1 else waiting[0]

    @property
    def sdk(self):
        if self.wrapped:
            return self.wrapped
        if not self.url:
            self.start()
        if self.wire == "messages":
            return self._sdks[0].with_options(base_url=self.url)
        return self._sdks[1].with_options(base_url=f"{self.url}/v1")

    def ask(self, text: str = "", on_event: Callable[[dict], None] = lambda event: None) -> Reply:
        if text:
            self.talk.say(text)
        body, self.events = self.talk.body(), []
        api = self.sdk.chat.completions if self.wire == "chat" else getattr(self.sdk, self.wire)
        if not self.stream:
            return self.talk.hear(api.create(**body).to_dict())
        if self.wire == "chat":
            body["stream_options"] = {"include_usage": True}
        with api.stream(**body) as stream:
            for event in stream:
                self.events.append(event.to_dict(warnings=False))
                on_event(self.events[-1])
            final = {"chat": "completion", "messages": "message", "responses": "response"}
            whole = getattr(stream, f"get_final_{final[self.wire]}")()
        return self.talk.hear(_as_resent(whole.to_dict(warnings=False)))

    def raw_events(self) -> list[dict | str]:
        """The stream as it is sent, since an SDK stops reading at an error."""
        api = self.sdk.chat.completions if self.wire == "chat" else getattr(self.sdk, self.wire)
        with api.with_streaming_response.create(**self.talk.body(), stream=True) as response:
            data = [line[6:] for line in response.iter_lines() if line.startswith("data: ")]
        return [each if each == "[DONE]" else json.loads(each) for each in data]


def _as_resent(value):
    if isinstance(value, dict):
        return {k: _as_resent(v) for k, v in value.items() if v is not None and k not in _LOCAL}
    return [_as_resent(each) for each in value] if isinstance(value, list) else value


@pytest.fixture(scope="package")
def sdks():
    options = {"api_key": "none", "base_url": "http://127.0.0.1", "max_retries": 0, "timeout": 30}
    with anthropic.Anthropic(**options) as first, openai.OpenAI(**options) as second:
        yield first, second


@pytest.fixture(params=WIRES)
def wire(request) -> str:
    return request.param


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request) -> bool:
    return request.param


@pytest.fixture
def way() -> str:
    return "proxy"


@pytest.fixture
def bench(wire, stream, way, sdks, tmp_path) -> Iterator[Bench]:
    def start(settings: dict) -> tuple[Core, str]:
        running.close()
        core = Core(_settings.validate({"store": tmp_path / "store.db", "mode": "fit"} | settings))
        running.callback(core.store.close)
        proxy = serving(core, upstream, 0, keep_alive_seconds=0.05, shutdown_seconds=0.1)
        return core, running.enter_context(in_background(proxy))

    provider = Provider(window=8000)
    with fake.serving(provider) as upstream, contextlib.ExitStack() as running:
        bench = Bench(wire, stream, provider, sdks, start)
        if way == "wrap":
            base = upstream.removesuffix("/v1") if wire == "messages" else upstream
            sdk = sdks[wire != "messages"].with_options(base_url=base)
            bench.wrapped = running.enter_context(foldline.wrap(sdk, window=8000, store=":memory:"))
        yield bench
