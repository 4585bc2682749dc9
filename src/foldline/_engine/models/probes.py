"""Find a model's window by probing its server. No I/O: the caller fetches each URL.

for question in finder.questions(model):
    question.answer = fetch(question.method, question.url, question.body)
"""

import ipaddress
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from cachetools import LRUCache

from foldline._base import forking, jsonutil
from foldline._base.jsonutil import Json, as_count, as_dict, as_dicts, as_text
from foldline._engine.models.limits import SMALLEST_WINDOW, Models, Window

TIMEOUT_SECONDS, _LOAD_SECONDS = 2, 300
MAX_ANSWER_BYTES = 16 * 2**20
_LONGEST_PAUSE = 256


class Probe(NamedTuple):
    server: str
    # Relative to the base URL without its /v1.
    path: str
    # From an answer and a model's name: the window, 0 for "not known yet", or None if the answer
    # is not this server's. With no name, the window of the only model there is.
    read: Callable[[Json, str], int | None]
    # The user's own server, which may be restarted with another size at any time.
    self_hosted: bool = True

    def url(self, base_url: str, model: str) -> str:
        name = quote(model[:256], safe="", errors="replace")
        return base_url.rstrip("/").removesuffix("/v1") + self.path.format(model=name)

    @property
    def source(self) -> str:
        return self.path.partition("?")[0].removesuffix("/{model}")


def _llama_cpp(answer: Json, model: str) -> int | None:
    if "default_generation_settings" in answer:
        return as_count(as_dict(answer["default_generation_settings"]).get("n_ctx"))
    return 0 if as_dict(answer.get("error")).get("message") == "Loading model" else None


def _ollama(answer: Json, model: str) -> int | None:
    if not isinstance(answer.get("models"), list):
        return None
    loaded = as_dicts(answer["models"])
    entry = _entry(loaded, "name", model) or _entry(loaded, "name", f"{model}:latest")
    return as_count(entry.get("context_length"))


def _lm_studio(answer: Json, model: str) -> int | None:
    models = [each for each in as_dicts(answer.get("models")) if "loaded_instances" in each]
    if not models:
        return None
    loaded = [one for each in models for one in as_dicts(each["loaded_instances"])]
    of_model = as_dicts(_entry(models, "key", model).get("loaded_instances"))
    entry = _entry(loaded, "id", model) or next(iter(of_model), {})
    return as_count(as_dict(entry.get("config")).get("context_length"))


def _vllm(answer: Json, model: str) -> int | None:
    models = as_dicts(answer.get("data"))
    if not any("max_model_len" in each for each in models):
        return None
    entry = _entry(models, "id", model)
    # A LoRA adapter states no length of its own.
    entry = _entry(models, "id", as_text(entry.get("parent"))) if entry.get("parent") else entry
    return as_count(entry.get("max_model_len"))


def _openrouter(answer: Json, model: str) -> int | None:
    models = as_dicts(answer.get("data"))
    # A suffix such as ":nitro" chooses a route, and is not listed.
    entry = _entry(models, "id", model) or _entry(models, "id", model.rpartition(":")[0] or model)
    routed = as_count(as_dict(entry.get("top_provider")).get("context_length"))
    return routed or as_count(entry.get("context_length")) or None


def _anthropic(answer: Json, model: str) -> int | None:
    return as_count(answer.get("max_input_tokens")) or None


def _entry(entries: list[Json], key: str, model: str) -> Json:
    if not model:
        return entries[0] if len(entries) == 1 else {}
    return next((each for each in entries if as_text(each.get(key)).lower() == model.lower()), {})


PROBES = (
    # Without autoload=false, asking a router would load the model.
    Probe("llama.cpp", "/props?model={model}&autoload=false", _llama_cpp),
    # A router refuses the above until the model is loaded, and answers this with 0.
    Probe("llama.cpp", "/props", _llama_cpp),
    Probe("Ollama", "/api/ps", _ollama),
    Probe("vLLM", "/v1/models", _vllm),
    Probe("LM Studio", "/api/v1/models", _lm_studio),
    Probe("OpenRouter", "/v1/models", _openrouter, self_hosted=False),
    Probe("Anthropic", "/v1/models/{model}", _anthropic, self_hosted=False),
)
# The one kind of probe that each known cloud answers, if any.
_CLOUDS = {
    "api.anthropic.com": "Anthropic",
    "openrouter.ai": "OpenRouter",
    "api.openai.com": None,
    "chatgpt.com": None,
    "api.deepseek.com": None,
}
# ChatGPT's backend reads less than the API does, for the same models.
_INPUT_LIMITS = {"chatgpt.com": Window(272_000, "input limit")}
_LOCAL_NAME = re.compile(r"[^.]+|.*\.(?:localhost|local|lan|internal|home\.arpa|ts\.net)")


def probes(base_url: str, model: str) -> list[Probe]:
    """The probes that suit this upstream. Without a model's name, those that need none."""
    host = urlsplit(base_url).hostname or ""
    fitting = [probe for probe in PROBES if probe.server == _CLOUDS.get(host, probe.server)]
    # A name made only of dots would traverse the URL's path.
    if model.strip("."):
        return fitting
    return [probe for probe in fitting if probe.self_hosted and "{model}" not in probe.path]


def is_local(base_url: str) -> bool:
    """Whether the upstream is on this machine or a private network."""
    host = urlsplit(base_url).hostname or ""
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return bool(_LOCAL_NAME.fullmatch(host))


@dataclass
class Question:
    url: str
    body: bytes | None = None
    seconds: float = TIMEOUT_SECONDS
    # The body, whatever the status. None if there was no answer.
    answer: bytes | None = None
    # The server was reached, but was too slow or broke off.
    gave_up: bool = False

    @property
    def method(self) -> str:
        return "POST" if self.body else "GET"


@dataclass
class _ProbeState:
    # The probe that the server last understood, which is tried first.
    probe: Probe | None = None
    # The requests to skip before probing again, and that number after the next miss.
    pause: int = 0
    next_pause: int = 0
    # False once loading the model has not told its window, as with Ollama's cloud models.
    loads: bool = True

    def back_off(self) -> None:
        self.pause, self.next_pause = self.next_pause, min(2 * self.next_pause + 1, _LONGEST_PAUSE)


class WindowFinder:
    """Probes a self-hosted server before every request, and backs off from a silent one."""

    def __init__(self, models: Models, base_url: str) -> None:
        self._models, self._base_url = models, base_url
        self._local = is_local(base_url)
        self._input_limit = _INPUT_LIMITS.get(urlsplit(base_url).hostname or "")
        self._asked: LRUCache[int, _ProbeState] = LRUCache(1000)
        self._lock = forking.lock()

    def questions(self, model: str) -> Iterator[Question]:
        """The URLs to fetch before a request for this model. The result goes to `Models`."""
        if self._local:
            self._models.self_hosted(model)
        if not self._models.wants_window(model):
            return
        if self._input_limit:
            self._models.found(model, self._input_limit)
        with self._lock:
            asked = self._asked.setdefault(hash(model), _ProbeState())
            if asked.pause:
                asked.pause -= 1
                return
        search = Search(self._base_url, model, asked.probe)
        yield from search
        if search.probe and search.probe.read is _ollama and not search.window and asked.loads:
            # Ollama states a window only for a loaded model, and would cut this prompt silently.
            url = search.probe._replace(path="/api/generate").url(self._base_url, model)
            yield (load := Question(url, jsonutil.dumps({"model": model}), _LOAD_SECONDS))
            yield from (search := Search(self._base_url, model, search.probe))
            is_loaded = as_dict(jsonutil.parsed(load.answer or b"")).get("done")
            asked.loads = bool(search.window or not is_loaded)
        if search.probe:
            asked.probe, asked.next_pause = search.probe, 0
            if search.probe.self_hosted:
                self._models.self_hosted(model)
            else:
                asked.pause = _LONGEST_PAUSE
        # A refused connection is cheap, and the server may start soon.
        elif not search.unreachable:
            asked.back_off()
        if search.window:
            self._models.found(model, search.window)
        self._models.announce(model)


class Search:
    """One pass over the probes. Iterate it, answering each question, then read its fields."""

    def __init__(self, base_url: str, model: str, first: Probe | None = None) -> None:
        self._base_url, self._model = base_url, model
        self._probes = sorted(probes(base_url, model), key=lambda p: not _same(p, first))
        self.probe: Probe | None = None
        self.window: Window | None = None
        self.unreachable = False

    def __iter__(self) -> Iterator[Question]:
        answers: dict[str, Json] = {}
        for probe in self._probes:
            url = probe.url(self._base_url, self._model)
            if url not in answers:
                yield (question := Question(url))
                if question.answer is None:
                    self.unreachable = not question.gave_up
                    return
                answers[url] = as_dict(jsonutil.parsed(question.answer))
            if (tokens := probe.read(answers[url], self._model)) is not None:
                self.probe = probe
                self.window = Window(tokens, probe.source) if tokens >= SMALLEST_WINDOW else None
                return


def headers_for(of_request: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """A question carries the request's own credential, which may be in any header."""
    own = ("content-", "accept", "transfer-encoding", "idempotency-key")
    return [(name, value) for name, value in of_request if not name.lower().startswith(own)]


def _same(probe: Probe, other: Probe | None) -> bool:
    return other is not None and probe.server == other.server
