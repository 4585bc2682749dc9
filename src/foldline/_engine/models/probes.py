"""Where servers state a model's window, and how to read what they say. No I/O."""

import ipaddress
import re
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from foldline._base.jsonutil import Json, as_count, as_dict, as_dicts, as_text


class Probe(NamedTuple):
    server: str
    # From the base URL less its /v1.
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
_LOCAL_NAME = re.compile(r"[^.]+|.*\.(?:localhost|local|lan|internal|home\.arpa|ts\.net)")


def probes(base_url: str, model: str) -> list[Probe]:
    """What is worth asking this upstream about a model, or with no name, about itself."""
    host = urlsplit(base_url).hostname or ""
    fitting = [probe for probe in PROBES if probe.server == _CLOUDS.get(host, probe.server)]
    # A name of dots alone would be a step up the path.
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
