"""A real llama.cpp server holds a conversation five times as long as its window."""

import json
import re
import urllib.request
from itertools import pairwise
from typing import NamedTuple

import anthropic
import openai
import pytest

from . import install, notes
from .proxy import Proxy
from .sandbox import Sandbox
from .sdks import CONVERSATIONS

WINDOW, LINES = 2048, 30
REPLY = 32
PASSAGES = WINDOW * 2 // 5
# A model cut to a few layers could otherwise answer with nothing, or with half a character.
ANSWERS = 'root ::= "It is " ("small" | "quiet" | "old") "."'


class Call(NamedTuple):
    prompt: int
    computed: int  # the part of the prompt that was not in the server's cache
    folded: bool


class Llama:
    def __init__(self, sandbox: Sandbox, answers: str = ANSWERS) -> None:
        process = sandbox.start(
            install.LLAMA.folder / "env/bin/llama-server",
            *("--model", install.GGUF.folder / "model.gguf", "--offline", "--metrics"),
            *("--host", "127.0.0.1", "--port", "0", "--ctx-size", str(WINDOW), "--parallel", "1"),
            # Its threads spin while they wait for each other, so on a busy machine one is faster.
            *("--threads", "1", "--flash-attn", "on", "--temp", "0", "--grammar", answers),
        )
        ready = r"server is listening on (http://127\.0\.0\.1:\d+)"
        self.address = process.wait_until(lambda: re.search(ready, process.output))[1]

    def _ask(self, path: str, body: dict | None = None) -> str:
        data = json.dumps(body).encode() if body else None
        with urllib.request.urlopen(self.address + path, data, timeout=60) as answer:
            return answer.read().decode()

    def count(self, text: str) -> int:
        return len(json.loads(self._ask("/tokenize", {"content": text}))["tokens"])

    def computed(self) -> int:
        """The prompt tokens that it has worked through so far."""
        return int(
            re.search(r"^llamacpp:prompt_tokens_total (\d+)", self._ask("/metrics"), re.M)[1]
        )


@pytest.mark.parametrize("wire", CONVERSATIONS)
def test_five_windows(wire, sandbox, report):
    llama = Llama(sandbox)
    # The server's count of computed tokens is a total, so it would include the calls for notes.
    proxy = Proxy(sandbox, f"{llama.address}/v1", window=None, flags=("--summarizer", "off"))
    talk = CONVERSATIONS[wire](proxy.address, stream=False, limit=REPLY)
    calls, history = [], 0
    with talk.client:
        while history <= 5 * WINDOW:
            request = f"{notes.page(len(calls), LINES)}\nSay one thing about this village."
            computed, folds = llama.computed(), proxy.folds
            talk.stream = len(calls) % 2 == 1
            reply = talk.say(request)
            assert reply.startswith("It is ")
            calls.append(Call(talk.prompt_tokens, llama.computed() - computed, proxy.folds > folds))
            history += llama.count(request) + llama.count(reply)

    assert f"ctx: {WINDOW} (/props)" in proxy.log
    assert "the upstream says" not in proxy.log, "a view overflowed, and was sent again"
    for at, (before, call) in enumerate(pairwise(calls)):
        # The cache may lose the end of the last prompt, where the template opens the reply. Once a
        # chat has folded, that end also has the passages for its turn.
        lost = 8 + PASSAGES * any(each.folded for each in calls[: at + 1])
        assert call.folded or call.prompt - call.computed >= before.prompt - lost, calls
    assert 0 < proxy.folds < len(calls) / 2

    direct = CONVERSATIONS[wire](llama.address, stream=False, limit=REPLY)
    direct.history = talk.history
    refused = (openai.BadRequestError, anthropic.BadRequestError)
    with direct.client, pytest.raises(refused, match="exceeds the available context size"):
        direct.say("Thank you.")

    cached = 1 - sum(call.computed for call in calls) / sum(call.prompt for call in calls)
    report(
        f"{len(calls)} calls, {proxy.folds} folds, {history:,} tokens in a window of {WINDOW:,}, "
        f"largest prompt {max(call.prompt for call in calls):,}, {cached:.0%} cached"
    )
