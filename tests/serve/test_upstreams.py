"""Several upstreams behind one port, and folds that come before an agent's own compaction."""

import pytest

from foldline._base.people import Sender
from foldline._engine.models.agents import ceiling
from foldline._wire import WIRES
from foldline._wire.request import read_request
from tests.fake import Provider, serving
from tests.serve.rig import proxy, request

CHAT = "/v1/chat/completions"


def test_each_upstream_has_its_own_path_keys_and_lessons(upstream, provider):
    small = Provider(window=2048)
    with serving(small) as other:
        named = {"big": upstream, "small": other}
        with proxy(None, {"named": lambda: named}) as client:
            for name in ("small", "big"):
                key = {"Authorization": name}
                assert (
                    client.send("POST", f"/foldline/{name}{CHAT}", request(30), key).status == 200
                )
            for path in (CHAT, f"/foldline/third{CHAT}", f"/foldline/{other}/chat/completions"):
                assert client.send("POST", path, request()).status == 404
            assert client.send("POST", f"/foldline/big/../small{CHAT}", request()).status == 400
            assert client.core.models.at(other).window("m").tokens == 2048
            assert client.core.models.at(upstream).window("m") is None
    for name, each in (("small", small), ("big", provider)):
        assert {seen.headers["authorization"] for seen in each.seen + each.noted} == {name}


def test_a_format_with_no_wire_is_relayed_with_one_warning(client, provider, caplog):
    provider.routes = {"/v1/models/g:generateContent": {"candidates": []}}
    for _ in range(2):
        assert client.send("POST", "/v1/models/g:generateContent", {}).json == {"candidates": []}
    assert caplog.text.count("Gemini's format are relayed") == 1


@pytest.mark.parametrize(("prefix", "folds"), [("foldline", True), ("foldline-only", False)])
def test_a_fold_comes_first_unless_the_agent_does_not_compact(upstream, provider, prefix, folds):
    options = {"named": lambda: {"a": upstream}}
    with proxy(None, options, window=64_000, mode="fit", summarizer="off") as client:
        client.send("POST", f"/{prefix}/a{CHAT}", request(240), {"User-Agent": "QwenCode/0.15"})
    assert (provider.seen[0].tokens < 0.7 * 64_000) == folds


@pytest.mark.parametrize(
    ("headers", "system", "window", "compacts_at"),
    [
        ({"User-Agent": "claude-cli/2.1.358"}, "", 1_000_000, 167_000),
        ({"User-Agent": "claude-cli/2", "anthropic-beta": "a,context-1m-x"}, "", 10**6, 340_000),
        ({"User-Agent": "codex_exec/0.177"}, "", 128_000, 114_000),
        ({"User-Agent": "codex_exec/0.177"}, "", 400_000, 245_000),
        ({"User-Agent": "OpenAI/JS 6"}, "You are operating inside pi, a harness", 128_000, 112_000),
        ({"User-Agent": "opencode/1.19"}, "", 128_000, 96_000),
        ({"User-Agent": "OpenAI/JS 6"}, "You sell hats.", 128_000, None),
    ],
)
def test_where_each_agent_compacts(headers, system, window, compacts_at):
    body = request()
    body["messages"].insert(0, {"role": "system", "content": system})
    most = ceiling(read_request(WIRES["chat"], body, None, (), Sender.of(headers)), window)
    assert 0.85 * compacts_at < most < 0.95 * compacts_at if compacts_at else most is None
