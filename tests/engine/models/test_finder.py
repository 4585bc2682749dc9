"""What is asked of which server, how often, and how the answers are read."""

import json
from urllib.parse import urlsplit

import pytest

from foldline._base.settings import PRESETS, validate
from foldline._engine.models.limits import Models, Window
from foldline._engine.models.probes import WindowFinder, headers_for
from foldline._store import Store

LOCAL, REMOTE = "http://box.local:1/v1", "https://models.example/v1"


def props(size):
    return {"default_generation_settings": {"n_ctx": size}}


class Rig:
    """No request is made: the finder's questions are answered from a table."""

    def __init__(self, base_url, routes=None, **settings):
        self.models = Models(validate(settings), Store(":memory:"))
        self.finder, self.routes = WindowFinder(self.models, base_url), routes or {}
        self.origin = "{}://{}".format(*urlsplit(base_url))

    def ask(self, model="m", state="up") -> list[str]:
        paths = []
        for question in self.finder.questions(model):
            assert question.url.startswith(self.origin + "/")
            paths.append(question.url.removeprefix(self.origin))
            question.gave_up = state == "slow"
            if state == "up":
                question.answer = json.dumps(self.routes.get(paths[-1], "Not found")).encode()
        return paths


INSTANCE = {"id": "m", "config": {"context_length": 4096}}
LM_STUDIO = {"key": "maker/m", "max_context_length": 99_999, "loaded_instances": [INSTANCE]}
ROUTED = {"id": "a/m", "context_length": 99_999, "top_provider": {"context_length": 4096}}
LORA = [{"id": "base", "max_model_len": 4096}, {"id": "m", "parent": "base"}]


@pytest.mark.parametrize(
    ("model", "path", "answer"),
    [
        ("m", "/props", props(4096)),
        ("a/m:q4", "/props?model=a%2Fm%3Aq4&autoload=false", props(4096)),
        ("m", "/api/ps", {"models": [{"name": "m:latest", "context_length": 4096}]}),
        ("base", "/v1/models", {"data": LORA}),
        ("m", "/v1/models", {"data": LORA}),
        ("m", "/api/v1/models", {"models": [LM_STUDIO]}),
        ("maker/m", "/api/v1/models", {"models": [LM_STUDIO]}),
        ("a/m:nitro", "/v1/models", {"data": [ROUTED]}),
        ("m", "/v1/models/m", {"max_input_tokens": 4096}),
    ],
)
def test_each_server_is_read(model, path, answer):
    rig = Rig(REMOTE, {path: answer})
    rig.ask(model)
    assert rig.models.window(model).tokens == 4096


@pytest.mark.parametrize("junk", [None, 7, "x", [], [7], {}, [{"id": [], "loaded_instances": 3}]])
def test_junk_is_no_window(junk):
    fields = ("default_generation_settings", "models", "data", "error", "max_input_tokens")
    for path in Rig(LOCAL).ask():
        for field in fields:
            rig = Rig(LOCAL, {path: {field: junk}})
            rig.ask()
            assert rig.models.window("m") is None


def test_a_router_has_a_window_for_each_loaded_model():
    rig = Rig(REMOTE, {"/props": props(0), "/props?model=a&autoload=false": props(2048)})
    for _ in range(10):
        rig.ask("a")
        assert len(rig.ask("gpt-4o")) == 2
    assert (rig.models.window("a"), rig.models.window("gpt-4o")) == (Window(2048, "/props"), None)
    rig.routes["/props?model=gpt-4o&autoload=false"] = props(8192)
    rig.ask("gpt-4o")
    assert rig.models.window("gpt-4o") == Window(8192, "/props")


@pytest.mark.parametrize(
    ("preset", "paths"),
    [
        ("openai", []),
        ("deepseek", []),
        ("anthropic", ["/v1/models/gpt-4o"]),
        ("openrouter", ["/api/v1/models"]),
    ],
)
def test_a_cloud_is_asked_only_what_it_answers(preset, paths):
    rig = Rig(PRESETS[preset])
    assert rig.ask("gpt-4o") == paths
    assert rig.models.window("gpt-4o").source == "price table"


def test_a_cloud_that_has_told_is_left_alone():
    rig = Rig(PRESETS["anthropic"], {"/v1/models/m": {"max_input_tokens": 4096}})
    assert sum(bool(rig.ask()) for _ in range(100)) == 1


@pytest.mark.parametrize("state", ["up", "slow"])
def test_a_server_that_never_tells_is_asked_ever_more_rarely(state):
    rig = Rig(LOCAL)
    assert [n for n in range(1, 100) if rig.ask(state=state)] == [1, 2, 4, 8, 16, 32, 64]


def test_a_server_that_is_not_up_yet_is_asked_each_time():
    rig = Rig(LOCAL, {"/api/ps": {"models": [{"name": "m", "context_length": 4096}]}})
    assert all(len(rig.ask(state="down")) == 1 for _ in range(10))
    rig.ask()
    assert rig.ask() == ["/api/ps"]


def test_a_configured_window_needs_no_questions():
    assert Rig(LOCAL, window=1000).ask() == []


@pytest.mark.parametrize("model", ["..", "../x", "a?b#c", "\ud800", ""])
def test_a_models_name_cannot_steer_a_question(model):
    assert not any(
        "/.." in path.replace("/..%2F", "") or "#" in path for path in Rig(LOCAL).ask(model)
    )


def test_a_question_carries_the_credential_and_nothing_about_a_body():
    headers = [("x-api-key", "k"), ("Content-Length", "9"), ("Accept", "text/event-stream")]
    assert headers_for(headers) == [("x-api-key", "k")]


@pytest.mark.parametrize("is_listed", [True, False], ids=["local model", "cloud model"])
def test_ollama_is_made_to_load_a_model_so_that_its_first_prompt_fits(is_listed):
    rig, loaded = Rig(LOCAL), []
    for question in rig.finder.questions("m"):
        answer = {"models": loaded} if question.url.endswith("/api/ps") else {}
        if question.method == "POST":
            assert question.url.endswith("/api/generate") and question.body == b'{"model":"m"}'
            loaded += [{"name": "m", "context_length": 4096}] * is_listed
            answer = {"done": True}
        question.answer = json.dumps(answer).encode()
    assert rig.models.window("m") == ((4096, "/api/ps") if is_listed else None)
    rig.routes = {"/api/ps": {"models": []}}
    assert ("/api/generate" in rig.ask()) == is_listed


GATEWAY = {"/v1/models": {"data": [{"id": "openai/gpt-5", "context_length": 400_000}]}}


@pytest.mark.parametrize(
    ("base_url", "routes", "settings", "model", "tokens"),
    [
        ("https://api.openai.com/v1", {}, {}, "gpt-5", 272_000),
        ("https://api.openai.com/v1", {}, {}, "gpt-5.4", 922_000),
        ("https://api.openai.com/v1", {}, {}, "gpt-4o", 128_000),
        (REMOTE, GATEWAY, {}, "openai/gpt-5", 272_000),
        ("https://chatgpt.com/backend-api/codex", {}, {}, "gpt-5.5", 272_000),
        ("https://chatgpt.com/backend-api/codex", {}, {"window": 800_000}, "gpt-5.5", 800_000),
    ],
)
def test_an_input_limit_under_the_window_is_kept_to(base_url, routes, settings, model, tokens):
    rig = Rig(base_url, routes, **settings)
    rig.ask(model)
    assert rig.models.window(model).tokens == tokens
